"""GuessWhat?! agents in JAX. docs/python.md shows how to use the names in `__all__`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from guesswhat_jax.agents.agent import load as load
    from guesswhat_jax.api.evaluation import evaluate as evaluate
    from guesswhat_jax.api.export import export as export
    from guesswhat_jax.api.report import write_report as write_report
    from guesswhat_jax.api.request import Request as Request
    from guesswhat_jax.api.scene import scene as scene
    from guesswhat_jax.api.settings import load_config as load_config
    from guesswhat_jax.api.text_play import play as play
    from guesswhat_jax.api.training import train as train
    from guesswhat_jax.experiments.sweep import sweep as sweep
    from guesswhat_jax.settings.experiment import experiment_config as experiment_config
    from guesswhat_jax.settings.stage import stage_config as stage_config

__version__ = "0.2.0"

_HOMES = {
    "Request": "api.request",
    "evaluate": "api.evaluation",
    "experiment_config": "settings.experiment",
    "export": "api.export",
    "load": "agents.agent",
    "load_config": "api.settings",
    "play": "api.text_play",
    "scene": "api.scene",
    "stage_config": "settings.stage",
    "sweep": "experiments.sweep",
    "train": "api.training",
    "write_report": "api.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Imports a public name when it is first used, so that `--help` does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


def _refuse_a_hidden_input_pipeline() -> None:
    """JAX projects often have a module of this name, and Python can import only one of them."""
    found = importlib.util.find_spec("input_pipeline")
    if (
        found
        and found.origin
        and not (Path(found.origin).parent / "scripted/lexicon.toml").exists()
    ):
        clash = (
            f"{found.origin} hides guesswhat-jax's own input_pipeline package: rename it, or move "
            "it into a package of yours"
        )
        raise SystemExit(f"error: {clash}") if sys.argv[:1] == ["-m"] else ImportError(clash)


_refuse_a_hidden_input_pipeline()
