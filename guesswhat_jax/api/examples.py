"""Games as examples of the VLP agents' three objectives: answer, guess and ask."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from guesswhat_jax.api.runs import Run
from guesswhat_jax.gameplay.games import Regions, View, game_keys, region_width
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.training.inference import Predictor, padded_length
from input_pipeline.features.regions import Candidates, Detections, RegionSource
from input_pipeline.feed import Arrays, Examples
from input_pipeline.records import Game, Scene
from input_pipeline.text.dialogues import Dialogues


class SceneRegions:
    """`origin` names where the scenes came from, for errors."""

    def __init__(
        self, scenes: Sequence[Scene], run: Run, source: RegionSource, origin: Path
    ) -> None:
        self.candidates = Candidates(scenes, source, origin)
        self.detections: Regions = self.candidates
        if "detections" in source.stores:
            limit = run.config.model.max_regions
            self.detections = Detections(scenes, source, "detections", limit, origin)


class EncodedGames(SceneRegions):
    def __init__(self, games: Sequence[Game], run: Run, source: RegionSource, origin: Path) -> None:
        super().__init__([game.scene for game in games], run, source, origin)
        self.games, self.model = games, run.model
        self.rows = np.arange(len(games))
        self.targets = np.array([game.target for game in games], np.int32)
        self.dialogues = Dialogues.encode(games, run.tokenizer, run.model.max_question_tokens)

    def view(self, seed: int) -> View:
        keys = game_keys(seed, (game.id for game in self.games))
        return View.at_the_start(self.model, self.candidates, self.detections, self.rows, keys)

    def view_so_far(self, seed: int) -> View:
        """With the games' own dialogues."""
        limit = self.model.max_turns
        history = self.dialogues.history(self.rows, self.dialogues.turns.counts, limit)
        start = self.view(seed)
        return dataclasses.replace(
            start, questions=history["questions"], answers=history["answers"]
        )

    def text_counts(self) -> dict[str, int]:
        dialogues = self.dialogues
        return {
            "questions_cut_to_the_token_limit": dialogues.cut_questions,
            "dialogues_over_the_turn_limit": int(
                (dialogues.turns.counts > self.model.max_turns).sum()
            ),
            "tokens": int(dialogues.question_tokens.sum()),
            "unknown_tokens": int((dialogues.questions == self.model.tokens.unk).sum()),
            "objects_of_unseen_categories": int((self.candidates.labels < 0).sum()),
        }

    def answering(self) -> Examples:
        """One example per question."""
        dialogues, games = self.dialogues, self.dialogues.turns.owners()

        def gather(rows: np.ndarray, width: int) -> Arrays:
            return self.candidates.gather(games[rows], width) | {
                "question": dialogues.questions[rows],
                "target": self.targets[games[rows]],
                "answer": dialogues.answers[rows],
            }

        regions = self.candidates.counts[games]
        return Examples(sequence_length(regions, dialogues.question_tokens), regions, gather)

    def guessing(self) -> Examples:
        return guessing(
            self.candidates, self.rows, self.targets, self.dialogues, self.model.max_turns
        )

    @functools.cached_property
    def asked(self) -> tuple[np.ndarray, np.ndarray]:
        """The game and turn of each example of `asking`."""
        turns, limit = self.dialogues.turns, self.model.max_turns
        finished = np.array([game.status != "incomplete" for game in self.games])
        stops = np.flatnonzero(finished & (turns.counts <= limit))
        kept = turns.places() < limit
        return (
            np.concatenate([turns.owners()[kept], stops]),
            np.concatenate([turns.places()[kept], turns.counts[stops]]),
        )

    def asked_tokens(self) -> np.ndarray:
        """How many tokens each example of `asking` predicts, the closing [SEP] included."""
        closed = np.minimum(self.dialogues.question_tokens + 1, self.model.max_question_tokens)
        return np.append(closed, 1)[self._asked_questions()]

    def _asked_questions(self) -> np.ndarray:
        """Rows of `dialogues.questions`. The row after the last stands for [STOP]."""
        (games, turns), ragged = self.asked, self.dialogues.turns
        return np.where(turns == ragged.counts[games], ragged.total, ragged.starts[games] + turns)

    def asking(self, generator_loss: str = "all_positions") -> Examples:
        """One example per turn, and a [STOP] after each dialogue that is finished and uncut."""
        dialogues, (games, turns) = self.dialogues, self.asked
        stop = np.full((1, self.model.max_question_tokens), ABSENT, np.int32)
        stop[0, 0] = self.model.tokens.stop
        questions, written = np.concatenate([dialogues.questions, stop]), self._asked_questions()

        def gather(rows: np.ndarray, width: int) -> Arrays:
            history = dialogues.history(games[rows], turns[rows], self.model.max_turns)
            regions = self.detections.gather(games[rows], width)
            return regions | history | {"question": questions[written[rows]]}

        regions = self.detections.counts[games]
        # A slot for each token and for the closing [SEP], and by default a query for each token.
        per_token = 2 if generator_loss == "all_positions" else 1
        target_slots = per_token * (questions != ABSENT).sum(1)[written] + 1
        lengths = sequence_length(regions, dialogues.history_tokens(games, turns), target_slots)
        return Examples(lengths, regions, gather)


def guessing(
    candidates: Regions, scenes: np.ndarray, targets: np.ndarray, dialogues: Dialogues, limit: int
) -> Examples:
    """One example per game. A dialogue longer than `limit` keeps its first turns."""
    turns = np.minimum(dialogues.turns.counts, limit)

    def gather(rows: np.ndarray, width: int) -> Arrays:
        history = dialogues.history(rows, turns[rows], limit)
        return candidates.gather(scenes[rows], width) | history | {"target": targets[rows]}

    regions = candidates.counts[scenes]
    tokens = dialogues.history_tokens(np.arange(len(scenes)), turns)
    return Examples(sequence_length(regions, tokens), regions, gather)


def predict(predictor: Predictor, objective: str, examples: Examples) -> np.ndarray:
    """Log-probabilities [examples, members, K]."""

    def gather(rows: np.ndarray, length: int) -> Arrays:
        # An LSTM's length says nothing of its regions.
        longest = int(examples.regions[examples.lengths <= length].max())
        return examples.gather(
            rows, region_width(examples.regions, max(length, padded_length(longest)))
        )

    return predictor.for_at_most(len(examples)).predict(objective, examples.lengths, gather)
