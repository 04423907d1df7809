"""What a stage learns from: its objectives, their proportions, and the batches of each step."""

from typing import Any, Protocol

import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.selection import encode, training_games
from guesswhat_jax.api.self_play import SelfPlay
from guesswhat_jax.api.validation import Validation
from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training.loop import Steps
from guesswhat_jax.training.mesh import Devices
from input_pipeline.dataset import Dataset
from input_pipeline.feed import Examples, Feed, Objective, plan_shapes


class Lesson(Protocol):
    """What the trainer is given of a stage's data."""

    summary: dict[str, Any]
    examples_per_epoch: int

    def steps(self, seeds: range, start: int, stop: int, params: Params) -> Steps: ...

    def validate(self, params: Params) -> dict[str, np.ndarray]: ...


def one_objective_steps(
    config: ConfigDict, name: str, examples: Examples, seeds: range, start: int, stop: int
) -> Steps:
    objective = Objective(examples, 1, plan_shapes(examples, config.train.length_buckets))
    return _steps(config, {name: objective}, seeds, start, stop)


def _steps(
    config: ConfigDict,
    objectives: dict[str, Objective],
    seeds: range,
    start: int,
    stop: int,
    *spiel_round: int,
) -> Steps:
    size = config.train.batch_size
    share = Devices(**config.mesh).member_batches(len(seeds), size)
    members, places = share.places
    orders = [(seeds[member], *spiel_round) for member in members]
    feed = Feed(objectives, size, (config.schedule_seed, *spiel_round), orders, places)
    return ((name, length, share.put(batch)) for name, length, batch in feed.steps(start, stop))


class Curriculum:
    """The lesson of a stage that learns from games."""

    def __init__(self, run: Run, dataset: Dataset) -> None:
        config = self._config = run.config
        games, filtered = training_games(config, dataset)
        if not any(game.turns for game in games):
            raise UsageError(f"{dataset.folder} has no successful training dialogues")
        encoded = encode(games, run, run.regions(dataset.folder), dataset.folder)
        self.summary: dict[str, Any] = {"games": len(games), **filtered, **encoded.text_counts()}

        if not isinstance(encoded, EncodedGames):
            examples = {"guess": encoded.guessing()}
            self.examples_per_epoch = len(games)
        elif run.is_oracle:
            examples = {"answer": encoded.answering()}
            self.examples_per_epoch = len(examples["answer"])
        else:
            examples = {
                "guess": encoded.guessing(),
                "ask": encoded.asking(config.train.generator_loss),
            }
            by_turns = config.train.proportions == "examples"
            self._asks_per_epoch = len(examples["ask"]) if by_turns else len(games)
            self.examples_per_epoch = len(games) + self._asks_per_epoch
        self._examples = examples
        self._shapes = {
            name: plan_shapes(each, config.train.length_buckets) for name, each in examples.items()
        }

        self._validation = Validation(run, dataset)
        self._self_play = SelfPlay(run, dataset, len(games)) if config.task == "spiel" else None
        if self._self_play:
            self.summary["self_play"] = self._self_play.counts
            self._shapes["guess"].append(self._self_play.largest_shape)

    def steps(self, seeds: range, start: int, stop: int, params: Params) -> Steps:
        config, examples, spiel_round = self._config, self._examples, 0
        if self._self_play:
            spiel_round = start // config.train.validate_every + 1
            steps_before = (spiel_round - 1) * config.train.validate_every
            start, stop = start - steps_before, stop - steps_before
            if not start:  # Later in a round, the weights that played it are gone.
                self._self_play.play_round(spiel_round, params)
            examples = examples | {"guess": self._self_play.guesser_examples(spiel_round)}
        weights = self._weights(examples)
        objectives = {
            name: Objective(each, weights[name], self._shapes[name])
            for name, each in examples.items()
        }
        return _steps(config, objectives, seeds, start, stop, spiel_round)

    def validate(self, params: Params) -> dict[str, np.ndarray]:
        return self._validation(params)

    def _weights(self, examples: dict[str, Examples]) -> dict[str, float]:
        if len(examples) == 1:
            return dict.fromkeys(examples, 1)
        share = self._config.train.guesser_share
        if share is None or not len(examples["guess"]):
            return {"guess": len(examples["guess"]), "ask": self._asks_per_epoch}
        return {"guess": share, "ask": 1 - share}
