"""What a model sees of scenes: gold boxes for guessing and answering, detections for asking."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.feature_store import FeatureStore
from input_pipeline.ragged import Ragged
from input_pipeline.records import Scene, label

ANNOTATED_BOXES = "annotated boxes"


@dataclasses.dataclass(frozen=True)
class RegionSource:
    """Feature stores by role. With none, regions are the annotated boxes with one-hot labels."""

    labels: Sequence[str]
    stores: Mapping[str, FeatureStore] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        parts = [f"{role} from {store.source}" for role, store in sorted(self.stores.items())]
        return "; ".join(parts) or ANNOTATED_BOXES

    @property
    def candidate_store(self) -> FeatureStore | None:
        return self.stores.get("candidates") or self.stores.get("detections")

    @property
    def feature_size(self) -> int:
        return self.candidate_store.feature_size if self.candidate_store else 0

    @property
    def classes(self) -> int:
        return self.candidate_store.classes if self.candidate_store else len(self.labels)


class Candidates:
    """The gold boxes of some scenes, never reordered and never cut."""

    def __init__(self, scenes: Sequence[Scene], source: RegionSource, path: Path | str) -> None:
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

        self._classes, self._store = source.classes, source.candidate_store
        if self._store:
            images = self._store.rows(scenes, path)[owners]
            self._regions, self.overlaps = self._store.best_overlap(images, self.boxes)

    def gather(self, rows: np.ndarray, width: int) -> dict[str, np.ndarray]:
        assert self.counts[rows].max() <= width, "cutting candidates could drop the target"
        objects, present = self.objects.padded(rows, width)
        batch = {"boxes": self.boxes[objects] * present[..., None], "present": present}
        if self._store:
            matched = present & (self.overlaps[objects] > 0)
            return batch | self._store.gather(self._regions[objects], matched)
        labels = np.where(present, self.labels[objects], -1)
        return batch | {
            "features": np.zeros((*present.shape, 0), np.float32),
            "class_probabilities": labels[..., None] == np.arange(self._classes),
        }


class Detections:
    """The first `limit` regions that the detector found in each scene."""

    def __init__(
        self, scenes: Sequence[Scene], store: FeatureStore, limit: int, path: Path | str
    ) -> None:
        self._store, self._images = store, store.rows(scenes, path)
        self.counts = np.minimum(store.regions.counts[self._images], limit)

    def gather(self, rows: np.ndarray, width: int) -> dict[str, np.ndarray]:
        regions, _ = self._store.regions.padded(self._images[rows], width)
        present = np.arange(width) < self.counts[rows, None]
        boxes = self._store.arrays["boxes"][regions] * present[..., None]
        return {"boxes": boxes, "present": present} | self._store.gather(regions, present)
