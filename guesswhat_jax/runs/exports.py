"""The weights of an exported run, which are one safetensors file and not Orbax's checkpoints."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.task import Architecture, require_shapes

FORMAT_VERSION = 1
KEY, WEIGHTS = "export", "model.safetensors"  # In run.json, and beside it.


def require_readable(folder: Path, record: Mapping[str, Any]) -> None:
    """Refuses an export that a later release wrote."""
    if KEY in record and (version := record[KEY]["format_version"]) != FORMAT_VERSION:
        raise UsageError(f"{folder} has export format {version}: it needs a newer guesswhat-jax")


def as_safetensors(params: Mapping[str, Any]) -> bytes:
    """Returns the content of a file of these tensors. transformers wants its metadata."""
    tensors = {name: np.ascontiguousarray(values) for name, values in params.items()}
    return safetensors.numpy.save(tensors, {"format": "pt"})


def read_weights(
    folder: Path, export: Mapping[str, Any], task: Architecture
) -> dict[str, np.ndarray]:
    """Returns all members' parameters, and refuses any but those that were exported."""
    content = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != export["weights"]:
        raise UsageError(f"{folder / WEIGHTS} is not the file that was exported: copy it again")
    params = safetensors.numpy.load(content)
    require_shapes(task, {name: members[0] for name, members in params.items()}, str(folder), True)
    return params
