"""The agents that a person plays with. Each function has one shape, so no reply compiles."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from guesswhat_jax.api.examples import SceneRegions
from guesswhat_jax.api.players import build_policy
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.gameplay.games import View, game_keys
from guesswhat_jax.gameplay.players import OracleAnswerer
from guesswhat_jax.models.vlp.layout import sequence_length
from guesswhat_jax.training.inference import Predictor
from input_pipeline.records import Game, Scene, Turn
from input_pipeline.text.dialogues import Dialogues


class Opponent:
    """A game is given with `scene`, its place in `scenes`."""

    def __init__(self, run: Run, request: Request, scenes: Sequence[Scene], origin: Path) -> None:
        self._run, self.scenes, self.max_turns = run, scenes, run.config.max_turns
        self._regions = SceneRegions(scenes, run, run.regions(request.data), origin)
        self._policy, rules = build_policy(run, request, self._for_one_game)
        oracle = run.oracle(request.oracle)
        self._oracle = self._for_one_game(oracle)
        self.rules = {"questioner": run.identity, "oracle": oracle.identity, **rules}
        self._warm_up()

    def ask(self, scene: int, game: Game) -> str | None:
        """None when it is time to guess."""
        if len(game.turns) >= self.max_turns:
            return None
        (question,) = self._policy.ask(self._view(scene, game)).chosen
        stops = question[0] == self._run.model.tokens.stop
        return None if stops else self._run.tokenizer.decode(question)

    def belief(self, scene: int, game: Game) -> np.ndarray:
        members = np.exp(self._policy.believe(self._view(scene, game)))[0]
        return members.mean(0)[: len(game.scene.objects)]

    def answer(self, scene: int, game: Game, question: str) -> int:
        tokens, _ = self._run.tokenizer.encode([question], self._run.model.max_question_tokens)
        answerer = OracleAnswerer(
            self._oracle, self._regions.candidates, np.array([scene]), np.array([game.target])
        )
        return int(answerer(np.zeros(1, int), tokens).chosen[0])

    def _view(self, scene: int, game: Game) -> View:
        model, regions = self._run.model, self._regions
        dialogues = Dialogues.encode([game], self._run.tokenizer, model.max_question_tokens)
        history = dialogues.history(np.zeros(1, int), dialogues.turns.counts, model.max_turns)
        return View(
            regions.candidates,
            regions.detections,
            np.array([scene]),
            game_keys(0, [game.id]),
            **history,
        )

    def _for_one_game(self, run: Run) -> Predictor:
        regions = max(self._regions.candidates.counts.max(), self._regions.detections.counts.max())
        tokens = (1 if run.is_oracle else self.max_turns) * (
            self._run.model.max_question_tokens + 1
        )
        return dataclasses.replace(run.predictor(1), shortest=int(sequence_length(regions, tokens)))

    def _warm_up(self) -> None:
        scene = int(self._regions.candidates.counts.argmax())
        game = Game("", self.scenes[scene], 0)
        self.ask(scene, game)
        turn = Turn("is it?", self.answer(scene, game, "is it?"))
        self.belief(scene, dataclasses.replace(game, turns=(turn,)))
