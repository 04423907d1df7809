"""Starts a run folder, or checks that an existing one may go on with this config."""

import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from guesswhat_jax import __version__
from guesswhat_jax.api import runs
from guesswhat_jax.api.building import recipe_of, resolve
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import flatten
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline import files, locations
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.glove import label_vectors
from input_pipeline.locations import location, resolved
from input_pipeline.regions import RegionSource

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "transformers")
_WRITTEN = (runs.CONFIG, runs.TOKENIZER, runs.ORACLE, runs.ANSWER_MODEL, runs.LABEL_VECTORS,
            "checkpoints", "groups", "rounds", "metrics.jsonl", "summary.json",
            "starting_point.json")  # fmt: skip
_NEEDED_LATER = ("data", "glove", "tdiuc", "attributes")  # Paths that evaluation reads again.
_CHECKSUMMED = ("tdiuc", "attributes", "answer_key", "scenes", "spiel.extra_scenes", "spiel.tdiuc")
# Paths are compared by what they hold, and the rest does not change what a step computes.
_MAY_CHANGE = (*_NEEDED_LATER, *_CHECKSUMMED, "oracle", "init.run", "train.steps", "train.epochs",
               "train.checkpoint_every", "train.rematerialise", "mesh.members", "mesh.fsdp",
               "answer_model", "train.profile_steps", "train.profile_after")  # fmt: skip


def plan_run(config: ConfigDict, dataset: Dataset, folder: Path) -> Run:
    """The run that `config` describes, not yet written. `config` is resolved in place."""
    config.update(
        {key: str(resolved(location(config[key]))) for key in _NEEDED_LATER if config.get(key)}
    )
    if config.get("scenes"):
        config.scenes = tuple(str(resolved(location(path))) for path in config.scenes)
    if checkpoints.latest_step(folder) is not None:
        return _with_checked_answer_model(_resumed(config, dataset, Run.open(folder)))
    if not (folder / runs.RECORD).exists():
        for name in _WRITTEN:
            if (folder / name).exists():
                raise UsageError(f"{folder} is not a run, and its {name} would be overwritten")
    elif (folder / "summary.json").exists() or (
        (folder / checkpoints.BEST).exists() and not (folder / checkpoints.LATEST).exists()
    ):
        raise UsageError(f"{folder} has no {checkpoints.LATEST} to resume from: use a new folder")
    run = new_run(config, dataset, folder)
    if oracle := _oracle_folder(config):
        run.oracle(oracle)
    elif config.train.select_on == "gameplay" or config.task == "spiel":
        raise UsageError("playing needs an Oracle: --config.oracle=RUN")
    return _with_checked_answer_model(run)


def _with_checked_answer_model(run: Run) -> Run:
    if folder := _answer_model_folder(run):
        started = checkpoints.latest_step(run.folder) is not None
        run.answer_model(folder, opponent=None if started else _oracle_folder(run.config))
    return run


def new_run(config: ConfigDict, dataset: Dataset, folder: Path) -> Run:
    origin = Run.open(location(config.init.run)) if config.init.run else None
    resolve(config, origin.config if origin else None)
    recipe = recipe_of(config)
    # The origin's class probabilities mean its labels, whichever this data has.
    labels = origin.record["labels"] if origin else dataset.manifest["labels"]
    regions = RegionSource(labels, dataset.regions.stores).only(
        recipe.feature_roles(config, dataset)
    )
    vectors = _label_vectors(config, labels)
    inherits = origin and not config.tokenizer
    tokenizer = origin.tokenizer if origin and inherits else recipe.new_tokenizer(config, dataset)
    record = {
        "format_version": runs.FORMAT_VERSION,
        "data": dataset.fingerprint,
        "paths_from_here": _paths_from(folder, config),
        "regions": regions.name,
        "stores": sorted(regions.stores),
        "sizes": regions.sizes,
        "confidences": origin.reads_confidences
        if origin
        else bool(regions.has_confidences and config.model.get("vlp_layout")),
        "vocabulary": tokenizer.fingerprint,
        "inputs": _inputs(config, vectors),
        "versions": {"guesswhat-jax": __version__} | {n: metadata.version(n) for n in _LIBRARIES},
        # Whether the heads too come from init.run, so that the start is worth validating.
        "starts_trained": bool(origin and origin.asks and "oracle" in config),
        "labels": labels,
    }
    record["id"] = files.digest([_fixed_settings(config), record["data"], record["inputs"]])[:12]
    if origin:
        Run(folder, config, record, tokenizer).require_same_inputs(origin)
    tokenizer, outputs = recipe.adapt(config, tokenizer)
    record |= {"vocabulary": tokenizer.fingerprint, "outputs": outputs}
    return Run(folder, config, record, tokenizer, vectors)


