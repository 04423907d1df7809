"""What every layout of feature files is read into."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.image_names import ImageIndex, ImageName


class ImageRegions(NamedTuple):
    """The boxes, features and class scores of one image's regions."""

    origin: str  # File and line, for error messages.
    name: ImageName
    boxes: np.ndarray  # [R, 4] corners, as fractions of the image
    features: np.ndarray  # [R, size]
    class_ids: np.ndarray  # [R, K]: the classes that are scored. K is 0 if all or none are.
    class_scores: np.ndarray  # [R, K], or [R, classes]
    confidences: np.ndarray | None = None  # [R, 1], if the file gives them apart from the scores.

    def first(self, count: int | None) -> "ImageRegions":
        """Returns a copy with only the first `count` regions."""
        cut: list[Any] = [each[:count] if isinstance(each, np.ndarray) else each for each in self]
        return ImageRegions(*cut)


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """Features from one detector. Runs compare `name`, since equal shapes prove nothing."""

    name: str
    classes: int
    read: Callable[[], Iterator[ImageRegions]]
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)
    only_successful_games: bool = False  # Whether the images of other games may be missing.
    recipe: dict[str, Any] | None = None  # How to make them for a new photograph, if we can.

    def of_images(self, names: ImageIndex) -> "FeatureSource":
        """Returns a source that reads only the images in `names`."""
        return dataclasses.replace(self, read=lambda: (i for i in self.read() if i.name in names))

    def capped(self, regions: int) -> "FeatureSource":
        """Returns a source that reads only the first `regions` of each image.

        It gets another name, since gold boxes then borrow from fewer detections.
        """
        return dataclasses.replace(
            self,
            name=f"{self.name}, first {regions} regions",
            read=lambda: (image.first(regions) for image in self.read()),
            recipe=self.recipe and self.recipe | {"max_regions": regions},
        )
