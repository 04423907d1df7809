"""Scores a run's members on the validation split while it trains."""

import functools

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict, sample, with_status
from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.play.decoding import Decoding
from guesswhat_jax.play.games import Answerer, oracle_answerer, play
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training.inference import Predictor
from input_pipeline.dataset import Dataset

Scores = dict[str, np.ndarray]  # One value per member.


class Validation:
    def __init__(self, run: Run, dataset: Dataset) -> None:
        self._run, self._select_on = run, run.config.train.select_on
        games = dataset.games("valid")
        if self._select_on != "gameplay":
            games = with_status(games, "success")
            if not any(game.turns for game in games):
                raise UsageError(f"{dataset.folder} has no successful validation dialogues")
        games = sample(games, run.config.train.validation_games, seed=0)
        self._games = EncodedGames(games, run, run.regions(dataset.folder), dataset.folder)

    def __call__(self, params: Params) -> Scores:
        predictor = self._run.predictor(params=params)
        if self._select_on == "gameplay":
            accuracy = self._gameplay(predictor)
            return {"gameplay_accuracy": accuracy, "score": accuracy}
        scores = self._oracle(predictor) if self._run.is_oracle else self._questioner(predictor)
        loss = sum(value for name, value in scores.items() if name.endswith("_loss"))
        # A loss that is not finite must stop the run, whatever it is selected on.
        score = np.where(np.isfinite(loss), scores["accuracy"], np.nan)
        return scores | {"score": -np.asarray(loss) if self._select_on == "loss" else score}

    def _oracle(self, predictor: Predictor) -> Scores:
        predicted = predict(predictor, "answer", self._games.answering())
        return _classification("answer", predicted, self._games.dialogues.answers)

    def _questioner(self, predictor: Predictor) -> Scores:
        guesses = predict(predictor, "guess", self._games.guessing())
        tokens = predict(predictor, "ask", self._games.asking())
        ask_loss = -tokens.sum((0, 2), dtype=float) / self._games.asked_tokens().sum()
        return _classification("guess", guesses, self._games.targets) | {"ask_loss": ask_loss}

    def _gameplay(self, predictor: Predictor) -> np.ndarray:
        run, view = self._run, self._games.view(seed=0)
        played = play(predictor, run.model, view, self._answerer, Decoding(), run.config.max_turns)
        return _classification("play", played.log_probabilities, self._games.targets)["accuracy"]

    @functools.cached_property
    def _answerer(self) -> Answerer:
        games = self._games
        return oracle_answerer(
            self._run.oracle().predictor(), games.candidates, games.rows, games.targets
        )


def _classification(objective: str, log_probabilities: np.ndarray, labels: np.ndarray) -> Scores:
    chosen = log_probabilities[np.arange(len(labels)), :, labels]
    return {
        "accuracy": 100 * (log_probabilities.argmax(2) == labels[:, None]).mean(0),
        f"{objective}_loss": -chosen.mean(0, dtype=float),
    }
