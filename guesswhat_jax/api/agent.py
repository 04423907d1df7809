"""A trained agent for use from Python, one game at a time."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.play.decoding import Decoding
from guesswhat_jax.play.games import next_questions
from input_pipeline import fields
from input_pipeline.games import parse_scene, parse_target, parse_turns
from input_pipeline.records import ANSWERS, Game, Turn, written_id

Record = Mapping[str, Any]


class Agent:
    """A `game` is a dict like one line of a games file: `image`, `objects` and `qas` so far.

    Only `answer` reads its `object_id`. A Questioner answers with the Oracle that it plays with.
    """

    def __init__(self, run: str | PathLike[str], data: str | PathLike[str] | None = None) -> None:
        self._run, self._data = Run.open(Path(run)), Path(data) if data else None
        self._regions = self._run.regions(self._data)
        self._predictor = self._run.predictor()
        self._oracle = self._predictor if self._run.is_oracle else None

    def answer(self, game: Record, question: str) -> str:
        """Returns "Yes", "No" or "N/A"."""
        self._oracle = self._oracle or self._run.oracle().predictor()
        scene = parse_scene(game)
        turn = Turn(fields.text({"question": question}, "question"), 0)
        encoded = self._encode(Game("", scene, parse_target(game, scene), (turn,)))
        probabilities = np.exp(predict(self._oracle, "answer", encoded.answering()))
        return ANSWERS[probabilities[0].mean(0).argmax()]

    def ask(self, game: Record) -> str | None:
        """The likeliest next question, or None when it is time to guess."""
        encoded, model = self._without_target(game), self._run.model
        turns = encoded.dialogues.turns.counts
        if turns[0] >= self._run.config.max_turns:
            return None
        history = encoded.dialogues.history(encoded.rows, turns, model.max_turns)
        predictor, view = self._predictor.for_at_most(1), encoded.view(seed=0)
        (question,) = next_questions(predictor, view, encoded.rows, decoding=Decoding(), **history)
        return None if question[0] == model.tokens.stop else self._run.tokenizer.decode(question)

    def beliefs(self, game: Record) -> dict[int | str, float]:
        """The probability that each object is the target, by id."""
        encoded = self._without_target(game)
        probabilities = np.exp(predict(self._predictor, "guess", encoded.guessing()))[0].mean(0)
        ids = [written_id(candidate.id) for candidate in encoded.games[0].scene.objects]
        return dict(zip(ids, probabilities[: len(ids)].tolist(), strict=True))

    def guess(self, game: Record) -> int | str:
        """The id of the likeliest object."""
        beliefs = self.beliefs(game)
        return max(beliefs, key=beliefs.__getitem__)

    def _without_target(self, game: Record) -> EncodedGames:
        if self._run.is_oracle:
            raise UsageError(f"{self._run.folder} is an Oracle, which only answers")
        return self._encode(Game("", parse_scene(game), 0, parse_turns(game)))

    def _encode(self, game: Game) -> EncodedGames:
        return EncodedGames([game], self._run, self._regions, Path("the game"))
