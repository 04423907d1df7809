"""A trained run as a player, for Python, the play page and the report."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.request import Request
from guesswhat_jax.batches.vlp_games import SceneRegions, VlpGames
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.stages.stage import open_stage
from guesswhat_jax.training.inference import Predictor
from input_pipeline.locations import location
from input_pipeline.readers.games import parse_question, parse_scene, parse_target, parse_turns
from input_pipeline.records import ANSWERS, Game, Scene, written_id

Record = Mapping[str, Any] | Game


class Agent:
    """A `game` is a dict like one line of a games file: `image`, `objects` and `qas` so far.

    Only `answer` reads its `object_id`. A Questioner answers with the Oracle that it plays with.
    """

    def __init__(
        self,
        stage: Any,
        request: Request,
        scenes: Sequence[Scene] = (),
        origin: Path = Path("the game"),
    ) -> None:
        """If all its `scenes` are given now, each function has one shape, and no move compiles."""
        self.stage, self._request, self._origin = stage, request, origin
        self._source = stage.run.regions(request.data)
        self._regions = stage.regions(scenes, self._source, origin) if scenes else None
        self._predictor = functools.cache(self._load)
        if stage.asks:
            self._policy, self.rules = stage.policy(request, self._predictor)

    def answer(self, game: Record, question: str) -> str:
        """Returns "Yes", "No" or "N/A"."""
        self._require(self.stage.answers or self.stage.asks, "answer")
        oracle, games = self.oracle, [_parsed(game, with_target=True)]
        asked, regions = [parse_question({"question": question})], self._regions_of(games)
        model = self._predictor(oracle)
        return ANSWERS[oracle.answer_probabilities(model, regions, games, asked)[0].argmax()]

    def ask(self, game: Record) -> str | None:
        """Returns the next question, or None when it is time to guess."""
        self._require(self.stage.asks, "ask")
        encoded = self._encoded([_parsed(game)])
        if len(encoded.games[0].turns) >= self.stage.turn_limit(self._request):
            return None
        (question,) = self._policy.ask(encoded.view_so_far(self._request.seed)).chosen
        return None if question[0] == self._policy.stop else encoded.tokenizer.decode(question)

    def beliefs(self, game: Record) -> dict[int | str, float]:
        """Returns the probability that each object is the target, by id."""
        parsed = _parsed(game)
        ids = [written_id(candidate.id) for candidate in parsed.scene.objects]
        return dict(zip(ids, np.exp(self.log_beliefs([parsed]))[0].mean(0).tolist(), strict=False))

    def guess(self, game: Record) -> int | str:
        """Returns the id of the likeliest object."""
        beliefs = self.beliefs(game)
        return max(beliefs, key=beliefs.__getitem__)

    def log_beliefs(self, games: Sequence[Game]) -> np.ndarray:
        """Returns log-probabilities [games, members, candidates]."""
        self._require(self.stage.guesses, "guess")
        if self.stage.asks:
            return self._policy.believe(self._encoded(games).view_so_far(self._request.seed))
        encoded = self.stage.encode(games, self._source, self._origin)
        return self.stage.beliefs(self._predictor(self.stage), encoded)

    @functools.cached_property
    def oracle(self) -> Any:
        """The stage that it answers with."""
        return self.stage if self.stage.answers else self.stage.oracle(self._request.oracle)

    def _regions_of(self, games: Sequence[Game]) -> SceneRegions:
        scenes = [game.scene for game in games]
        return self._regions or self.stage.regions(scenes, self._source, self._origin)

    def _encoded(self, games: Sequence[Game]) -> VlpGames:
        return VlpGames(games, self._regions_of(games), self.stage.run.tokenizer, self.stage.model)

    def _load(self, stage: Any) -> Predictor:
        predictor = stage.predictor(self._request.batch_size)
        if not self._regions:
            return predictor
        regions = max(self._regions.candidates.counts.max(), self._regions.detections.counts.max())
        turns = 1 if stage.answers else self.stage.config.max_turns
        longest = sequence_length(regions, turns * (self.stage.model.max_question_tokens + 1))
        return dataclasses.replace(predictor, shortest=int(longest))

    def _require(self, able: bool, action: str) -> None:
        if not able:
            raise UsageError(f"the {self.stage.config.task} in {self.stage.folder} cannot {action}")


def load(run: str | Path, data: str | Path | None = None) -> Agent:
    """The agent in a run folder. `data` is its prepared dataset, if that has features and moved."""
    request = Request(play=True, data=location(data) if data else None, batch_size=1)
    return Agent(open_stage(location(run)), request)


def _parsed(game: Record, with_target: bool = False) -> Game:
    if isinstance(game, Game):
        return game
    scene = parse_scene(game)
    return Game("", scene, parse_target(game, scene) if with_target else 0, parse_turns(game))