@on_first_host
def write_run(run: Run) -> None:
    run.save()
    if checkpoints.latest_step(run.folder) is None:
        _keep_copy(_oracle_folder(run.config), run.folder / runs.ORACLE)
    if answer_model := _answer_model_folder(run):  # Training never reads it, so it may change.
        _keep_copy(answer_model, run.folder / runs.ANSWER_MODEL)


def _keep_copy(source: Path | None, copy: Path) -> None:
    """Of all that another run needs to predict."""
    if source and (copy / runs.RECORD).exists() and _same_agent(source, copy):
        return
    locations.remove_folder(copy)
    if source:
        with files.replacing(copy) as partial:
            for group in Run.open(source).groups:
                best = group / checkpoints.BEST / str(checkpoints.best_step(group))
                locations.copy(best, partial.joinpath(*best.parts[len(source.parts) :]))
            for name in (runs.RECORD, runs.CONFIG, runs.TOKENIZER):
                locations.copy(source / name, partial / name)


def _same_agent(source: Path, copy: Path) -> bool:
    try:
        return Run.open(source).identity == Run.open(copy).identity
    except (UsageError, InputError):  # The copy was cut short.
        return False


def _resumed(config: ConfigDict, dataset: Dataset, stored: Run) -> Run:
    if config.task != stored.config.task:
        raise UsageError(f"{stored.folder} is the run of a {stored.config.task}: use a new folder")
    for key in ("schedule_steps", "validate_every", "length_buckets"):
        if config.train[key] is None:
            config.train[key] = stored.config.train[key]
    resolve(config, stored.config)
    was = _fixed_settings(stored.config) | stored.record["inputs"] | {"data": stored.record["data"]}
    vectors = _label_vectors(config, stored.record["labels"])
    now = _fixed_settings(config) | _inputs(config, vectors) | {"data": dataset.fingerprint}
    if changes := [
        f"{key} was {was.get(key)!r} and is now {new!r}"
        for key, new in now.items()
        if new != was.get(key)
    ]:
        raise UsageError(f"{stored.folder} cannot resume: {'; '.join(changes)}. Use a new folder")
    place = {"paths_from_here": _paths_from(stored.folder, config)}
    return Run(stored.folder, config, stored.record | place, stored.tokenizer, vectors)


def _fixed_settings(config: ConfigDict) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if key not in _MAY_CHANGE}


def _label_vectors(config: ConfigDict, labels: list[str]) -> np.ndarray | None:
    if "glove" not in config.get("candidates", ""):
        return None
    if not config.glove:
        raise UsageError("candidates with glove need its vectors: --config.glove=FILE")
    return label_vectors(Path(config.glove), labels, config.model.glove_size)


def _inputs(config: ConfigDict, vectors: np.ndarray | None) -> dict[str, Any]:
    """What the config's paths hold. A resumed run has its own copies, so runs may be gone."""
    named = {"init.run": config.init.run, "oracle": config.get("oracle")}
    inputs: dict[str, Any] = {
        key: Run.open(location(path)).identity if path else None
        for key, path in named.items()
        if not path or location(path).exists()
    }
    if vectors is not None:
        inputs["glove"] = files.digest(vectors.tolist())[:16]
    for key, value in flatten(config).items():
        if key in _CHECKSUMMED:
            paths = map(location, filter(None, value if isinstance(value, list) else [value]))
            inputs[key] = [_checksum(path) for path in paths]
    return inputs


def _checksum(path: Path) -> str:
    """Of a file, or of the JSON files that describe a folder."""
    if not path.exists():
        raise InputError(path, "no such file or folder")
    parts = sorted([*path.glob("*.json"), *path.glob("*/*.json")]) if path.is_dir() else [path]
    return files.digest(list(map(files.checksum, parts)))[:16]


def _paths_from(folder: Path, config: ConfigDict) -> dict[str, str]:
    given = [key for key in _NEEDED_LATER if config.get(key)]
    return {key: os.path.relpath(config[key], resolved(folder)) for key in given}


def _oracle_folder(config: ConfigDict) -> Path | None:
    if "oracle" not in config:
        return None
    inherited = location(config.init.run) / runs.ORACLE
    if config.oracle:
        return location(config.oracle)
    return inherited if config.init.run and inherited.is_dir() else None


def _answer_model_folder(run: Run) -> Path | None:
    """The one to copy. A resumed run has its own copy, so the original may be gone."""
    if not (given := run.config.get("answer_model")):
        return None
    gone = not location(given).exists() and (run.folder / runs.ANSWER_MODEL).exists()
    return None if gone else location(given)
