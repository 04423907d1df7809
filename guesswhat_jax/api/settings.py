"""Finds a config by name, file or import path, and applies overrides to it."""

import ast
import copy
import runpy
from pathlib import Path

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.plugins import described, is_import_path, search_the_working_directory
from guesswhat_jax.settings.overrides import Overrides, apply_overrides
from guesswhat_jax.settings.stage import stage_config
from input_pipeline.locations import AnyPath, local

# By its place and not by import, since many projects have a `configs` package of their own.
_SHIPPED = Path(__file__).parents[2] / "configs"


def load_config(name: AnyPath | ConfigDict, overrides: Overrides = ()) -> ConfigDict:
    """Returns a config that can be changed further, and given to `train`.

    `name` is a shipped config, FILE.py, FILE.py:VARIANT, a stage's import path, or a config to
    copy. `overrides` are texts such as "train.steps=9", or a dict such as {"train.steps": 9}.
    """
    if isinstance(name, ConfigDict | dict):
        return apply_overrides(ConfigDict(copy.deepcopy(name)).lock(), overrides)
    shipped = _shipped()
    path, _, variant = (text := str(local(name))).partition(":")
    if (whole := shipped.get(text, Path(text))).is_file():
        config = _run_file(whole)
    elif Path(path).is_file():
        config = _run_file(Path(path), variant)
    elif is_import_path(text) and not text.endswith(".py"):
        config = stage_config(text)
    else:
        raise UsageError(f"no config file '{name}', and it is none of: {', '.join(shipped)}")
    return apply_overrides(config, overrides)


def list_configs() -> str:
    """Returns a line for each shipped config: its name, its command and what it is."""
    lines = []
    for name, path in _shipped().items():
        heading = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        command = "experiment" if "guesswhat experiment" in heading else "train"
        lines.append(f"{name:<16} {command:<11} {heading.splitlines()[0]}")
    return "\n".join(lines)


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("[!_]*.py"))}


def _run_file(path: Path, *variant: str) -> ConfigDict:
    if path.parent != _SHIPPED:
        search_the_working_directory()
    try:
        config = runpy.run_path(str(path))["get_config"](*variant)
    except Exception as error:  # The user's own code, so anything can be raised.
        raise UsageError(f"get_config() in {path} failed: {described(error)}") from error
    if not isinstance(config, ConfigDict):
        raise UsageError(f"get_config() in {path} must return a ConfigDict")
    return config
