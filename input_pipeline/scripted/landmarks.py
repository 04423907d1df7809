"""Questions that place an object by another: "on the table", "next to the dog"."""

from collections.abc import Callable
from typing import NamedTuple

from input_pipeline.scripted.positions import Extent


class Relation(NamedTuple):
    """A way in which an object may lie relative to a landmark, and the phrases for it."""

    weight: float
    holds: Callable[[Extent, Extent], bool]  # Of the object and the landmark.
    predicates: str  # {} is the landmark.
    # Lexicon groups that the object and the landmark must be in. Empty text allows anything.
    subject: str = ""
    landmark: str = ""


def _gap(a: Extent, b: Extent) -> float:
    return max(a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom)


def _touches(a: Extent, b: Extent) -> bool:
    return _gap(a, b) < 0


def _rests_on(a: Extent, b: Extent) -> bool:
    return b.left < a.x < b.right and b.top < a.bottom < b.bottom + 0.02 and a.size < b.size


RELATIONS = [
    Relation(4, lambda a, b: _gap(a, b) < 0.04,
             "near the {}, next to the {}, close to the {}, by the {}, beside the {}, with the {}"),
    Relation(1, _touches, "touching the {}, overlapping the {}"),
    Relation(1.5, lambda a, b: a.x < b.x, "to the left of the {}, left of the {}"),
    Relation(1.5, lambda a, b: a.x > b.x, "to the right of the {}, right of the {}"),
    Relation(0.7, lambda a, b: a.y < b.top, "above the {}, over the {}, higher than the {}"),
    Relation(0.7, lambda a, b: a.y > b.bottom, "below the {}, under the {}, underneath the {}"),
    Relation(1.5, lambda a, b: _touches(a, b) and a.bottom < b.bottom, "behind the {}"),
    Relation(1.5, lambda a, b: _touches(a, b) and a.bottom > b.bottom, "in front of the {}"),
    Relation(14, _rests_on, "on the {}, on top of the {}, on a {}, sitting on the {}, in the {}",
             "portable", "surface"),
    Relation(14, _touches,
             "held by a {}, being held by the {}, on the {}, something the {} is holding, on a {},"
             "in the {}'s hand, being used by a {}, carried by the {}, something the {} has",
             "portable", "person"),
    Relation(10, _touches, "holding the {}, holding a {}, using the {}, carrying a {}, with a {}",
             "person", "portable"),
    Relation(10, _touches, "on the {}, sitting on the {}, on a {}, riding the {}, in the {}",
             "person", "seat"),
]  # fmt: skip
