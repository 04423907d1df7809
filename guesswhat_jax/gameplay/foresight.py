"""Foresees the answer that a question would get about each candidate.

An Oracle's encoder does not depend on the target, so one pass gives the answers for all of them.
"""

import functools

import jax
import numpy as np

from guesswhat_jax.gameplay.games import Arrays, Regions, gather_regions
from guesswhat_jax.models.batches import Batch
from guesswhat_jax.models.config import ABSENT, ANSWER_WORDS
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.tasks.task import Params, Task, bind, each_member
from guesswhat_jax.training.inference import Predictor

_SURPRISE = 0.02  # The share of answers taken to be random, so that one cannot rule a target out.


class Foresight:
    """An answer model that reads each question about a scene only once."""

    def __init__(self, answer_model: Predictor, candidates: Regions) -> None:
        self._model, self.candidates = answer_model, candidates
        self._known: dict[tuple[int, bytes], np.ndarray] = {}

    def answers(self, scenes: np.ndarray, questions: np.ndarray, width: int) -> np.ndarray:
        """Returns the probabilities [N, width, 3] of the answers to one question [N, L] a scene.

        They are the mean over the model's members. Padded candidates get even ones.
        """
        keys = _keys(scenes, questions)
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            rows = list(new.values())
            self._known.update(zip(new, self._read(scenes[rows], questions[rows]), strict=True))
        answers = np.full((len(keys), width, len(ANSWER_WORDS)), 1 / len(ANSWER_WORDS))
        for row, key in enumerate(keys):
            answers[row, : len(self._known[key])] = self._known[key]
        return answers

    def keep_only(self, scenes: np.ndarray, questions: np.ndarray) -> None:
        """Forgets all other questions, such as the drafts that were not asked."""
        kept = self._known.keys() & _keys(scenes, questions)
        self._known = {key: self._known[key] for key in kept}

    def _read(self, scenes: np.ndarray, questions: np.ndarray) -> list[np.ndarray]:
        def gather(rows: np.ndarray, length: int) -> Arrays:
            regions = gather_regions(self.candidates, scenes[rows], length)
            return regions | {"question": questions[rows]}

        counts = self.candidates.counts[scenes]
        lengths = sequence_length(counts, (questions != ABSENT).sum(1))
        found = self._model.run(functools.partial(_foresee, self._model.task), lengths, gather)
        return [each[:, :count].T.copy() for each, count in zip(found, counts, strict=True)]


def _keys(scenes: np.ndarray, questions: np.ndarray) -> list[tuple[int, bytes]]:
    return list(zip(scenes.tolist(), map(np.ndarray.tobytes, questions), strict=True))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _foresee(task: Task, length: int, params: Params, batch: Batch) -> jax.Array:
    """[B, 3, C], since only a last axis may differ between batches."""

    def member(params: Params) -> jax.Array:
        return jax.nn.softmax(bind(task, params).answer_logits_by_candidate(batch, length))

    answers = each_member(member)(params).mean(0).swapaxes(1, 2)
    return (1 - _SURPRISE) * answers + _SURPRISE / len(ANSWER_WORDS)
