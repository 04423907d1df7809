"""A trained agent for use from Python, one game at a time."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.selection import encode
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.players import PaperPolicy
from input_pipeline.locations import location
from input_pipeline.readers.games import parse_question, parse_scene, parse_target, parse_turns
from input_pipeline.records import ANSWERS, Game, Turn, written_id

Record = Mapping[str, Any]

_ORIGIN = Path("the game")


class Agent:
    """A `game` is a dict like one line of a games file: `image`, `objects` and `qas` so far.

    Only `answer` reads its `object_id`. A Questioner answers with the Oracle that it plays with.
    """

    def __init__(self, run: str | PathLike[str], data: str | PathLike[str] | None = None) -> None:
        self._run = Run.open(location(run))
        self._regions = self._run.regions(location(data) if data else None)
        self._predictor = self._run.predictor()
        self._oracle = self._predictor if self._run.is_oracle else None

    def answer(self, game: Record, question: str) -> str:
        """Returns "Yes", "No" or "N/A"."""
        self._require(self._run.is_oracle or self._run.asks, "answer")
        self._oracle = self._oracle or self._run.oracle().predictor()
        scene = parse_scene(game)
        turn = Turn(parse_question({"question": question}), 0)
        asked = Game("", scene, parse_target(game, scene), (turn,))
        encoded = EncodedGames([asked], self._run, self._regions, _ORIGIN)
        probabilities = np.exp(predict(self._oracle, "answer", encoded.answering()))
        return ANSWERS[probabilities[0].mean(0).argmax()]

    def ask(self, game: Record) -> str | None:
        """The likeliest next question, or None when it is time to guess."""
        self._require(self._run.asks, "ask")
        model = self._run.model
        encoded = EncodedGames([_without_target(game)], self._run, self._regions, _ORIGIN)
        if len(encoded.games[0].turns) >= self._run.config.max_turns:
            return None
        policy = PaperPolicy(self._predictor.for_at_most(1), Decoding())
        (question,) = policy.ask(encoded.view_so_far(seed=0)).chosen
        return None if question[0] == model.tokens.stop else self._run.tokenizer.decode(question)

    def beliefs(self, game: Record) -> dict[int | str, float]:
        """The probability that each object is the target, by id."""
        self._require(self._run.guesses, "guess")
        encoded = encode([_without_target(game)], self._run, self._regions, _ORIGIN)
        probabilities = np.exp(predict(self._predictor, "guess", encoded.guessing()))[0].mean(0)
        ids = [written_id(candidate.id) for candidate in encoded.games[0].scene.objects]
        return dict(zip(ids, probabilities[: len(ids)].tolist(), strict=True))

    def guess(self, game: Record) -> int | str:
        """The id of the likeliest object."""
        beliefs = self.beliefs(game)
        return max(beliefs, key=beliefs.__getitem__)

    def _require(self, able: bool, action: str) -> None:
        if not able:
            raise UsageError(f"the {self._run.config.task} in {self._run.folder} cannot {action}")


def _without_target(game: Record) -> Game:
    return Game("", parse_scene(game), 0, parse_turns(game))
