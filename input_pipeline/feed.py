"""Training batches. A batch is a pure function of (seed, member, step), so resuming needs no state.

A step's objective and shape come from the schedule seed, which members share so that their batches
stack. Each member's seed orders the examples within that group.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.prefetch import Arrays, prefetched

_LENGTH_STEP = 4


class Shape(NamedTuple):
    """What a batch is padded to."""

    length: int
    regions: int


@dataclasses.dataclass(frozen=True)
class Examples:
    """The examples of one objective. Their arrays are gathered only when a batch needs them."""

    lengths: np.ndarray  # The sequence slots that each example needs,
    regions: np.ndarray  # and its number of regions.
    gather: Callable[[np.ndarray, int], Any]  # A batch, given examples and a width for regions.
    # If two examples can share a row of the model: how much of it each one takes, by some names.
    room: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lengths)

    def part(self, start: int, stop: int) -> "Examples":
        """Returns a slice of them."""

        def gather(rows: np.ndarray, width: int) -> Arrays:
            return self.gather(start + rows, width)

        return Examples(self.lengths[start:stop], self.regions[start:stop], gather)

    def adding(self, **arrays: np.ndarray) -> "Examples":
        """Returns them with more arrays in each batch. Each array has a row for each example."""

        def gather(rows: np.ndarray, width: int) -> Arrays:
            return self.gather(rows, width) | {name: each[rows] for name, each in arrays.items()}

        return dataclasses.replace(self, gather=gather)

    def in_pairs(self, room: Mapping[str, np.ndarray]) -> "Examples":
        """Returns them with that `room`. If it is empty, they come one by one."""
        return dataclasses.replace(self, room=room)


class Objective(NamedTuple):
    """Some examples, their share of the steps, and the shapes of their batches."""

    examples: Examples
    weight: float
    shapes: Sequence[Shape]


class _Group(NamedTuple):
    objective: str
    shape: Shape
    rows: np.ndarray
    weight: float
    room: dict[str, int]  # The most that any pair takes, if they come in pairs.


def plan_shapes(examples: Examples, buckets: int) -> list[Shape]:
    """Returns a few shapes that waste little padding. Each costs one compilation."""
    *common, longest = _cheapest_lengths(examples.lengths, buckets)
    most_regions, shapes = int(examples.regions.max()), []
    for length in common:
        # A few crowded scenes move up a shape, but never up to the longest, which is costly.
        share = 1 if length == common[-1] else 0.98
        regions = np.quantile(examples.regions[examples.lengths <= length], share)
        shapes.append(Shape(length, min(_round_up(regions), most_regions)))
    return [*shapes, Shape(longest, most_regions)]


class Feed:
    """The endless series of batches of some members."""

    def __init__(
        self,
        objectives: Mapping[str, Objective],
        batch_size: int,
        schedule_seed: Sequence[int],
        member_seeds: Sequence[Sequence[int]],
        share: np.ndarray | None = None,
        joins_pairs: bool = True,
    ) -> None:
        """`share` holds the places in each batch that this host reads. By default, all.

        With `joins_pairs`, a batch of pairs has an empty array as wide as each kind of their room.
        """
        self._joins_pairs = joins_pairs and batch_size % 2 == 0
        self._objectives, self._batch_size = objectives, batch_size
        self._share = np.arange(batch_size) if share is None else share
        self._schedule_seed, self._member_seeds = schedule_seed, member_seeds
        self._groups = [
            group for name, objective in objectives.items() for group in _groups(name, objective)
        ]
        self._order = functools.lru_cache(2 * len(self._groups) * len(member_seeds))(self._shuffle)

    def steps(self, start: int, stop: int) -> Iterator[tuple[str, int, Arrays]]:
        """Yields each step's objective, sequence length and arrays [members, batch, ...]."""
        schedule = self.groups_at(np.random.default_rng([0, *self._schedule_seed]).random(stop))
        visits = np.zeros(stop, np.int64)  # How often the step's group was drawn before.
        for index in range(len(self._groups)):
            visits[schedule == index] = np.arange((schedule == index).sum())
        schedule, visits = schedule[start:], visits[start:]
        names = np.array([group.objective for group in self._groups])[schedule]
        streams = {
            name: self._prefetch(schedule[names == name], visits[names == name])
            for name in set(names)
        }
        for index in schedule:
            group = self._groups[index]
            yield group.objective, group.shape.length, next(streams[group.objective])

    def groups_at(self, draws: np.ndarray) -> np.ndarray:
        """Returns the objective and shape that each number from 0 to 1 stands for."""
        weights = np.cumsum([group.weight for group in self._groups])
        return np.searchsorted(weights / weights[-1], draws, side="right")

    def step(self, index: int, visit: int) -> tuple[str, int, Arrays]:
        """Returns the step that `steps` gives when it draws a group for the `visit`th time."""
        group = self._groups[index]
        return group.objective, group.shape.length, self.batch(index, visit)

    def batch(self, index: int, visit: int) -> Arrays:
        """Gathers the arrays of that step."""
        group = self._groups[index]
        in_a_pass = len(group.rows) + (len(group.rows) % 2 if group.room else 0)
        passes, places = divmod(visit * self._batch_size + self._share, in_a_pass)
        rows = np.concatenate([
            self._order(member, index, int(number))[places[passes == number]]
            for member in range(len(self._member_seeds))
            for number in np.unique(passes)
        ])  # fmt: skip
        arrays = self._objectives[group.objective].examples.gather(rows, group.shape.regions)
        if self._joins_pairs:
            arrays |= {name: np.zeros((len(rows), most), bool) for name, most in group.room.items()}
        members = len(self._member_seeds), len(self._share)
        return {name: values.reshape(members + values.shape[1:]) for name, values in arrays.items()}

    def _shuffle(self, member: int, index: int, number: int) -> np.ndarray:
        rng = np.random.default_rng([1, index, number, *self._member_seeds[member]])
        group = self._groups[index]
        if not group.room:
            return rng.permutation(group.rows)
        examples = self._objectives[group.objective].examples
        return rng.permutation(_pairs(examples, rng.permutation(group.rows))).ravel()

    def _prefetch(self, groups: np.ndarray, visits: np.ndarray) -> Iterator[Arrays]:
        return prefetched(lambda n: self.batch(int(groups[n]), int(visits[n])), len(groups))


