"""Reads a transformers checkpoint, by hub name or folder, without running code from it."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from safetensors.numpy import load_file

from guesswhat_jax.errors import UsageError
from guesswhat_jax.pretrained.torch_file import read_torch_file

_WHEN_UNSTATED = {"hidden_act": "gelu", "layer_norm_eps": 1e-12}


class Loaded(NamedTuple):
    """Published weights under our parameters' names."""

    params: dict[str, np.ndarray]
    unused: Sequence[str] = ()  # The checkpoint's tensors that found no place.

    def under(self, module: str) -> "Loaded":
        """Returns them by their paths in a model that holds theirs as `module`."""
        return self._replace(params={f"{module}.{name}": p for name, p in self.params.items()})


class Tensors(dict[str, np.ndarray]):
    """Notes which tensors were read, and names one that is missing."""

    def __init__(self, origin: Path, tensors: Mapping[str, np.ndarray]) -> None:
        super().__init__(tensors)
        self._origin, self._read = origin, set[str]()

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise UsageError(f"{self._origin} lacks the tensor {name}")
        self._read.add(name)
        return super().__getitem__(name)

    def renamed(self, new_name: Callable[[str], str]) -> "Tensors":
        """Returns the same tensors under other names."""
        return Tensors(self._origin, {new_name(name): each for name, each in self.items()})

    def loaded(self, params: dict[str, np.ndarray]) -> Loaded:
        """Returns the converted `params`, with the names of the tensors that were never read."""
        return Loaded(params, sorted(self.keys() - self._read))


def read_config(name: str) -> dict[str, Any]:
    """Reads a checkpoint's config.json."""
    path = _fetch(name, "config.json")
    try:
        return _WHEN_UNSTATED | json.loads(path.read_bytes())
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is not a model's config: {error}") from None


def require_config(name: str, needed: Mapping[str, object]) -> None:
    """Refuses a checkpoint whose config differs from `needed`, and names every difference."""
    published = read_config(name)
    if faults := [
        f"{key} {published.get(key)}, but this run's model has {ours}"
        for key, ours in needed.items()
        if published.get(key) != ours
    ]:
        raise UsageError(f"{name} has {'; '.join(faults)}")


def read_tensors(name: str, *prefixes: str) -> Tensors:
    """Reads a checkpoint's weights, from safetensors if it has them."""
    return read_tensor_file(_fetch(name, "model.safetensors", "pytorch_model.bin"), *prefixes)


def read_tensor_file(path: Path, *prefixes: str) -> Tensors:
    """Reads a file as float32, without `prefixes`, and with LayerNorm's usual names."""

    def renamed(key: str) -> str:
        key = functools.reduce(str.removeprefix, prefixes, key)
        return key.replace(".gamma", ".weight").replace(".beta", ".bias")

    try:
        tensors = load_file(path) if path.suffix == ".safetensors" else read_torch_file(path)
    except safetensors.SafetensorError as error:
        raise UsageError(f"{path} is damaged: {error}") from None
    return Tensors(path, {renamed(key): value.astype(np.float32) for key, value in tensors.items()})


def _fetch(name: str, *files: str) -> Path:
    """The first of `files` that the checkpoint has."""
    from transformers.utils import cached_file  # Slow to import, and most runs do not need it.

    cause = "it is not there"
    for file in files:
        try:
            if path := cached_file(name, file):
                return Path(path)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
    raise UsageError(f"cannot get {' or '.join(files)} of {name}: {cause}")
