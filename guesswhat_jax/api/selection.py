"""Samples of games, and their encoding for a run's model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.guesser_examples import GuesserGames
from guesswhat_jax.api.runs import Run
from input_pipeline.dataset import Dataset
from input_pipeline.features.regions import RegionSource
from input_pipeline.readers.games import select
from input_pipeline.records import Game

_Item = TypeVar("_Item")


def sample(items: Sequence[_Item], count: int | None, seed: int) -> list[_Item]:
    """In their original order. All of them if `count` is None."""
    return [items[i] for i in np.sort(np.random.default_rng(seed).permutation(len(items))[:count])]


def training_games(config: ConfigDict, dataset: Dataset) -> tuple[list[Game], dict[str, Any]]:
    """With a report of the filter."""
    mixed = config.task == "spiel" and config.spiel.variant == "gm"
    statuses = ["success", "failure"] if mixed else ["success"]
    return select(dataset.games("train"), statuses, config.get("most_turns"))


def encode(
    games: Sequence[Game], run: Run, source: RegionSource, origin: Path
) -> EncodedGames | GuesserGames:
    return (GuesserGames if run.config.task == "guesser" else EncodedGames)(
        games, run, source, origin
    )
