"""Which games a run learns from or is scored on, and their encoding for its model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.guesser_examples import GuesserGames
from guesswhat_jax.api.runs import Run
from input_pipeline.records import Game
from input_pipeline.regions import RegionSource


def select(
    games: Sequence[Game], statuses: Sequence[str], most_turns: int | None = None
) -> tuple[list[Game], dict[str, Any]]:
    """The games that pass, and a report of the filter with what it dropped."""
    of_status = [game for game in games if game.status in statuses]
    kept = [game for game in of_status if most_turns is None or len(game.turns) <= most_turns]
    report = {"statuses": list(statuses), "games_of_other_statuses": len(games) - len(of_status)}
    if most_turns is not None:
        report |= {"most_turns": most_turns, "games_with_more_turns": len(of_status) - len(kept)}
    return kept, report


def sample(games: Sequence[Game], count: int | None, seed: int) -> list[Game]:
    """In their original order. All of them if `count` is None."""
    return [games[i] for i in np.sort(np.random.default_rng(seed).permutation(len(games))[:count])]


def encode(
    games: Sequence[Game], run: Run, source: RegionSource, origin: Path
) -> EncodedGames | GuesserGames:
    return (GuesserGames if run.config.task == "guesser" else EncodedGames)(
        games, run, source, origin
    )
