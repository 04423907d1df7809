"""Questions about where an object is and how large, in the image and among its own category."""

import math
from collections.abc import Callable
from typing import NamedTuple

from input_pipeline.records import Scene, label
from input_pipeline.scripted.question import Wordings


class Extent(NamedTuple):
    """A box in fractions of the image, with its centre at `x`, `y`.

    `size` is the square root of its area.
    """

    left: float
    top: float
    right: float
    bottom: float
    x: float
    y: float
    size: float

    @property
    def nearness(self) -> float:
        """A score of closeness to the camera, as near things are large and low in the picture."""
        return self.bottom + self.size


class Position(NamedTuple):
    """A place or size that an object may have: its test, its wordings and how often it is asked."""

    weight: float
    holds: Callable[[Extent, list[Extent]], bool]  # Given the other objects of its category.
    wordings: Wordings


def extents(scene: Scene) -> list[Extent]:
    """Returns the box of each of a scene's objects, in fractions of the image."""
    found = []
    for candidate in scene.objects:
        x, y, width, height = candidate.box
        x, width = x / scene.width, width / scene.width
        y, height = y / scene.height, height / scene.height
        centre = x + width / 2, y + height / 2
        found.append(Extent(x, y, x + width, y + height, *centre, math.sqrt(width * height)))
    return found


def peers(scene: Scene, boxes: list[Extent]) -> list[list[Extent]]:
    """Returns, for each object, the boxes of the other objects of its category."""
    labels = [label(candidate.category) for candidate in scene.objects]
    return [
        [box for other, box in enumerate(boxes) if other != index and labels[other] == own]
        for index, own in enumerate(labels)
    ]


def _in_image(weight: float, holds: Callable[[Extent], bool], predicates: str) -> Position:
    return Position(weight, lambda box, _: holds(box), Wordings.parse(predicates=predicates))


def _ranked(weight: float, measure: str, sign: int, ranks: range, **forms: str) -> Position:
    """Rank 0 has the least of `measure`, or the most if `sign` is -1."""

    def holds(box: Extent, others: list[Extent]) -> bool:
        own = sign * getattr(box, measure)
        return sum(sign * getattr(other, measure) < own for other in others) in ranks

    return Position(weight, holds, Wordings.parse(**forms))


def _in_the_middle(box: Extent, others: list[Extent]) -> bool:
    before = sum(other.x < box.x for other in others)
    return 0 < before < len(others) and abs(2 * before - len(others)) <= 1 + len(others) // 4


def _sideways_in_image(side: str, sign: int) -> list[Position]:
    def inset(box: Extent) -> float:
        return box.x if sign > 0 else 1 - box.x

    half = (
        "on the S, on the S side, in the S, S, S side, on S, in the S half, to the S, in S,"
        "on the S side of the picture, on the S half, on the S side of the image, at the S,"
        "on the S of the photo, towards the S, on S side, in the S half of the pic, on our S,"
        "on the S hand side, in the S part of the image, S of center, on your S, S half"
    )
    edge = "near the S edge, at the S edge of the picture, way over on the S, in the S corner"
    top = "in the top S, in the upper S, top S, in the top S corner, on the upper S side, at S top"
    bottom = "in the bottom S, in the lower S, bottom S, in the bottom S corner, at S bottom"
    rows: list[tuple[float, Callable[[Extent], bool], str]] = [
        (16 if sign > 0 else 11, lambda box: inset(box) < 0.5, half),
        (1, lambda box: inset(box) < 0.2, edge),
        (1, lambda box: inset(box) < 0.5 and box.y < 0.5, top),
        (1, lambda box: inset(box) < 0.5 and box.y >= 0.5, bottom),
    ]
    return [_in_image(weight, holds, text.replace("S", side)) for weight, holds, text in rows]


def _sideways_among_peers(side: str, sign: int) -> list[Position]:
    def counted(*words: str) -> str:
        endings = ("from the S", "from S", "one from the S", "on the S", "from the S side")
        return ",".join(f"{word} {ending}" for ending in endings for word in words)

    rows = [
        (7, range(1), "on the far S, furthest to the S, farthest S, all the way to the S,"
         "closest to the S edge, on the extreme S, most to the S, on the S end,"
         + counted("first", "the first", "1st"),
         "Smost, S, S most, far S, S-most, furthest S, very S, extreme S"),
        (4, range(1, 2), counted("second", "the second", "2nd", "the 2nd"), ""),
        (2.5, range(2, 3), counted("third", "the third", "3rd", "the 3rd"), ""),
        (1, range(3, 4), counted("fourth", "the fourth", "4th", "the 4th"), ""),
        (0.5, range(4, 5), counted("fifth", "the fifth", "5th"), ""),
        (1, range(2), "one of the two on the S, one of the 2 on the S, in the first two from S",
         ""),
        (1, range(3), "one of the three on the S, one of the 3 on the S, in the first 3 from S",
         ""),
    ]  # fmt: skip
    return [
        _ranked(
            weight,
            "x",
            sign,
            ranks,
            predicates=predicates.replace("S", side),
            modifiers=modifiers.replace("S", side),
        )
        for weight, ranks, predicates, modifiers in rows
    ]


