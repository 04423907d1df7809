"""Runs trained members over examples, each example exactly once."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from guesswhat_jax.models.regions import Batch
from guesswhat_jax.tasks.task import Params, Task, bind
from guesswhat_jax.training.mesh import Devices

Gather = Callable[[np.ndarray, int], Mapping[str, np.ndarray]]  # Of rows and a padded length.


@dataclasses.dataclass(frozen=True)
class Predictor:
    task: Task
    params: Params  # With the member axis.
    devices: Devices
    batch_size: int
    precision: str = "highest"

    def predict(self, objective: str, lengths: np.ndarray, gather: Gather) -> np.ndarray:
        """Log-probabilities [examples, members, K]."""
        return self.run(functools.partial(_predict, self.task, objective), lengths, gather)

    def run(
        self, function: Callable[[int, Params, Batch], Any], lengths: np.ndarray, gather: Gather
    ) -> np.ndarray:
        """Calls `function` on batches of similar length, and returns its rows in the given order.

        Where batches differ in their last axis, the narrower results are padded with -inf.
        """
        size = -(-self.batch_size // self.devices.data) * self.devices.data
        order = np.argsort(lengths, kind="stable")
        results = []
        with jax.default_matmul_precision(self.precision):
            for start in range(0, len(order), size):
                rows = order[start : start + size]
                rows = np.pad(rows, (0, size - len(rows)), mode="edge")
                length = padded_length(int(lengths[rows[-1]]))
                batch = self.devices.put_shared_batch(gather(rows, length))
                results.append(function(length, self.params, batch))
                if len(results) > 1:  # One batch runs while the next is gathered, and no more.
                    results[-2] = np.asarray(results[-2])
        width = max(result.shape[-1] for result in results)
        joined = np.concatenate([_widen(np.asarray(result), width) for result in results])
        return joined[np.argsort(order)]

    def for_at_most(self, examples: int) -> "Predictor":
        """Spares a small job the cost of a full batch."""
        return dataclasses.replace(
            self, batch_size=min(self.batch_size, padded_length(examples, 1))
        )


def padded_length(length: int, smallest: int = 24) -> int:
    """The next of 24, 48, 96, ..., so that few shapes are ever compiled."""
    return smallest << ((length - 1) // smallest).bit_length()


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _predict(task: Task, objective: str, length: int, params: Params, batch: Batch) -> jax.Array:
    def member(params: Params) -> jax.Array:
        return task.predict(bind(task, params), objective, batch, length)

    return jax.vmap(member, out_axes=1)(params)


def _widen(result: np.ndarray, width: int) -> np.ndarray:
    if result.shape[-1] == width:
        return result
    padding = [(0, 0)] * (result.ndim - 1) + [(0, width - result.shape[-1])]
    return np.pad(result, padding, constant_values=-np.inf)
