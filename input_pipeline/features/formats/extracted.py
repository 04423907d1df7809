"""The folder that `extract` writes: a description, and shards that are each whole or absent."""

import functools
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.features.formats.checks import faults_of
from input_pipeline.features.formats.source import FeatureSource, ImageRegions
from input_pipeline.features.store_index import stored_name
from input_pipeline.image_names import ImageName
from input_pipeline.storage import files

FORMAT_VERSION = 2
DESCRIPTION = "extraction.json"
ROLES = ("image", "candidates", "detections")
PHOTOGRAPHS_PER_SHARD = 32


def shard_path(folder: Path, number: int) -> Path:
    """Returns the path of an extraction's shard with this number."""
    return folder / f"{number:06}.npz"


def write_shard(path: Path, found: Sequence[tuple[str, ImageRegions]], photographs: str) -> None:
    """Writes regions with their roles, whole or not at all. `photographs` is their checksum."""
    rows = [(json.dumps(each.name), role) for role, each in found for _ in each.boxes]
    arrays: dict[str, Any] = dict(zip(("keys", "roles"), np.array(rows).T, strict=True))
    for name in ("boxes", "features", "class_scores"):
        arrays[name] = np.concatenate([getattr(each, name) for _, each in found])
    with files.replacing(path) as partial:
        np.savez(partial, photographs=photographs, **arrays)


def made_from(path: Path) -> str | None:
    """Returns the checksum of a shard's photographs, or None if it has none or cannot be read."""
    try:
        with np.load(path) as shard:
            return str(shard["photographs"])
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile):
        return None


def is_extraction(folder: Path) -> bool:
    """Returns whether a folder holds the description of an extraction, finished or not."""
    described = (folder / DESCRIPTION).is_file() and files.read_json(folder / DESCRIPTION)
    return isinstance(described, dict) and described.keys() >= {"format_version", "shards"}


def describe(folder: Path) -> dict[str, Any]:
    """Returns an extraction's description, and refuses one that is unfinished or too new."""
    if not is_extraction(folder):
        raise InputError(folder, "not a folder that `guesswhat extract` wrote")
    description = files.read_json(folder / DESCRIPTION)
    if (version := description["format_version"]) not in (1, FORMAT_VERSION):
        raise InputError(folder, f"format version {version} needs a newer guesswhat-jax")
    if not all(shard_path(folder, number).exists() for number in range(description["shards"])):
        raise InputError(folder, "the extraction is unfinished: run `guesswhat extract` again")
    return description


def open_extracted(folders: Sequence[Path], name: str | None) -> dict[str, FeatureSource]:
    """Returns the features of some extractions by role, and refuses a mix of different sources."""
    described = {folder: describe(folder) for folder in folders}
    source = (first := described[folders[0]])["source"]
    for folder, description in described.items():
        if description["source"] != source:
            raise InputError(
                folder, f"from {description['source']}, but {folders[0]} is from {source}"
            )
    classes, recipes = first.get("classes", 0), first.get("recipes", {})
    return {
        role: FeatureSource(
            name or source,
            classes,
            functools.partial(_read, described, role),
            recipe=recipes.get(role),
        )
        for role in ROLES
        if any(description["boxes"].get(role) for description in described.values())
    }


def _read(described: Mapping[Path, dict[str, Any]], role: str) -> Iterator[ImageRegions]:
    for folder, description in described.items():
        for path in (shard_path(folder, number) for number in range(description["shards"])):
            with faults_of(path), np.load(path) as file:
                shard = dict(file)
            for key in dict.fromkeys(shard["keys"][shard["roles"] == role].tolist()):
                rows = (shard["keys"] == key) & (shard["roles"] == role)
                no_classes = np.zeros((rows.sum(), 0), int)
                yield ImageRegions(
                    str(path),
                    _name(key),
                    shard["boxes"][rows],
                    shard["features"][rows],
                    no_classes,
                    shard["class_scores"][rows] if "class_scores" in shard else no_classes,
                )


def _name(key: str) -> ImageName:
    if key.startswith("["):
        return stored_name(json.loads(key))
    # Format 1 kept a stem, or a number that was the stem or the id. So both must now agree.
    kind, _, word = key.partition(":")
    return ImageName(word, word, bare=True) if kind == "id" else ImageName(path=word)
