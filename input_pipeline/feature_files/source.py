"""What every layout of feature files is read into, and how its images are named."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from input_pipeline.records import Scene


class ImageRegions(NamedTuple):
    origin: str  # File and line, for error messages.
    key: str
    boxes: np.ndarray  # [R, 4] corners, as fractions of the image
    features: np.ndarray  # [R, size]
    class_ids: np.ndarray  # [R, K]: the classes that are scored. K is 0 if all or none are.
    class_scores: np.ndarray  # [R, K], or [R, classes]
    size: tuple[float, float] | None = None  # The image's, if the file gives it.


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """Features from one detector. Runs compare `name`, since equal shapes prove nothing."""

    name: str
    classes: int
    read: Callable[[], Iterator[ImageRegions]]
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)


def image_key(name: str) -> str:
    """One key for 42, "42" and "COCO_val2014_000000000042.jpg"."""
    stem = re.sub(r"(?i)\.(jpe?g|png)$", "", PurePosixPath(name).name)
    numbered = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d{1,12})", stem)
    return f"id:{int(numbered[1])}" if numbered else f"file:{stem}"


def zero_shot_key(image_id: str) -> str:
    return f"zero-shot:{image_id}"


def scene_keys(scene: Scene) -> list[str]:
    """Where a scene's features may be filed, in order of preference."""
    if scene.open_images_id:  # Its small image id would find some COCO image.
        return [f"file:{scene.open_images_id}", zero_shot_key(scene.image_id)]
    return [image_key(name) for name in (scene.file_name, scene.image_id) if name]
