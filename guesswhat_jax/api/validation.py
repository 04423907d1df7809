"""Scores a run's members on the validation split while it trains."""

import functools

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.selection import encode, sample
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import play
from guesswhat_jax.gameplay.players import OracleAnswerer, PaperPolicy
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training.inference import Predictor
from input_pipeline.dataset import Dataset
from input_pipeline.readers.games import select

Scores = dict[str, np.ndarray]  # One value per member.


class Validation:
    def __init__(self, run: Run, dataset: Dataset) -> None:
        self._run, self._select_on = run, run.config.train.select_on
        games = dataset.games("valid")
        if self._select_on != "gameplay":
            games, _ = select(games, ["success"], run.config.get("most_turns"))
            if not any(game.turns for game in games):
                raise UsageError(f"{dataset.folder} has no successful validation dialogues")
        games = sample(games, run.config.train.validation_games, seed=0)
        self._games = encode(games, run, run.regions(dataset.folder), dataset.folder)

    def __call__(self, params: Params) -> Scores:
        predictor, games = self._run.training_predictor(params), self._games
        if not isinstance(games, EncodedGames):
            scores = self._guesses(predictor)
        elif self._select_on == "gameplay":
            accuracy = self._gameplay(predictor, games)
            return {"gameplay_accuracy": accuracy, "score": accuracy}
        elif self._run.is_oracle:
            predicted = predict(predictor, "answer", games.answering())
            scores = _classification("answer", predicted, games.dialogues.answers)
        else:
            total = predict(predictor, "ask", games.asking()).sum((0, 2), dtype=float)
            scores = self._guesses(predictor) | {"ask_loss": -total / games.asked_tokens().sum()}
        loss = sum(value for name, value in scores.items() if name.endswith("_loss"))
        # A loss that is not finite must stop the run, whatever it is selected on.
        score = np.where(np.isfinite(loss), scores["accuracy"], np.nan)
        return scores | {"score": -np.asarray(loss) if self._select_on == "loss" else score}

    def _guesses(self, predictor: Predictor) -> Scores:
        predicted = predict(predictor, "guess", self._games.guessing())
        return _classification("guess", predicted, self._games.targets)

    def _gameplay(self, predictor: Predictor, games: EncodedGames) -> np.ndarray:
        run = self._run
        answerer = OracleAnswerer(self._oracle, games.candidates, games.rows, games.targets)
        policy = PaperPolicy(predictor.for_at_most(len(games.rows)), Decoding())
        played = play(policy, games.view(0), answerer, run.model.tokens.stop, run.config.max_turns)
        return _classification("play", played.log_probabilities, games.targets)["accuracy"]

    @functools.cached_property
    def _oracle(self) -> Predictor:
        return self._run.oracle().predictor().in_precision(self._run.config.train.precision)


def _classification(objective: str, log_probabilities: np.ndarray, labels: np.ndarray) -> Scores:
    chosen = log_probabilities[np.arange(len(labels)), :, labels]
    return {
        "accuracy": 100 * (log_probabilities.argmax(2) == labels[:, None]).mean(0),
        f"{objective}_loss": -chosen.mean(0, dtype=float),
    }
