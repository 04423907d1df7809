"""Samples of games, and their encoding for a run's model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.guesser_examples import GuesserGames
from guesswhat_jax.api.runs import Run
from input_pipeline.records import Game
from input_pipeline.regions import RegionSource

_Item = TypeVar("_Item")


def sample(items: Sequence[_Item], count: int | None, seed: int) -> list[_Item]:
    """In their original order. All of them if `count` is None."""
    return [items[i] for i in np.sort(np.random.default_rng(seed).permutation(len(items))[:count])]


def encode(
    games: Sequence[Game], run: Run, source: RegionSource, origin: Path
) -> EncodedGames | GuesserGames:
    return (GuesserGames if run.config.task == "guesser" else EncodedGames)(
        games, run, source, origin
    )
