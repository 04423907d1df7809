"""What the files that a config names hold, so that a run can tell when one has changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import flatten
from input_pipeline.errors import InputError
from input_pipeline.locations import location
from input_pipeline.storage import files

DATA_FILES = ("tdiuc", "attributes", "answer_key", "scenes", "spiel.extra_scenes", "spiel.tdiuc")
_PRETRAINED = ("init.bert", "init.vlp", "init.lxmert", "tokenizer")
_ARRAYS = "the attributes' arrays"


def input_checksums(config: ConfigDict) -> dict[str, Any]:
    """Pretrained files are left out if they are not here: they may be hub names, or be gone."""
    checksums: dict[str, Any] = {}
    for key, value in flatten(config).items():
        if key in DATA_FILES:
            paths = map(location, filter(None, value if isinstance(value, list) else [value]))
            checksums[key] = [checksum(path) for path in paths]
        elif key in _PRETRAINED and value and Path(value).exists():
            checksums[f"the content of {key}"] = checksum(Path(value), "[!.]*")
    if config.get("attributes") and Path(config.attributes).is_dir():
        checksums[_ARRAYS] = checksum(Path(config.attributes), "*/*.npz")
    return checksums


def is_unchanged(key: str, path: Path, stored: Mapping[str, Any]) -> bool:
    """Whether `path` holds what this setting's did, when `input_checksums` gave `stored`."""
    if key == "attributes" and _ARRAYS in stored and checksum(path, "*/*.npz") != stored[_ARRAYS]:
        return False
    return [checksum(path)] == stored[key]


def checksum(path: Path, *patterns: str) -> str:
    """Of a file, or of some files of a folder: by default, the JSON files that describe it."""
    if not path.exists():
        raise InputError(path, "no such file or folder")
    parts = [path]
    if path.is_dir():
        found = (p for pattern in patterns or ("*.json", "*/*.json") for p in path.glob(pattern))
        parts = sorted(part for part in found if not part.is_dir())
    return files.digest(list(map(files.checksum, parts)))[:16]
