"""Runs the product's commands as a user would, each in a process of its own."""

import os
import subprocess
import sys

from benchmarks.shrunken import TINY_EXPERIMENT

DETERMINISTIC = "--xla_gpu_deterministic_ops=true"

# Long enough for the models to prefer some answers, and with few shapes to compile.
_SHORT_EXPERIMENT = [
    "--config.images.train=500",
    "--config.spiel.spiel.games_per_round=200",
    *(
        f"--config.{stage}.train.{setting}"
        for stage in ("oracle", "questioner", "spiel", "ensemble")
        for setting in ("steps=200", "validate_every=100", "length_buckets=1")
    ),
    *(f"--config.{stage}.max_turns=3" for stage in ("questioner", "spiel")),
]


def short_experiment(tiny: bool, *stages: str) -> list[str]:
    """Flags for `quickstart`."""
    only = [f"--config.stages={','.join(stages)}", "--config.control=false"]
    return [*(TINY_EXPERIMENT if tiny else _SHORT_EXPERIMENT), *only]


def guesswhat(*arguments: object, **environment: str) -> None:
    command = [sys.executable, "-m", "guesswhat_jax", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments[0]} ended with status {done.returncode}:\n{done.stderr}")


def add_xla_flag(flag: str) -> None:
    """For the processes that start after this."""
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flag}".strip()
