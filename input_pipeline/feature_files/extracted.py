"""The folder that `extract` writes: a description, and shards that are each whole or absent."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline import files
from input_pipeline.errors import InputError
from input_pipeline.feature_files.source import FeatureSource, ImageRegions

FORMAT_VERSION = 1
DESCRIPTION = "extraction.json"
ROLES = ("image", "candidates", "detections")


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.npz"


def write_shard(
    path: Path, rows: Sequence[tuple[str, str]], boxes: np.ndarray, features: np.ndarray
) -> None:
    """Each of `rows` is the image key and the role of one box."""
    keys, roles = np.array(rows).T
    with files.replacing(path) as partial:
        np.savez(partial, keys=keys, roles=roles, boxes=boxes, features=features.astype(np.float16))


def describe(folder: Path) -> dict[str, Any]:
    if not (folder / DESCRIPTION).is_file():
        raise InputError(folder, "not a folder that `guesswhat extract` wrote")
    description = files.read_json(folder / DESCRIPTION)
    if (version := description.get("format_version")) != FORMAT_VERSION:
        raise InputError(folder, f"format version {version} needs a newer guesswhat-jax")
    if not all(shard_path(folder, number).exists() for number in range(description["shards"])):
        raise InputError(folder, "the extraction is unfinished: run `guesswhat extract` again")
    return description


def open_extracted(folders: Sequence[Path], name: str | None) -> dict[str, FeatureSource]:
    """Sources by role."""
    described = {folder: describe(folder) for folder in folders}
    source = described[folders[0]]["source"]
    for folder, description in described.items():
        if description["source"] != source:
            raise InputError(
                folder, f"from {description['source']}, but {folders[0]} is from {source}"
            )
    return {
        role: FeatureSource(name or source, 0, functools.partial(_read, described, role))
        for role in ROLES
        if any(description["boxes"][role] for description in described.values())
    }


def _read(described: Mapping[Path, dict[str, Any]], role: str) -> Iterator[ImageRegions]:
    for folder, description in described.items():
        for path in (shard_path(folder, number) for number in range(description["shards"])):
            with np.load(path) as file:
                shard = dict(file)
            for key in dict.fromkeys(shard["keys"][shard["roles"] == role].tolist()):
                rows = (shard["keys"] == key) & (shard["roles"] == role)
                no_classes = np.zeros((rows.sum(), 0), int)
                yield ImageRegions(
                    str(path),
                    key,
                    shard["boxes"][rows],
                    shard["features"][rows],
                    no_classes,
                    no_classes,
                )
