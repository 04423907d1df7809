"""Changes a config's settings from text, as ml_collections' own flags would."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.plugins import STAGES
from guesswhat_jax.settings.config import add_missing, flatten, unknown_key
from guesswhat_jax.settings.experiment import stage_names

Overrides = Iterable[str] | Mapping[str, Any]  # Texts such as "train.steps=9", or values by key.

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_SWITCHES = {"<on>": True, "<off>": False}  # What the command line makes of a flag without a value.


def apply_overrides(config: ConfigDict, overrides: Overrides) -> ConfigDict:
    """Changes `config` and returns it. A class that it names brings its own keys, in any order."""
    waiting = as_pairs(overrides)
    _add_keys_of_named_classes(config, changed="")
    while waiting:
        known = flatten(config)
        if not (ready := [(key, value) for key, value in waiting if key in known]):
            raise unknown_key(waiting[0][0], known)
        waiting = [(key, value) for key, value in waiting if key not in known]
        for key, value in ready:
            _set(config, key, value)
            if isinstance(config[key], str):
                _add_keys_of_named_classes(config, changed=key.partition(".")[0])
    return config


def as_pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    """Returns each key with its value, which may still be text."""
    if isinstance(overrides, Mapping):
        return list(flatten(overrides).items())
    texts = list(overrides) if isinstance(overrides, Iterable) else [overrides]
    pairs = []
    for text in [overrides] if isinstance(overrides, str) else texts:
        if not (isinstance(text, str) and "=" in text):
            raise UsageError(f"write an override as KEY=VALUE, not as {text!r}")
        key, _, value = text.partition("=")
        pairs.append((key.removeprefix("--config."), value))
    return pairs


def parse_value(key: str, text: str, kind: type, present: Any) -> Any:
    """Reads a value of a setting's type. The `present` value tells a tuple's type of item."""
    if text in _SWITCHES:
        if kind is not bool:
            raise UsageError(f"{key} needs a value")
        return _SWITCHES[text]
    try:
        if kind in (str, object):
            return None if text == "None" and present is None else text
        if text == "None":
            return None
        if kind in (tuple, list):
            return kind(_items(text, type(present[0]) if present else str))
        if kind is bool:
            return _TRUTHS[text.lower()]
        return kind(text) if kind in (int, float) else ast.literal_eval(text)
    except (KeyError, ValueError, SyntaxError, TypeError):
        hint = ", such as a,b or \"('a', 'b')\"" * (kind in (tuple, list))
        raise UsageError(
            f"{key} takes a value of type {kind.__name__}{hint}, not {text!r}"
        ) from None


def _items(text: str, kind: type) -> Iterable[Any]:
    if text.lstrip().startswith(("(", "[", "'", '"')):
        value = ast.literal_eval(text.strip())
        return value if isinstance(value, tuple | list) else [value]
    return [kind(item.strip()) for item in text.split(",") if item.strip()]


def _set(config: ConfigDict, key: str, value: Any) -> None:
    path, _, name = key.rpartition(".")
    parent = config[path] if path else config
    kind = parent.get_type(name)
    if isinstance(value, str):
        value = parse_value(key, value, kind, parent[name])
    try:
        parent[name] = tuple(value) if isinstance(value, list) and kind is tuple else value
    except TypeError:
        raise UsageError(f"{key} takes a value of type {kind.__name__}, not {value!r}") from None


def _add_keys_of_named_classes(config: ConfigDict, changed: str) -> None:
    """Stages that gain a key because they follow the `changed` one follow it in that key too."""
    if config.get("task") != "experiment":
        _add_keys(config)
        return
    names = stage_names(config)
    leading = _add_keys(config[changed]) if changed in names else []
    for name in names:
        for key in set(_add_keys(config[name])).intersection(leading):
            path, _, leaf = key.rpartition(".")
            leader = config[changed][path] if path else config[changed]
            config[name].update_from_flattened_dict({key: leader.get_oneway_ref(leaf)})


def _add_keys(stage: ConfigDict) -> list[str]:
    kind, had = STAGES.find(stage.get("task")), flatten(stage)
    settings = kind.settings_of(add_missing(stage, kind.settings))
    add_missing(stage, settings)
    return [key for key in settings if key not in had]
