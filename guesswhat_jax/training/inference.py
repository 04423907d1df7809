"""Runs trained members over examples, each example exactly once."""

import dataclasses
import functools
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from guesswhat_jax.compiling import repeatable
from guesswhat_jax.models.batches import Batch
from guesswhat_jax.models.mixed_precision import MATMUL_PRECISIONS
from guesswhat_jax.tasks.task import Params, Task, bind, each_member
from guesswhat_jax.training import hosts
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.work import LARGE

logger = logging.getLogger(__name__)

Gather = Callable[[np.ndarray, int], Mapping[str, np.ndarray]]  # Of rows and a padded length.

_SHORTEST = 24
_SMALL_BATCH = 64  # A larger one keeps the cores busy by itself.
_MOST_BATCHES_AT_ONCE = 4  # Each takes scratch space of its own.
_SECONDS_BETWEEN_REPORTS = 60


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A task with its members' parameters, ready to run over examples in batches."""

    task: Any  # A `Task`.
    params: Params  # With the member axis.
    devices: Devices
    batch_size: int
    precision: str = "float32"  # The type that the task's model computes in.
    shortest: int = _SHORTEST  # Of the padded lengths. A server raises it, to compile only one.

    @property
    def members(self) -> int:
        """The number of members."""
        return len(next(iter(self.params.values())))

    @property
    def is_large(self) -> bool:
        """Whether running the model soon costs more than compiling it."""
        return sum(values.size for values in self.params.values()) > LARGE * self.members

    def predict(self, objective: str, lengths: np.ndarray, gather: Gather) -> np.ndarray:
        """Returns the task's predictions [examples, members, K], usually log-probabilities.

        `lengths` holds the sequence length that each example needs, and `gather` returns the batch
        for some of their rows at a padded length.
        """
        return self.run(functools.partial(_predict, self.task, objective), lengths, gather)

    def run(
        self, function: Callable[[int, Params, Batch], Any], lengths: np.ndarray, gather: Gather
    ) -> Any:
        """Calls `function` on batches of similar length, and returns its rows in the given order.

        A host gathers only its share, so shapes must follow from the length alone. Where batches
        differ in their last axis, the narrower results are padded with -inf.
        """
        size = -(-self.batch_size // self.devices.data) * self.devices.data
        share, order = self.devices.shared_batch(size), np.argsort(lengths, kind="stable")
        at_once = self._batches_at_once if len(order) > size else 1

        def launch(length: int, batch: Batch) -> Any:
            with jax.default_matmul_precision(MATMUL_PRECISIONS[self.precision]):
                return function(length, self.params, batch)

        results, last_report = [], time.monotonic()
        with ThreadPoolExecutor(at_once) as pool:
            for start in range(0, len(order), size):
                rows = order[start : start + size]
                rows = np.pad(rows, (0, size - len(rows)), mode="edge")
                length = self._padded(int(lengths[rows[-1]]))
                given = length, share.put(gather(rows[share.places[0]], length))
                results.append(pool.submit(launch, *given) if at_once > 1 else launch(*given))
                if len(results) > at_once:  # So many run while the next is gathered, and no more.
                    results[-1 - at_once] = _fetched(results[-1 - at_once])
                if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
                    logger.info("predicted %d of %d examples", start, len(order))
                    last_report = time.monotonic()
        results[-at_once:] = map(_fetched, results[-at_once:])
        return jax.tree.map(lambda *parts: joined(parts)[np.argsort(order)], *results)

    def each_alone(self) -> Iterator["Predictor"]:
        """Yields a predictor for each member, as if it were a run by itself."""
        if self.members == 1:
            yield self
            return
        for member in range(self.members):
            alone = {name: values[member : member + 1] for name, values in self.params.items()}
            yield dataclasses.replace(self, params=jax.device_put(alone, self.devices.sharding()))

    def for_at_most(self, examples: int) -> "Predictor":
        """Returns a copy whose batches suit so few examples, to spare a small job a full batch."""
        return dataclasses.replace(
            self, batch_size=min(self.batch_size, padded_length(examples, 1))
        )

    def in_precision(self, dtype: str) -> "Predictor":
        """Returns a predictor that computes in `dtype`, as training does.

        Only evaluation needs float32 at the highest matmul precision. Asked for float32, it returns
        itself. Any other type replaces the `dtype` field of the task's `config`.
        """
        if dtype == "float32":
            return self
        config = dataclasses.replace(self.task.config, dtype=dtype)
        task = dataclasses.replace(self.task, config=config)
        # Matrices are cast once, and not at every token.
        params = {name: p.astype(dtype) if p.ndim > 2 else p for name, p in self.params.items()}
        return dataclasses.replace(self, task=task, params=params, precision=dtype)

    def with_rows_of(self, examples: int) -> "Predictor":
        """Returns a copy with smaller batches, for rows that each stand for that many examples."""
        return dataclasses.replace(self, batch_size=-(-self.batch_size // examples))

    @property
    def _batches_at_once(self) -> int:
        """A small model's operations are too short to share among cores. Its batches are not."""
        if self.is_large or self.batch_size > _SMALL_BATCH or not self.devices.is_one_cpu:
            return 1
        cores = getattr(os, "process_cpu_count", os.cpu_count)()  # Python 3.12 lacks the first.
        return min(cores or 1, _MOST_BATCHES_AT_ONCE)

    def _padded(self, length: int) -> int:
        """A large model gets four lengths per doubling: its padding costs more than compiling."""
        ceiling = padded_length(length, self.shortest)
        step = ceiling // 8 if self.is_large and ceiling > self.shortest else ceiling
        return -(-length // step) * step


def _fetched(result: Any) -> Any:
    return hosts.fetch(result.result() if isinstance(result, Future) else result)


def padded_length(length: int, smallest: int = _SHORTEST) -> int:
    """Rounds a length up to `smallest` times a power of two, so that few shapes are compiled.

    By default, that is the next of 24, 48, 96, ...
    """
    return smallest << ((length - 1) // smallest).bit_length()


@repeatable(0, 1, 2)
def _predict(task: Task, objective: str, length: int, params: Params, batch: Batch) -> jax.Array:
    def member(params: Params) -> jax.Array:
        return task.predict(bind(task, params), objective, batch, length)

    return each_member(member)(params).swapaxes(0, 1)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenates the results of batches. Those with a narrower last axis are padded with -inf."""
    if parts[0].ndim == 1:
        return np.concatenate(parts)
    width = max(part.shape[-1] for part in parts)

    def widened(part: np.ndarray) -> np.ndarray:
        padding = [(0, 0)] * (part.ndim - 1) + [(0, width - part.shape[-1])]
        return np.pad(part, padding, constant_values=-np.inf) if padding[-1][1] else part

    return np.concatenate(list(map(widened, parts)))
