"""Finds a config by name or file, applies overrides, and refuses what cannot work."""

import difflib
import importlib
import math
import pkgutil
import runpy
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import configs
from configs._stage import MODEL_SIZES, stage
from guesswhat_jax.errors import UsageError

_CHOICES = {
    "task": ("oracle", "questioner", "spiel", "vqa", "probe", "guesser"),
    "model.encoder": ("vlstm", "lstm", "lxmert"),
    "model.size": ("", *MODEL_SIZES),
    "train.optimiser": ("adamw", "muon"),
    "train.precision": ("auto", "float32", "bfloat16"),
    "train.select_on": ("accuracy", "loss", "gameplay"),
    "train.generator_loss": ("all_positions", "random_masking"),
    "train.proportions": (None, "examples", "dialogues"),
    "spiel.variant": ("gs", "gm"),
}
_SHARES = ("noise.", "model.dropout", "model.image_dropout", "model.lxmert.dropout", "train.warmup",
           "train.final_rate", "train.beta2", "train.guesser_share",
           "validation_share", "spiel.top_p")  # fmt: skip
_MAY_BE_ZERO = (*_SHARES[:-1], "seed", "schedule_seed", "train.weight_decay", "train.patience",
                "train.profile_", "assumed.")  # fmt: skip


def load_config(name: str, overrides: Iterable[str] = ()) -> ConfigDict:
    """`name` is a shipped config, FILE.py or FILE.py:VARIANT. An override is "train.steps=9"."""
    shipped = [m.name for m in pkgutil.iter_modules(configs.__path__) if not m.name.startswith("_")]
    if name in shipped:
        config = importlib.import_module(f"configs.{name}").get_config()
    elif Path(name).is_file():
        config = _run_file(name)
    elif Path((parts := name.partition(":"))[0]).is_file():
        config = _run_file(parts[0], parts[2])
    else:
        raise UsageError(f"no config file '{name}', and it is none of: {', '.join(shipped)}")
    for override in overrides:
        _override(config, *override.split("=", 1))
    return config


def own_copy(config: ConfigDict) -> ConfigDict:
    """One that can be changed without changing the caller's."""
    return config.copy_and_resolve_references()


def with_newer_settings(stored: dict[str, Any]) -> ConfigDict:
    """A stored config lacks the settings added since. They get the values that its release had."""

    def filled(branch: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        merged = defaults | branch
        return {
            key: filled(value, defaults.get(key, {})) if isinstance(value, dict) else value
            for key, value in merged.items()
        }

    defaults = stage(stored["task"]).to_dict()
    if "proportions" in defaults["train"]:
        defaults["train"]["proportions"] = "dialogues"
    return ConfigDict(filled(stored, defaults))


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted key, as JSON would hold them."""

    def leaves(prefix: str, branch: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in branch.items():
            if isinstance(value, ConfigDict | dict):
                yield from leaves(f"{prefix}{key}.", value)
            else:
                yield prefix + key, list(value) if isinstance(value, tuple) else value

    return dict(leaves("", config))


def check_stage(config: ConfigDict) -> None:
    values = flatten(config)
    if values.get("task") == "experiment":
        raise UsageError("this config is an experiment: run it with `guesswhat experiment`")
    for key, choices in _CHOICES.items():
        if values.get(key, None if key == "task" else choices[0]) not in choices:
            raise UsageError(f"{key} is {values.get(key)!r}, but must be one of {choices}")
    known = flatten(stage(config.task))
    for key in values.keys() - known.keys():
        raise _unknown_key(key, known)
    for key in known.keys() - values.keys():
        raise UsageError(f"the config lacks {key}: start it from a shipped config")
    check_numbers(values)
    if "oracle" not in config and config.train.select_on == "gameplay":
        raise UsageError("only a Questioner can be selected on gameplay")
    if config.task == "spiel" and config.members != 1:
        raise UsageError("SPIEL takes one member, since buffers would differ: run each seed apart")
    if config.task == "probe" and (config.members != 1 or not config.train.freeze_encoder):
        raise UsageError("a probe takes one member and a frozen encoder: run each seed apart")
    if config.task in ("vqa", "probe") and config.train.select_on != "accuracy":
        raise UsageError(
            f"a {config.task} stage is selected on its own score: leave train.select_on"
        )
    if config.train.select_on == "gameplay" and config.members != 1:
        raise UsageError("train.select_on=gameplay takes one member")


def check_experiment(config: ConfigDict) -> None:
    """Before any work, so that a mistake in the last stage does not wait for the first."""
    if config.get("task") != "experiment":
        raise UsageError("this config is one stage: run it with `guesswhat train`")
    names = [
        name for name, value in config.items() if isinstance(value, ConfigDict) and "task" in value
    ]
    for name in [*config.stages, *["spiel"] * config.control]:
        if name not in names or name not in config.stages:
            raise UsageError(f"'{name}' is needed, but is not among the stages {names}")
    for name in config.stages:
        check_stage(config[name])
    check_numbers(flatten({key: value for key, value in config.items() if key not in names}))


def check_numbers(values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if type(value) not in (int, float):
            continue
        limit = 1 if key.startswith(_SHARES) else 2**31 - 1 if type(value) is int else math.inf
        may_be_zero = key.startswith(_MAY_BE_ZERO)
        if not (math.isfinite(value) and 0 <= value <= limit and (value or may_be_zero)):
            bounds = "at least 0" if may_be_zero else "above 0"
            bounds += f" and at most {limit}" if limit < math.inf else " and finite"
            raise UsageError(f"{key} is {value}, but must be {bounds}")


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
        raise _unknown_key(key, known)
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


def _unknown_key(key: str, known: Iterable[str]) -> UsageError:
    close = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(
        key, known
    )
    return UsageError(
        f"unknown config key '{key}'" + (f": did you mean '{close[0]}'?" if close else "")
    )
