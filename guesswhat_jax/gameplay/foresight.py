"""Foresees the answer that a question would get about each candidate."""

from collections.abc import Callable

import numpy as np

from guesswhat_jax.gameplay.games import Regions
from guesswhat_jax.models.config import ANSWER_WORDS

# From a view's candidates, some of their scenes [N] and a question's tokens [N, L] for each, to the
# probabilities [N, C, 3] of the answers if each candidate were the target.
AnswerModel = Callable[[Regions, np.ndarray, np.ndarray], np.ndarray]

_MOST_KNOWN = 250_000  # About 100 MB.


class Foresight:
    """An answer model that remembers the questions that it has lately read about some scenes."""

    def __init__(self, answer_model: AnswerModel, candidates: Regions) -> None:
        self._model, self.candidates = answer_model, candidates
        self._known: dict[tuple[int, bytes], np.ndarray] = {}

    def answers(self, scenes: np.ndarray, questions: np.ndarray, width: int) -> np.ndarray:
        """Returns the probabilities [N, width, 3] of the answers, and zeros at padding."""
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        keys = list(zip(scenes.tolist(), map(np.ndarray.tobytes, questions), strict=True))
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            rows = list(new.values())
            found = self._model(self.candidates, scenes[rows], questions[rows])
            for key, each in zip(new, found, strict=True):
                self._known[key] = each[: self.candidates.counts[key[0]]].copy()
        answers = np.zeros((len(keys), width, len(ANSWER_WORDS)), np.float32)
        for row, key in enumerate(keys):
            answers[row, : len(self._known[key])] = self._known[key]
        return answers
