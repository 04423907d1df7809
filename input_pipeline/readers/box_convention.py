"""Finds boxes that are not x, y, width, height in pixels, where their numbers show it."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.image_names import Size
from input_pipeline.records import Box, Scene

_SLACK = 1.02  # Real boxes stick out by a pixel or two.
_CORNER_SLACK = 1.1  # A corner may have been dragged past the edge.
_TELLING_SHARE = 0.2


def all_inside(boxes: Sequence[Box], size: Size) -> bool:
    """Returns whether no box passes the right or bottom edge of the image by more than 2%."""
    return all(x + w <= _SLACK * size[0] and y + h <= _SLACK * size[1] for x, y, w, h in boxes)


def wrong_convention(scenes: Sequence[Scene]) -> tuple[int, str] | None:
    """Returns the index of the first scene whose boxes show another convention, and the cause.

    Returns None if none does. It recognises fractions of the image, and corners.
    """
    owners = np.repeat(np.arange(len(scenes)), [len(scene.objects) for scene in scenes])
    if not len(owners):
        return None
    boxes = np.array([candidate.box for scene in scenes for candidate in scene.objects])
    sizes = np.array([(scene.width, scene.height) for scene in scenes])[owners]
    start, extent = boxes[:, :2], boxes[:, 2:]

    in_pixels = np.bincount(owners, (boxes.max(1) > 1) | (sizes.min(1) <= 2), len(scenes))
    if len(fractional := np.setdiff1d(owners, np.flatnonzero(in_pixels))):
        return int(fractional[0]), "'bbox' must be in pixels, but holds fractions of the image"
    no_corners = ((start > extent) | (extent > _CORNER_SLACK * sizes)).any(1)
    stick_out = (start + extent > _SLACK * sizes).any(1)
    if stick_out.mean() >= _TELLING_SHARE and no_corners.sum() <= stick_out.sum() / 4:
        cause = (
            "'bbox' must be x, y, width, height, but this file's fit their images only as corners"
        )
        return int(owners[stick_out.argmax()]), cause
    return None
