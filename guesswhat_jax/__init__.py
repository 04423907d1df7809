"""GuessWhat?! agents in JAX."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guesswhat_jax.api.agent import Agent

__version__ = "0.2.0"


def load(run: str | PathLike[str], data: str | PathLike[str] | None = None) -> "Agent":
    """The agent in a run folder. `data` is its prepared dataset, if that has features and moved."""
    from guesswhat_jax.api.agent import Agent  # Here, so that `--help` does not wait for JAX.

    return Agent(run, data)
