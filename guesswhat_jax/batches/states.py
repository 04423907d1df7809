"""What an encoder makes of some games, for those who build on it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from guesswhat_jax.batches.prediction import predict
from guesswhat_jax.training.inference import Predictor

Reader = Callable[[Any, Any, int], jax.Array]  # From a model, a batch and a length: [B, 1 + C, D].


class States(NamedTuple):
    """The states of a list of games. Those of a single game lack the first axis."""

    dialogue: np.ndarray  # [G, D]
    objects: np.ndarray  # [G, C, D], in the order of each game's objects, and zero at padding
    present: np.ndarray  # [G, C], false at padding


def encoder_states(predictor: Predictor, read: Reader, games: Any) -> States:
    """Returns the states that the first member gives to some encoded games."""
    first = {name: members[:1] for name, members in predictor.params.items()}
    reader = dataclasses.replace(predictor, task=_StatesTask(predictor.task, read), params=first)
    states = predict(reader, "states", games.guessing())[:, 0].swapaxes(1, 2)
    counts = np.array([len(game.scene.objects) for game in games.games])
    present = np.arange(counts.max()) < counts[:, None]
    objects = np.where(present[..., None], states[:, 1 : 1 + present.shape[1]], 0)
    return States(states[:, 0], objects, present)


@dataclasses.dataclass(frozen=True)
class _StatesTask:
    task: Any
    read: Reader

    def build(self, rngs: nnx.Rngs) -> nnx.Module:
        return self.task.build(rngs)

    def predict(self, model: Any, objective: str, batch: Any, length: int) -> jax.Array:
        return self.read(model, batch, length).swapaxes(1, 2)  # Only the last axis may vary.
