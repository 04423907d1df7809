"""Finds boxes that are not x, y, width, height in pixels, where their numbers show it."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.records import Scene

_SLACK = 1.02  # Real boxes stick out by a pixel or two.
_TELLING_SHARE = 0.2


def wrong_convention(scenes: Sequence[Scene]) -> tuple[int, str] | None:
    """The first scene that shows it, and the cause."""
    owners = np.repeat(np.arange(len(scenes)), [len(scene.objects) for scene in scenes])
    if not len(owners):
        return None
    boxes = np.array([candidate.box for scene in scenes for candidate in scene.objects])
    sizes = np.array([(scene.width, scene.height) for scene in scenes])[owners]
    start, extent = boxes[:, :2], boxes[:, 2:]

    in_pixels = np.bincount(owners, (boxes.max(1) > 1) | (sizes.min(1) <= 2), len(scenes))
    if len(fractional := np.setdiff1d(owners, np.flatnonzero(in_pixels))):
        return int(fractional[0]), "'bbox' must be in pixels, but holds fractions of the image"
    fit_as_corners = ((start <= extent) & (extent <= _SLACK * sizes)).all()
    stick_out = (start + extent > _SLACK * sizes).any(1)
    if fit_as_corners and stick_out.mean() >= _TELLING_SHARE:
        cause = (
            "'bbox' must be x, y, width, height, but this file's fit their images only as corners"
        )
        return int(owners[stick_out.argmax()]), cause
    return None
