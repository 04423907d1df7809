"""The networks that turn photographs into regions with features."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.pretrained import hub
from guesswhat_jax.pretrained.resnet import load_resnet
from guesswhat_jax.vision.detector import open_detector
from guesswhat_jax.vision.network import Network
from input_pipeline.features.formats.extracted import ROLES
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.photographs.boxes import Photograph
from input_pipeline.photographs.pixels import central_square, region
from input_pipeline.records import Box

_CROPS_PER_DEVICE = 16
_DETECTED_REGIONS = 36  # As many as the published Faster R-CNN features have.


class Extractor(Protocol):
    """Gives photographs their regions, by role."""

    source: str  # Its weights and settings in words. Runs compare it.
    classes: int
    repeatable: tuple[str, ...]  # The roles that need nothing but a photograph and its objects.

    def counts(self, photograph: Photograph) -> dict[str, int]:
        """Returns how many regions of each role a photograph will get."""

    def regions(self, photographs: Sequence[Photograph]) -> Iterator[tuple[int, str, ImageRegions]]:
        """Yields a photograph's place in the list, a role, and its regions of that role."""


def open_extractor(model: str, crop_size: int, size: int) -> Extractor:
    """Opens a ResNet, which takes `crop_size`, or a DETR, which takes `size`."""
    is_detector = hub.read_config(model).get("model_type") == "detr"
    return _Detections(model, size) if is_detector else _Crops(model, crop_size)


class _Crops:
    """A ResNet's features of the whole photograph, and of each of its boxes."""

    classes = 0
    repeatable: tuple[str, ...] = ("image", "candidates")

    def __init__(self, model: str, crop_size: int) -> None:
        if not 32 <= crop_size <= 1024:
            raise UsageError("--crop_size must be from 32 to 1024")
        self._network, self._size = (
            Network(model, *load_resnet(model), _CROPS_PER_DEVICE),
            crop_size,
        )
        self.source = f"ResNet {self._network.checksum} at {crop_size} px"

    def counts(self, photograph: Photograph) -> dict[str, int]:
        counts = 1, len(photograph.candidates), len(photograph.detections)
        return dict(zip(ROLES, counts, strict=True))

    def regions(self, photographs: Sequence[Photograph]) -> Iterator[tuple[int, str, ImageRegions]]:
        listed, crops = [], list[tuple[np.ndarray]]()
        for place, photograph in enumerate(photographs):
            image = photograph.open()
            sides = photograph.name.size or image.size
            whole: list[Box] = [(0.0, 0.0, sides[0], sides[1])]
            by_role = whole, photograph.candidates, photograph.detections
            for role, boxes in zip(ROLES, by_role, strict=True):
                if boxes:
                    corners = np.array([(x, y, x + w, y + h) for x, y, w, h in boxes]) / (sides * 2)
                    listed.append(
                        (place, role, corners, slice(len(crops), len(crops) + len(boxes)))
                    )
                    crops += [(central_square(region(image, box), self._size),) for box in corners]
        size = self._network.batch_size
        batches = [self._network(crops[n : n + size]) for n in range(0, len(crops), size)]
        features = np.concatenate(batches)
        for place, role, corners, rows in listed:
            yield place, role, _regions(photographs[place], corners, features[rows], corners[:, :0])


class _Detections:
    """A detector's surest boxes, with its class probabilities and its decoder's states."""

    repeatable: tuple[str, ...] = ("detections",)

    def __init__(self, model: str, size: int) -> None:
        self._detector = detector = open_detector(model, size)
        self.source, self.classes = detector.source, len(detector.labels)

    def counts(self, photograph: Photograph) -> dict[str, int]:
        if photograph.detections:
            raise UsageError("a detector finds its own boxes: give detection results to a ResNet")
        return {"detections": min(_DETECTED_REGIONS, self._detector.queries)}

    def regions(self, photographs: Sequence[Photograph]) -> Iterator[tuple[int, str, ImageRegions]]:
        scaled = (self._detector.scaled(photograph.open()) for photograph in photographs)
        for place, found in sorted(self._detector.detect(enumerate(scaled)), key=lambda x: x[0]):
            regions = _regions(photographs[place], found.boxes, found.features, found.probabilities)
            yield place, "detections", regions.first(_DETECTED_REGIONS)


def _regions(
    photograph: Photograph, boxes: np.ndarray, features: np.ndarray, scores: np.ndarray
) -> ImageRegions:
    origin, no_ids = str(photograph.path), np.zeros((len(boxes), 0), int)
    features, scores = (each.astype(np.float16) for each in (features, scores))  # As stores have.
    return ImageRegions(origin, photograph.name, boxes.astype(np.float32), features, no_ids, scores)
