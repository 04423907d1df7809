"""What a run was made from: its settings, and the content of the files and runs that they name."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax.api.input_checksums import DATA_FILES, input_checksums
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import flatten
from guesswhat_jax.errors import UsageError
from input_pipeline.locations import location, resolved
from input_pipeline.readers.glove import label_vectors
from input_pipeline.storage import files

ORIGINS = ("init.run", "oracle")  # The settings that name runs which training reads.
# These say how long a run goes on and how it uses the machine, and not what it is to learn.
ADJUSTABLE = ("train.steps", "train.epochs", "train.patience", "train.accumulation",
              "train.rematerialise", "train.checkpoint_every", "train.log_every",
              "train.profile_steps", "train.profile_after", "inference_batch_size",
              "mesh.members", "mesh.fsdp")  # fmt: skip
_NEEDED_LATER = ("data", "glove", "tdiuc", "attributes")  # Paths that evaluation reads again.
_PATHS = (*_NEEDED_LATER, *DATA_FILES, *ORIGINS, "answer_model")


def fixed_settings(config: ConfigDict) -> dict[str, Any]:
    """Without paths, which are compared by what they hold."""
    return {key: value for key, value in flatten(config).items() if key not in ADJUSTABLE + _PATHS}


def named_inputs(
    config: ConfigDict, vectors: np.ndarray | None, origins: Collection[str] = ORIGINS
) -> dict[str, Any]:
    """What the config's paths hold. A resumed run has its own copies, so runs may be gone."""
    inputs = {key: run and run.identity for key, run in origin_runs(config, origins).items()}
    if vectors is not None:
        inputs["glove"] = files.digest(vectors.tolist())[:16]
    return inputs | input_checksums(config)


def origin_runs(config: ConfigDict, keys: Collection[str]) -> dict[str, Any]:
    """Each setting's run, or None if it is empty. One whose run is gone is left out."""
    paths = {key: flatten(config).get(key) for key in keys}
    return {
        key: Run.open(location(path)) if path else None
        for key, path in paths.items()
        if not path or location(path).exists()
    }


def label_vectors_of(config: ConfigDict, labels: list[str]) -> np.ndarray | None:
    if "glove" not in config.get("candidates", ""):
        return None
    if not config.glove:
        raise UsageError("candidates with glove need its vectors: --config.glove=FILE")
    return label_vectors(Path(config.glove), labels, config.model.glove_size)


def make_paths_absolute(config: ConfigDict) -> None:
    config.update(
        {key: str(resolved(location(config[key]))) for key in _NEEDED_LATER if config.get(key)}
    )
    if config.get("scenes"):
        config.scenes = tuple(str(resolved(location(path))) for path in config.scenes)


def paths_from(folder: Path, config: ConfigDict) -> dict[str, str]:
    given = [key for key in _NEEDED_LATER if config.get(key)]
    return {key: os.path.relpath(config[key], resolved(folder)) for key in given}
