"""What a model sees of scenes: gold boxes for guessing and answering, detections for asking."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.features.store import FeatureStore
from input_pipeline.ragged import Ragged
from input_pipeline.records import Scene, label

ANNOTATED_BOXES = "annotated boxes"


@dataclasses.dataclass(frozen=True)
class RegionSource:
    """Feature stores by role. With none, regions are the annotated boxes with one-hot labels."""

    labels: Sequence[str]
    stores: Mapping[str, FeatureStore] = dataclasses.field(default_factory=dict)

    def only(self, roles: Collection[str]) -> "RegionSource":
        """Returns a copy that has only the stores of these roles."""
        return RegionSource(self.labels, {r: s for r, s in self.stores.items() if r in roles})

    @property
    def name(self) -> str:
        """A description of where the regions of each role come from."""
        parts = [f"{role} from {store.source}" for role, store in sorted(self.stores.items())]
        return "; ".join([ANNOTATED_BOXES] * self.uses_labels + parts)

    @property
    def uses_labels(self) -> bool:
        """Whether gold labels stand in for class probabilities.

        They do unless a detector describes the boxes.
        """
        gold = self.stores.get("candidates")
        return not gold.classes if gold else "detections" not in self.stores

    @property
    def class_probabilities(self) -> str:
        """A description, for reports, of where the class probabilities come from."""
        if self.uses_labels:
            return "the annotated labels for gold boxes, and none for detections"
        return "the detector's" if self.classes else "none: the features and boxes stand alone"

    @property
    def has_confidences(self) -> bool:
        """Whether the detector's confidence in each box is stored beside its class scores."""
        return any("confidences" in store.arrays for store in self.stores.values())

    @property
    def image_store(self) -> FeatureStore | None:
        """The store that describes whole images: their own, else detections, else candidates."""
        return self.stores.get("image") or self.stores.get("detections") or self.candidate_store

    @property
    def candidate_store(self) -> FeatureStore | None:
        """The store that gold boxes take their features from: their own, or else detections."""
        return self.stores.get("candidates") or self.stores.get("detections")

    @property
    def feature_size(self) -> int:
        """The number of features of a gold box, which is 0 if no store describes them."""
        return self.candidate_store.feature_size if self.candidate_store else 0

    @property
    def classes(self) -> int:
        """The number of class probabilities of a region: the labels', or else the detector's."""
        store = self.candidate_store
        return store.classes if store and not self.uses_labels else len(self.labels)

    @property
    def sizes(self) -> dict[str, int]:
        """The widths of a model's inputs: region features, classes and whole-image features."""
        image_size = self.image_store.feature_size if self.image_store else 0
        return {
            "feature_size": self.feature_size,
            "classes": self.classes,
            "image_size": image_size,
        }


