"""Reads a transformers checkpoint, by hub name or folder, without running code from it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import load_file

from guesswhat_jax.errors import UsageError


def read_config(name: str) -> dict[str, Any]:
    return json.loads(_fetch(name, "config.json").read_text("utf-8"))


def read_tensors(name: str, prefix: str) -> dict[str, np.ndarray]:
    """In float32, without `prefix`, and with today's names for LayerNorm's gamma and beta."""
    path = _fetch(name, "model.safetensors")
    try:
        tensors = load_file(path)
    except safetensors.SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}") from None
    return {
        key.removeprefix(prefix)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias"): value.astype(np.float32)
        for key, value in tensors.items()
    }


def _fetch(name: str, file: str) -> Path:
    from transformers.utils import cached_file  # Slow to import, and most runs do not need it.

    try:
        path = cached_file(name, file)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot get {file} of {name}: {str(error).splitlines()[0]}") from None
    if path is None:
        raise UsageError(f"{name} has no {file}")
    return Path(path)
