"""What every layout of feature files is read into, and how its images are named."""

import dataclasses
import re
from collections.abc import Callable, Container, Iterator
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
    confidences: np.ndarray | None = None  # [R, 1], if the file gives them apart from the scores.

    def first(self, count: int) -> "ImageRegions":
        return self._make(each[:count] if isinstance(each, np.ndarray) else each for each in self)


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """Features from one detector. Runs compare `name`, since equal shapes prove nothing."""

    name: str
    classes: int
    read: Callable[[], Iterator[ImageRegions]]
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)
    only_successful_games: bool = False  # Whether the images of other games may be missing.

    def of_images(self, keys: Container[str]) -> "FeatureSource":
        return dataclasses.replace(self, read=lambda: (i for i in self.read() if i.key in keys))

    def capped(self, regions: int) -> "FeatureSource":
        """It gets another name, since gold boxes then borrow from fewer detections."""
        return dataclasses.replace(
            self,
            name=f"{self.name}, first {regions} regions",
            read=lambda: (image.first(regions) for image in self.read()),
        )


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
