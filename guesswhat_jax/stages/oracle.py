"""The Oracle, which answers Yes, No or N/A about the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guesswhat_jax.batches.prediction import predict
from guesswhat_jax.batches.training_data import Scores
from guesswhat_jax.batches.vlp_games import SceneRegions, VlpGames
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.answerer import OracleAnswerer
from guesswhat_jax.metrics import ensembles, intervals
from guesswhat_jax.metrics.ties import tied
from guesswhat_jax.scoring.language import accuracy_by_question_type
from guesswhat_jax.scoring.scored import Scored, classification, rounded
from guesswhat_jax.settings.setting import Role, Setting
from guesswhat_jax.stages.vlp import VlpStage
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.training.inference import Predictor
from input_pipeline.feed import Examples
from input_pipeline.records import ANSWERS, Game, written_id


class OracleStage(VlpStage):
    """Learns from each question of the successful games."""

    settings = VlpStage.settings | {
        "evaluations": Setting(("test", "held_out_phrasings"), Role.FREE)
    }
    answers = True

    def build_task(self, training: bool) -> OracleTask:
        return OracleTask(self.model_config(training), self.noise(training))

    def examples(self, games: VlpGames) -> dict[str, Examples]:
        return {"answer": games.answering()}

    def validate(self, predictor: Predictor, games: VlpGames) -> Scores:
        predicted = predict(predictor, "answer", games.answering())
        return classification("answer", predicted, games.dialogues.answers)

    def answer_probabilities(
        self, oracle: Predictor, regions: SceneRegions, games: Sequence[Game], asked: Sequence[str]
    ) -> np.ndarray:
        """Returns [G, 3] for one question in words about each game's target."""
        tokens, _ = self.run.tokenizer.encode(asked, self.model.max_question_tokens)
        targets = np.array([game.target for game in games], np.int32)
        answerer = OracleAnswerer(oracle, regions.candidates, regions.rows(games), targets)
        return answerer.probabilities(np.arange(len(games)), tokens)

    def score(self, predictor: Predictor, games: VlpGames) -> Scored:
        turns = [(game, *numbered) for game in games.games for numbered in enumerate(game.turns)]
        if not turns:
            raise UsageError(f"{games.regions.origin} has no dialogues to score")
        members = np.exp(predict(predictor, "answer", games.answering()))
        probabilities, answers = members.mean(1), games.dialogues.answers
        hits = probabilities.argmax(1) == answers
        predictions: list[dict[str, Any]] = [
            {
                "game_id": written_id(game.id),
                "target_id": written_id(game.scene.objects[game.target].id),
                "turn": number,
                "question": turn.question,
                "answer": ANSWERS[turn.answer],
                "predicted": ANSWERS[row.argmax()],
                "probabilities": dict(zip(ANSWERS, rounded(row), strict=True)),
            }
            for (game, number, turn), row in zip(turns, probabilities, strict=True)
        ]
        metrics = intervals.accuracy(hits) | {
            "chance": 100 / len(ANSWERS),
            "majority_baseline": 100 * float(np.bincount(answers).max() / len(answers)),
            "ties": int(tied(probabilities).sum()),
            "by_question_type": accuracy_by_question_type(games.games, hits),
        }
        if members.shape[1] > 1:
            metrics["ensemble"] = ensembles.agreement(members, answers)
            uncertainties = ensembles.uncertainties(members, np.array(len(ANSWERS)))
            for row, prediction in enumerate(predictions):
                prediction["member_probabilities"] = list(map(rounded, members[row]))
                prediction |= {name: float(values[row]) for name, values in uncertainties.items()}
        return Scored({"task": "oracle", **metrics}, predictions)