def _groups(name: str, objective: Objective) -> Iterator[_Group]:
    """Every example joins the first shape that it fits."""
    examples = objective.examples
    waiting = np.ones(len(examples), bool)
    for shape in objective.shapes:
        fits = waiting & (examples.lengths <= shape.length) & (examples.regions <= shape.regions)
        if fits.any() and objective.weight > 0:
            rows = np.flatnonzero(fits)
            pairs = _pairs(examples, rows)
            room = {key: _round_up(each[pairs].sum(1).max()) for key, each in examples.room.items()}
            yield _Group(name, shape, rows, objective.weight * fits.mean(), room)
        waiting &= ~fits
    assert not waiting.any(), "the last shape must fit every example"


def _pairs(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """[pairs, 2]: the shortest with the longest, and so on. An odd one out is with itself.

    The order of `rows` only decides among equals, so it does not change the room that pairs take.
    """
    sizes = [each[rows] for each in (examples.lengths, *examples.room.values())]
    ranked, half = rows[np.lexsort(sizes[::-1])], -(-len(rows) // 2)
    return np.stack([ranked[:half], ranked[::-1][:half]], axis=1)


def _cheapest_lengths(lengths: np.ndarray, buckets: int) -> list[int]:
    """By dynamic programming. Attention makes cost grow somewhat faster than length."""
    options, counts = np.unique(-(-lengths // _LENGTH_STEP) * _LENGTH_STEP, return_counts=True)
    covered, cost = np.cumsum(counts), options**1.5
    # The cheapest (cost, lengths) that covers every example up to each option, and ends with it.
    plans = [(covered[last] * cost[last], [int(option)]) for last, option in enumerate(options)]
    for _ in range(buckets - 1):
        plans = [
            min([plans[last]] + [
                (total + (covered[last] - covered[before]) * cost[last], [*chosen, int(option)])
                for before, (total, chosen) in enumerate(plans[:last])
            ])
            for last, option in enumerate(options)
        ]  # fmt: skip
    return plans[-1][1]


def _round_up(size: float) -> int:
    return int(-(-size // _LENGTH_STEP) * _LENGTH_STEP)
