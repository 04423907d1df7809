"""Where people would say that an object is. Their words have soft edges, and several meanings."""

import dataclasses
import functools
import random
from collections.abc import Callable, Mapping
from typing import NamedTuple

from input_pipeline.lessons.knowledge import read_table
from input_pipeline.records import Scene
from input_pipeline.scripted.positions import AMONG_PEERS, IN_IMAGE, Extent
from input_pipeline.scripted.question import Wordings, split

Test = Callable[[Extent, list[Extent]], bool]  # Of a box, given the others of its category.

_SHIFT, _STRETCH = 0.04, 0.01  # Of the image's side: for all boxes together, and for each.


class Place(NamedTuple):
    """Some phrases, and the tests that people mean by them, each with its share of people."""

    weight: float
    meanings: list[tuple[Test, float]]
    wordings: Wordings
    definite: tuple[str, ...] = ()  # Phrases that follow "the one", and so pick out a single one.

    def chance(self, box: Extent, peers: list[Extent]) -> float:
        """Returns the share of people who would say that a box is there."""
        # An object without peers is first in every rank, so its place in the picture decides.
        meanings = [
            each for each in self.meanings if peers or each[0] not in _RANKS
        ] or self.meanings
        agreeing = sum(share for holds, share in meanings if holds(box, peers))
        return agreeing / sum(share for _, share in meanings)


@functools.cache
def places() -> list[Place]:
    """Returns those of `wording.toml`, and the scripted positions that mean something else."""
    scripted = [*IN_IMAGE, *AMONG_PEERS]
    tests: dict[str, Test] = dict(_BEYOND_MOST)
    for position in scripted:
        tests[(position.wordings.predicates or position.wordings.modifiers)[0]] = position.holds
    soft = [
        _place(entry, side, tests)
        for entry in read_table("wording")["places"]
        for side in (("left", "right") if "S" in "".join(entry["means"]) else ("",))
    ]
    taken = {(form, p) for place in soft for form in _FORMS for p in getattr(place.wordings, form)}
    for position in scripted:
        free = {
            form: tuple(p for p in getattr(position.wordings, form) if (form, p) not in taken)
            for form in _FORMS
        }
        if any(free.values()):
            soft.append(Place(position.weight / 2, [(position.holds, 1)], Wordings(**free)))
    return soft


def blurred(scene: Scene, rng: random.Random) -> Scene:
    """Returns a scene with its boxes moved a little, so that close calls go either way."""
    sides = scene.width, scene.height
    shift = [rng.gauss(0, _SHIFT) for _ in sides]
    objects = []
    for candidate in scene.objects:
        x, y, width, height = candidate.box
        x, y = (
            at + side * rng.gauss(by, _STRETCH)
            for at, side, by in zip((x, y), sides, shift, strict=True)
        )
        objects.append(candidate._replace(box=(x, y, width * rng.uniform(0.9, 1.1), height)))
    return dataclasses.replace(scene, objects=tuple(objects))


def _place(entry: Mapping, side: str, tests: Mapping[str, Test]) -> Place:
    def sided(key: str) -> tuple[str, ...]:
        return split(entry.get(key, "").replace("S", side))

    meanings = [(tests[name.replace("S", side)], share) for name, share in entry["means"].items()]
    wordings = Wordings(**{form: sided(form) for form in _FORMS})
    return Place(entry["weight"], meanings, wordings, sided("definite"))


def _beyond_most(measure: str, sign: int, alone: float) -> Test:
    """Whether a box has more of `measure` than its peers' midrange, or without any than `alone`."""

    def holds(box: Extent, peers: list[Extent]) -> bool:
        values = [getattr(each, measure) for each in (box, *peers)]
        middle = (min(values) + max(values)) / 2 if peers else alone
        return sign * (values[0] - middle) > 0

    return holds


_FORMS = ("predicates", "modifiers")
_RANKS = {position.holds for position in AMONG_PEERS}
_BEYOND_MOST = {
    "to the left of most": _beyond_most("x", -1, 0.5),
    "to the right of most": _beyond_most("x", 1, 0.5),
    "higher than most": _beyond_most("y", -1, 0.5),
    "lower than most": _beyond_most("y", 1, 0.5),
    "nearer than most": _beyond_most("nearness", 1, 0.9),
    "farther than most": _beyond_most("nearness", -1, 0.9),
    "smaller than most": _beyond_most("size", -1, 0.15),
}
