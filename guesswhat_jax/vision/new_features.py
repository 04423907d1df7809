"""Makes the features of new photographs in the way that a run's training features were made."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from guesswhat_jax.errors import UsageError
from guesswhat_jax.vision.extractors import open_extractor
from input_pipeline.errors import InputError
from input_pipeline.features.formats.extracted import PHOTOGRAPHS_PER_SHARD
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.features.store import FeatureStore, StoreInMemory
from input_pipeline.photographs.boxes import Photograph
from input_pipeline.records import Scene

_REMEMBERED = 4096  # Photographs. An agent looks at one again for each move.


def stores_for(
    scenes: Sequence[Scene], recipes: Mapping[str, Mapping[str, Any]]
) -> dict[str, FeatureStore]:
    """Returns a store for each role in `recipes`, of scenes that each name their photograph."""
    scenes, stores = list(dict.fromkeys(scenes)), dict[str, FeatureStore]()
    for role, recipe in recipes.items():
        maker = _maker(*(recipe[key] for key in ("model", "crop_size", "size", "source")))
        found = [each[role].first(recipe.get("max_regions")) for each in maker.regions(scenes)]
        stores[role] = StoreInMemory(recipe["source"], dict(zip(scenes, found, strict=True)))
    return stores


class _Maker:
    def __init__(self, model: str, crop_size: int, size: int, source: str) -> None:
        self._extractor = open_extractor(model, crop_size, size)
        if self._extractor.source != source:
            raise UsageError(
                f"the run's features are from {source}, but {model} gives {self._extractor.source}"
            )
        self._known: dict[object, dict[str, ImageRegions]] = {}

    def regions(self, scenes: Sequence[Scene]) -> list[dict[str, ImageRegions]]:
        keys = [(scene, _version(Path(scene.photograph))) for scene in scenes]
        if new := [key for key in keys if key not in self._known]:
            if len(self._known) > _REMEMBERED:
                self._known = {key: self._known[key] for key in keys if key in self._known}
            starts = range(0, len(new), PHOTOGRAPHS_PER_SHARD)
            for start in tqdm(starts, "features", leave=False, disable=None, delay=5):
                self._known |= self._made(new[start : start + PHOTOGRAPHS_PER_SHARD])
        return [self._known[key] for key in keys]

    def _made(self, keys: Sequence[tuple[Scene, object]]) -> dict[object, dict[str, ImageRegions]]:
        photographs = [
            Photograph(scene.image, Path(scene.photograph), [each.box for each in scene.objects])
            for scene, _ in keys
        ]
        made: dict[object, dict[str, ImageRegions]] = {key: {} for key in keys}
        for place, role, regions in self._extractor.regions(photographs):
            made[keys[place]][role] = regions
        return made


_maker = functools.lru_cache(maxsize=2)(_Maker)


def _version(path: Path) -> tuple[int, int]:
    """It changes when the photograph is replaced."""
    if not path.is_file():
        raise InputError(path, "no such photograph")
    return path.stat().st_mtime_ns, path.stat().st_size
