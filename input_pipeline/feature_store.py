"""Region features on disk: once per image, in half precision, read through memory maps."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from input_pipeline import buffers, files
from input_pipeline.errors import InputError, some_of
from input_pipeline.feature_files.source import FeatureSource, scene_keys
from input_pipeline.ragged import Ragged
from input_pipeline.records import Candidate, Scene

_DTYPES = {
    "boxes": "<f4",
    "features": "<f2",
    "class_ids": "<i2",
    "class_scores": "<f2",
    "confidences": "<f2",  # Only some sources have them.
}


def write_store(folder: Path, source: FeatureSource) -> dict[str, Any]:
    """Streams `source` into a new folder, and returns its entry for the manifest."""
    folder.mkdir(parents=True)
    counts: dict[str, int] = {}
    sizes: dict[str, object] = {}
    widths: dict[str, int] = {}
    repeated, content = 0, hashlib.sha256()
    with contextlib.ExitStack() as stack:
        output = functools.cache(lambda name: stack.enter_context((folder / name).open("wb")))
        for image in tqdm(source.read(), desc=folder.name, unit=" images", disable=None):
            if image.key in counts:
                if image.size != sizes[image.key]:
                    cause = f"an earlier row has {image.key} with another size: it is another image"
                    raise InputError(image.origin, cause)
                repeated += 1
                continue
            if np.abs(image.features).max() > np.finfo(np.float16).max:
                raise InputError(image.origin, "a feature is too large for half precision")
            counts[image.key], sizes[image.key] = len(image.boxes), image.size
            arrays = {name: each for name in _DTYPES if (each := getattr(image, name)) is not None}
            if widths and arrays.keys() != widths.keys():
                raise InputError(image.origin, "only some of the images have confidences")
            for name, values in arrays.items():
                if widths.setdefault(name, values.shape[1]) != values.shape[1]:
                    cause = f"'{name}' has {values.shape[1]} values per region, not {widths[name]}"
                    raise InputError(image.origin, f"{cause} as in earlier rows")
                raw = values.astype(_DTYPES[name]).tobytes()
                output(name).write(raw)
                content.update(raw)
    if not counts:
        raise InputError(next(iter(source.checksums), source.name), "it has none of these images")
    files.write_json(folder / "index.json", {"widths": widths, "regions": counts})
    return {
        "source": source.name,
        "feature_size": widths["features"],
        "classes": source.classes,
        "images": len(counts),
        "repeated_rows": repeated,
        "checksum": files.digest([list(counts.items()), content.hexdigest()]),
        "files": source.checksums,
        "only_successful_games": source.only_successful_games,
    }


class FeatureStore:
    def __init__(self, folder: Path, entry: dict[str, Any]) -> None:
        self.source: str = entry["source"]
        self.feature_size: int = entry["feature_size"]
        self.classes: int = entry["classes"]
        self.only_successful_games: bool = entry.get("only_successful_games", False)
        index = files.read_json(folder / "index.json")
        self._rows = {key: row for row, key in enumerate(index["regions"])}
        self.regions = Ragged(np.array(list(index["regions"].values())))
        self.arrays = {
            name: _map(folder / name, dtype, (self.regions.total, index["widths"][name]))
            for name, dtype in _DTYPES.items()
            if name in index["widths"]
        }

    def rows(self, scenes: Sequence[Scene], path: Path | str) -> np.ndarray:
        """Each scene's image in the store. `path` is where the scenes came from."""
        rows = np.array([self._row(scene) for scene in scenes], int)
        missing = {
            scenes[i].file_name or scenes[i].image_id: None
            for i in np.flatnonzero(rows < 0).tolist()
        }
        if missing:
            parts = sorted({name.split("_")[1] for name in missing if name.startswith("COCO_")})
            hint = f". Is the feature file for {' and '.join(parts)} missing?" if parts else ""
            if self.only_successful_games:
                hint = ". Such files often cover only the successful games, and no others"
            raise InputError(
                path, f"{len(missing)} images have no features: {some_of(missing)}{hint}"
            )
        return rows

    def has(self, scene: Scene) -> bool:
        return self._row(scene) >= 0

    def checksum(self) -> str:
        """As `write_store` took it. It reads every byte."""
        content, counts = hashlib.sha256(), self.regions.counts.tolist()
        for start, count in zip(self.regions.starts, counts, strict=True):
            for values in self.arrays.values():
                content.update(values[start : start + count].tobytes())
        return files.digest([list(zip(self._rows, counts, strict=True)), content.hexdigest()])

    def gather(self, name: str, regions: np.ndarray, present: np.ndarray) -> np.ndarray:
        """One of `arrays` at [B, R] regions, and zero where not present. It copies only once."""
        stored = self.arrays[name]
        gathered = buffers.empty((*regions.shape, stored.shape[1]), stored.dtype)
        stored.take(regions, axis=0, out=gathered, mode="clip")  # Other modes go through a buffer.
        gathered[~present] = 0
        return gathered

    def class_probabilities(
        self, regions: np.ndarray, present: np.ndarray, classes: int
    ) -> np.ndarray:
        ids, scores = self.arrays["class_ids"], self.arrays["class_scores"]
        if not ids.size and scores.shape[1] == classes:
            return self.gather("class_scores", regions, present)
        probabilities = buffers.empty((*regions.shape, classes), scores.dtype)
        probabilities.view(np.uint8).fill(0)
        if ids.size:
            example, slot = np.nonzero(present)
            found = regions[present]
            probabilities[example[:, None], slot[:, None], ids[found]] = scores[found]
        return probabilities

    def mean_features(self, image: int) -> np.ndarray:
        start, count = self.regions.starts[image], self.regions.counts[image]
        total = self.arrays["features"][start : start + count].sum(0, dtype=np.float32)
        return total / np.float32(count)

    def best_overlap(self, images: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For N boxes, each on its own image: the region that overlaps it most, and by how much."""
        regions, overlaps = np.zeros(len(boxes), int), np.zeros(len(boxes), np.float32)
        for start in range(0, len(boxes), 8192):
            chunk = slice(start, start + 8192)
            options, present = self.regions.padded(images[chunk], self.regions.counts.max())
            iou = present * intersection_over_union(
                boxes[chunk, None], self.arrays["boxes"][options]
            )
            regions[chunk] = options[np.arange(len(options)), iou.argmax(1)]
            overlaps[chunk] = iou.max(1)
        return regions, overlaps

    def with_detected_objects(
        self, scenes: Sequence[Scene], limit: int, path: Path | str
    ) -> list[Scene]:
        """For images that have no gold boxes. Sizes become 1 by 1, as the boxes are fractions."""
        found = []
        for scene, row in zip(scenes, self.rows(scenes, path), strict=True):
            start, count = self.regions.starts[row], min(self.regions.counts[row], limit)
            corners = self.arrays["boxes"][start : start + count].tolist()
            objects = tuple(
                Candidate(f"detection {n}", "", 0, (left, top, right - left, bottom - top))
                for n, (left, top, right, bottom) in enumerate(corners)
            )
            found.append(dataclasses.replace(scene, width=1.0, height=1.0, objects=objects))
        return found

    def _row(self, scene: Scene) -> int:
        return next((self._rows[key] for key in scene_keys(scene) if key in self._rows), -1)


def intersection_over_union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.maximum(high[..., 0] - low[..., 0], 0) * np.maximum(high[..., 1] - low[..., 1], 0)

    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return shared / np.maximum(union, 1e-12)


def _map(path: Path, dtype: str, shape: tuple[int, int]) -> np.ndarray:
    expected = shape[0] * shape[1] * np.dtype(dtype).itemsize
    if not expected:  # Some tools leave empty files out when they copy a folder.
        return np.zeros(shape, dtype)
    if not path.is_file() or path.stat().st_size != expected:
        raise InputError(path, f"expected {expected} bytes: copy or prepare the dataset again")
    return np.asarray(np.memmap(path, dtype, "r", shape=shape))