def _is_cut_off(box: Extent) -> bool:
    return min(box.left, box.top, 1 - box.right, 1 - box.bottom) < 0.01


IN_IMAGE = [
    *_sideways_in_image("left", 1),
    *_sideways_in_image("right", -1),
    _in_image(5, lambda box: 0.35 < box.x < 0.65,
              "in the middle, in the center, middle, in the middle of the picture, in middle,"
              "near the center, in the centre, center, at the center of the image, centered"),
    _in_image(4, lambda box: box.y < 0.5,
              "at the top, in the top half, on top, in the upper half, on the top, top, high up,"
              "near the top of the picture, in the upper part of the image, in the top row"),
    _in_image(4, lambda box: box.y >= 0.5,
              "at the bottom, in the bottom half, on the bottom, in the lower half, bottom, low,"
              "near the bottom of the picture, in the lower part of the image, in the bottom row"),
    _in_image(6, lambda box: box.nearness > 1.05,
              "in the foreground, in the front, in front, close to the camera, close to us, front,"
              "in the front row, up front, in the forefront, near us, foreground, close, in focus"),
    _in_image(5, lambda box: box.nearness <= 1.05,
              "in the background, in the back, far away, in the distance, background, at the back,"
              "behind, in the back row, back, in the rear, far from the camera"),
    _in_image(1.5, lambda box: box.size > 0.3, "big, large, a big object, the main subject, huge"),
    _in_image(1.5, lambda box: box.size < 0.15, "small, tiny, a small object, little, hard to see"),
    _in_image(1, _is_cut_off,
              "cut off, partially visible, touching the edge of the picture, only partly shown,"
              "cut off by the edge, half visible, at the edge of the photo"),
    _in_image(1, lambda box: not _is_cut_off(box),
              "fully visible, completely in the picture, whole, fully in the frame, seen in full"),
]  # fmt: skip

AMONG_PEERS = [
    *_sideways_among_peers("left", 1),
    *_sideways_among_peers("right", -1),
    Position(3, _in_the_middle, Wordings.parse(
        modifiers="middle, center, central", predicates="between the others, in between")),
    _ranked(2, "x", 1, range(1), modifiers="first, 1st"),
    _ranked(1.5, "x", 1, range(1, 2), modifiers="second, 2nd"),
    _ranked(0.7, "x", 1, range(2, 3), modifiers="third, 3rd"),
    _ranked(0.7, "x", -1, range(1), modifiers="last"),
    _ranked(3, "y", 1, range(1), modifiers="top, highest, topmost, upper, top most, higher",
            predicates="above the others, on the very top, closest to the top"),
    _ranked(2.5, "y", -1, range(1), modifiers="bottom, lowest, lower, bottom most",
            predicates="below the others, at the very bottom, closest to the bottom"),
    _ranked(0.7, "y", 1, range(1, 2), predicates="second from the top, 2nd from top"),
    _ranked(0.7, "y", -1, range(1, 2), predicates="second from the bottom, 2nd from bottom"),
    _ranked(6, "nearness", -1, range(1), modifiers="closest, front, nearest, closer, foremost",
            predicates="closest to the camera, closest to us, nearest to us, closer to us,"
                       "in front of the others, nearest the viewer, in the very front"),
    _ranked(2, "nearness", 1, range(1), modifiers="farthest, back, furthest, rear, farther",
            predicates="farthest from the camera, furthest away, behind the others, farthest back"),
    _ranked(0.7, "nearness", -1, range(1, 2), modifiers="second closest, 2nd closest, next closest",
            predicates="second from the front, behind the first one"),
    _ranked(3, "size", -1, range(1),
            modifiers="biggest, largest, big, bigger, main, larger, large, most visible"),
    _ranked(2, "size", 1, range(1), modifiers="smallest, small, smaller, little, tiniest"),
    _ranked(0.7, "top", 1, range(1), modifiers="tallest, taller, tall"),
]  # fmt: skip
