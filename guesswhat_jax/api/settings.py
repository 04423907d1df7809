"""Finds a config by name or file, and applies overrides to it."""

import runpy
from collections.abc import Iterable
from pathlib import Path

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.settings.config import flatten, unknown_key

# By its place and not by import, since many projects have a `configs` package of their own.
_SHIPPED = Path(__file__).parents[2] / "configs"


def load_config(name: str, overrides: Iterable[str] = ()) -> ConfigDict:
    """`name` is a shipped config, FILE.py or FILE.py:VARIANT. An override is "train.steps=9"."""
    shipped = {path.stem: str(path) for path in sorted(_SHIPPED.glob("[!_]*.py"))}
    if Path(shipped.get(name, name)).is_file():
        config = _run_file(shipped.get(name, name))
    elif Path((parts := name.partition(":"))[0]).is_file():
        config = _run_file(parts[0], parts[2])
    else:
        raise UsageError(f"no config file '{name}', and it is none of: {', '.join(shipped)}")
    for override in overrides:
        _override(config, *override.split("=", 1))
    return config


def _run_file(path: str, *variant: str) -> ConfigDict:
    try:
        config = runpy.run_path(path)["get_config"](*variant)
    except Exception as error:  # The user's own code, so anything can be raised.
        raise UsageError(f"get_config() in {path} failed: {error!r}") from error
    if not isinstance(config, ConfigDict):
        raise UsageError(f"get_config() in {path} must return a ConfigDict")
    return config


def _override(config: ConfigDict, key: str, text: str) -> None:
    if key not in (known := flatten(config)):
        raise unknown_key(key, known)
    path, _, name = key.rpartition(".")
    parent = config[path] if path else config
    kind = parent.get_type(name)
    try:
        if kind is bool:
            parent[name] = {"true": True, "false": False}[text.lower()]
        elif kind is tuple:
            parent[name] = tuple(filter(None, text.split(",")))
        else:
            parent[name] = kind(text)
    except (KeyError, ValueError):
        raise UsageError(f"{key} takes a value of type {kind.__name__}, not {text!r}") from None
