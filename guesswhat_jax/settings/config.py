"""Builds a ConfigDict from declared settings, and checks one against them."""

import dataclasses
import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict, FieldReference

from guesswhat_jax.errors import UsageError
from guesswhat_jax.settings.setting import Setting, Settings, declared


def add_missing(config: ConfigDict, settings: Settings) -> ConfigDict:
    """Gives `config` the default of each setting that it lacks, and returns it."""
    with config.unlocked():
        for key, setting in declared(settings).items():
            *branches, name = key.split(".")
            parent = config
            for branch in branches:
                if branch not in parent:
                    parent[branch] = ConfigDict()
                parent = parent[branch]
            if name not in parent:
                parent[name] = _field(setting)
    return config


def check(values: Mapping[str, Any], settings: Settings) -> None:
    """Refuses an unknown key, and a value that its setting may not take."""
    known = declared(settings)
    for key, value in values.items():
        if key not in known:
            raise unknown_key(key, known)
        known[key].check(key, value)


def unknown_key(key: str, known: Iterable[str]) -> UsageError:
    """Returns the error for it, with the likeliest known key."""
    close = [n for n in known if n.endswith(f".{key}")] or difflib.get_close_matches(key, known)
    hint = f": did you mean '{close[0]}'?" if close else ""
    return UsageError(f"unknown config key '{key}'{hint}")


def own_copy(config: ConfigDict) -> ConfigDict:
    """Returns a config that can be changed without changing the caller's. Its paths are text."""
    values = {k: own_copy(v) if isinstance(v, ConfigDict) else _plain(v) for k, v in config.items()}
    return ConfigDict(values).lock()


def following(shared: ConfigDict) -> ConfigDict:
    """Returns a config whose every setting follows `shared`'s, until it is given its own value."""
    return ConfigDict({
        key: following(value) if isinstance(value, ConfigDict) else shared.get_oneway_ref(key)
        for key, value in shared.items()
    })  # fmt: skip


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the values by dotted key, as JSON would hold them."""

    def leaves(prefix: str, branch: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in branch.items():
            if isinstance(value, ConfigDict | dict):
                yield from leaves(f"{prefix}{key}.", value)
            else:
                yield prefix + key, list(value) if isinstance(value, tuple) else value

    return dict(leaves("", config))


def fields_of(kind: type, config: ConfigDict) -> dict[str, Any]:
    """Returns the settings that a dataclass has fields for."""
    return {f.name: config[f.name] for f in dataclasses.fields(kind) if f.name in config}


def _field(setting: Setting) -> Any:
    if setting.is_path and setting.kind is str:
        return FieldReference(setting.default, object)  # So that it takes a Path too.
    return (
        FieldReference(None, setting.default or object)
        if setting.value is None
        else setting.default
    )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_plain, value))
    return str(value) if isinstance(value, os.PathLike) else value
