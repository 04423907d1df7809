"""Checks one image's arrays, and brings them into one convention. Faults raise RecordError."""

import contextlib
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.errors import InputError, RecordError
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.image_names import ImageName

MAX_REGIONS = 300
MAX_VALUES_PER_REGION = 16384
VISUAL_GENOME_CLASSES = 1600


@contextlib.contextmanager
def faults_of(origin: Path | str) -> Iterator[None]:
    """Turns faults in the block into an InputError that names `origin`.

    It catches RecordError, and what h5py and NumPy raise on a damaged file.
    """
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(origin, f"something is missing: {error.args[0]}") from None
    except (ValueError, TypeError, IndexError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(origin, error) from None


def require_few_regions(count: int) -> None:
    """Refuses an image with no regions, or with more than `MAX_REGIONS`."""
    if not 0 < count <= MAX_REGIONS:
        raise RecordError(f"{count} regions, where from 1 to {MAX_REGIONS} are allowed")


def per_region(stored: Any, name: str) -> np.ndarray:
    """Reads an array with a row per region as float32, and refuses values that are not finite.

    It checks the shape before reading, since a small compressed file can hold a huge array.
    """
    if len(stored.shape) != 2 or not 0 < stored.shape[1] <= MAX_VALUES_PER_REGION:
        limit = f"up to {MAX_VALUES_PER_REGION} values"
        raise RecordError(f"{name} must have a row of {limit} per region, not shape {stored.shape}")
    require_few_regions(stored.shape[0])
    values = np.asarray(stored, np.float32)
    if not np.isfinite(values).all():
        raise RecordError(f"{name} has a value that is not finite")
    return values


def corners(stored: Any, size: tuple[float, float] | None) -> np.ndarray:
    """Returns corners [R, 4] as fractions of `size`, or else of the furthest that a box reaches.

    Some layouts follow the corners with a class, a confidence or a size, which are dropped.
    """
    boxes = per_region(stored, "boxes")
    if not 4 <= boxes.shape[1] <= 6:
        raise RecordError(f"boxes have {boxes.shape[1]} columns, where 4, 5 or 6 are known")
    boxes = boxes[:, :4]
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise RecordError("boxes must be corners x1, y1, x2, y2, but one ends before it starts")
    width, height = size or np.maximum(boxes[:, 2:].max(0), 1)
    if not (math.isfinite(width * height) and min(width, height) > 0):
        raise RecordError(f"the image's size is {width} x {height}")
    if boxes.max() <= 1 and min(width, height) > 2:
        raise RecordError("boxes must be in pixels, but these look like fractions of the image")
    if (boxes / [width, height, width, height]).max() > 2:
        raise RecordError(f"boxes reach {boxes.max():g}, far outside {width:g} x {height:g}")
    return boxes / np.array([width, height] * 2, np.float32)


def without_background(stored: Any, first: bool) -> np.ndarray:
    """Returns the scores of Visual Genome's 1,600 classes.

    A 1,601st is the background, which the layout places `first` or else last.
    """
    scores = per_region(stored, "class probabilities")
    if scores.shape[1] == VISUAL_GENOME_CLASSES + 1:
        return scores[:, 1:] if first else scores[:, :-1]
    if scores.shape[1] != VISUAL_GENOME_CLASSES:
        raise RecordError(f"{scores.shape[1]} classes, where 1,600 or 1,601 are known")
    return scores


def image_regions(
    origin: str,
    name: ImageName,
    boxes: np.ndarray,
    features: Any,
    classes: np.ndarray | None = None,
) -> ImageRegions:
    """Returns an image's regions, and refuses bad features or arrays of unequal length."""
    features, none = per_region(features, "features"), np.zeros((len(boxes), 0), int)
    scores = none if classes is None else classes
    if not len(boxes) == len(features) == len(scores):
        raise RecordError(f"{len(boxes)} boxes, but other numbers of features or classes")
    return ImageRegions(origin, name, boxes, features, none, scores)
