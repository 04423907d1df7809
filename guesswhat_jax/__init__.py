"""GuessWhat?! agents in JAX."""

import importlib
from typing import Any

__version__ = "0.2.0"

_HOMES = {"load": "agents.agent"}


def __getattr__(name: str) -> Any:
    """Imports a public name when it is first used, so that `--help` does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