class Candidates:
    """The gold boxes of some scenes, never reordered and never cut."""

    def __init__(self, scenes: Sequence[Scene], source: RegionSource, path: Path | str) -> None:
        self.scenes, self.path = scenes, path
        self.objects = Ragged(np.array([len(scene.objects) for scene in scenes]))
        self.counts = self.objects.counts
        owners = self.objects.owners()
        pixels = np.array([c.box for scene in scenes for c in scene.objects]).reshape(-1, 4)
        pixels[:, 2:] += pixels[:, :2]
        sizes = np.array([(scene.width, scene.height) * 2 for scene in scenes]).reshape(-1, 4)
        self.boxes = (pixels / sizes[owners]).astype(np.float32)

        known = {name: index for index, name in enumerate(source.labels)}
        names = [candidate.category for scene in scenes for candidate in scene.objects]
        indices = {name: known.get(label(name), -1) for name in set(names)}
        self.labels = np.array([indices[name] for name in names], int)  # -1 if new to the run

        self._source, self.overlaps = source, np.zeros(len(owners), np.float32)
        self._regions, self._stores = np.zeros(len(owners), int), []
        for store, its_scenes in _stores_of(scenes, source):
            images, its_boxes = np.zeros(len(scenes), int), its_scenes[owners]
            images[its_scenes] = store.rows(list(compress(scenes, its_scenes)), path)
            found = store.best_overlap(images[owners[its_boxes]], self.boxes[its_boxes])
            self._regions[its_boxes], self.overlaps[its_boxes] = found
            self._stores.append((store, its_boxes & (self.overlaps > 0)))

    def gather(self, rows: np.ndarray, width: int) -> Any:
        """Returns a batch of the gold boxes of the scenes in `rows`, padded to `width` objects.

        It has boxes as corners in fractions of the image, features, class probabilities, the mask
        `present`, and confidences if they are stored. `width` must hold every object.
        """
        assert self.counts[rows].max() <= width, "cutting candidates could drop the target"
        objects, present = self.objects.padded(rows, width)
        batch = {
            "boxes": self.boxes[objects] * present[..., None],
            "present": present,
            "features": self.features(objects, present),
            "class_probabilities": self._class_probabilities(objects, present),
        }
        if self._stores and "confidences" in self._stores[0][0].arrays:
            batch["confidences"] = self._stored("confidences", objects, present)
        return batch

    def features(self, objects: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Returns the features [B, R, size] of the objects at these flat indices.

        Each has those of the stored region that overlaps it most, or zeros if it is not present or
        none overlaps.
        """
        if not self._stores:
            return np.zeros((*present.shape, 0), np.float32)
        return self._stored("features", objects, present)

    def _class_probabilities(self, objects: np.ndarray, present: np.ndarray) -> np.ndarray:
        classes = self._source.classes
        if not self._stores or self._source.uses_labels:
            return np.where(present, self.labels[objects], -1)[..., None] == np.arange(classes)
        parts = (
            store.class_probabilities(self._regions[objects], present & its[objects], classes)
            for store, its in self._stores
        )
        return functools.reduce(np.add, parts)

    def _stored(self, name: str, objects: np.ndarray, present: np.ndarray) -> np.ndarray:
        parts = (
            store.gather(name, self._regions[objects], present & its[objects])
            for store, its in self._stores
            if name in store.arrays
        )
        return functools.reduce(np.add, parts)


def _stores_of(
    scenes: Sequence[Scene], source: RegionSource
) -> list[tuple[FeatureStore, np.ndarray]]:
    """Each store with the scenes that it describes. Those without gold boxes have detections."""
    if not (gold := source.candidate_store):
        return []
    detections = source.stores.get("detections", gold)
    detected = np.array([scene.image.size is None for scene in scenes], bool)
    if detections is gold or not detected.any():
        return [(gold, np.ones(len(scenes), bool))]
    return [(gold, ~detected), (detections, detected)]


class Detections:
    """The first `limit` regions that the store of one role has for each scene."""

    def __init__(
        self, scenes: Sequence[Scene], source: RegionSource, role: str, limit: int, path: Path | str
    ) -> None:
        self._store, self._classes = source.stores[role], source.classes
        self._has_classes = not source.uses_labels
        self._images = self._store.rows(scenes, path)
        self.counts = np.minimum(self._store.regions.counts[self._images], limit)

    def gather(self, rows: np.ndarray, width: int, classes: bool = True) -> Any:
        """Returns a batch of the regions of the scenes in `rows`, padded or cut to `width`.

        A model that reads no `classes` is spared their probabilities and confidences.
        """
        store = self._store
        regions, _ = store.regions.padded(self._images[rows], width)
        present = np.arange(width) < self.counts[rows, None]
        batch = {name: store.gather(name, regions, present) for name in ("boxes", "features")}
        if classes:
            if "confidences" in store.arrays:
                batch["confidences"] = store.gather("confidences", regions, present)
            batch["class_probabilities"] = store.class_probabilities(
                regions, present & self._has_classes, self._classes
            )
        return batch | {"present": present}


class ImageVectors:
    """One vector per scene: the whole image's, or else the mean of its regions'."""

    def __init__(self, scenes: Sequence[Scene], source: RegionSource, path: Path | str) -> None:
        assert source.image_store
        self._images = source.image_store.rows(scenes, path)
        self._mean = functools.cache(source.image_store.mean_features)

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """Returns the vectors [B, size] of the scenes in `rows`."""
        return np.stack([self._mean(image) for image in self._images[rows].tolist()])
