"""Names an object's colour from the pixels of its box, or leaves it unnamed when in doubt."""

import dataclasses

import numpy as np
from PIL import Image

from input_pipeline.photographs.pixels import region
from input_pipeline.records import Scene

_HUES = ((15, "red"), (40, "orange"), (68, "yellow"), (170, "green"), (255, "blue"),
         (295, "purple"), (340, "pink"), (361, "red"))  # Each up to this many degrees.  # fmt: skip
_MARGIN = 0.2  # The rim of a box is mostly background.
_MAJORITY = 0.5


def with_colours(scene: Scene, image: Image.Image) -> Scene:
    """Returns the scene with each object's colour named from the middle of its box.

    An annotated colour stays.
    """
    objects = []
    for candidate in scene.objects:
        x, y, width, height = np.divide(candidate.box, (scene.width, scene.height) * 2)
        core = np.array([x, y, x, y]) + np.array([width, height] * 2) * np.repeat(
            [_MARGIN, 1 - _MARGIN], 2
        )
        visible = (core[:2] < 1).all() and (core[2:] > 0).all()
        colour = candidate.colour or (main_colour(region(image, core.tolist())) if visible else "")
        objects.append(candidate._replace(colour=colour))
    return dataclasses.replace(scene, objects=tuple(objects))


def main_colour(image: Image.Image) -> str:
    """Returns the colour name that over half of the pixels have, or else empty text."""
    sampled = image.resize((16, 16), Image.Resampling.NEAREST).convert("HSV")
    hue, saturation, value = np.asarray(sampled).reshape(-1, 3).T / 255
    limits, names = zip(*_HUES, strict=True)
    by_hue = np.array(names)[np.searchsorted(limits, 360 * hue, side="right")]
    pale = saturation < 0.22
    rules = {
        "black": value < 0.2,
        "white": pale & (value > 0.72),
        "grey": pale,
        "brown": (by_hue == "orange") & ((value < 0.7) | (saturation < 0.55)),
        "pink": (by_hue == "red") & (saturation < 0.45) & (value > 0.7),
    }
    found, counts = np.unique(
        np.select(list(rules.values()), list(rules), by_hue), return_counts=True
    )
    return str(found[counts.argmax()]) if counts.max() > _MAJORITY * counts.sum() else ""
