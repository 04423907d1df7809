"""Starts a run folder, or checks that an existing one may go on with this config."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from guesswhat_jax import __version__
from guesswhat_jax.api import runs
from guesswhat_jax.api.building import resolve
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import flatten
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import checkpoints
from input_pipeline import files
from input_pipeline.dataset import Dataset
from input_pipeline.wordpiece import WordPiece

_LIBRARIES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "transformers")
_WRITTEN = (runs.CONFIG, runs.TOKENIZER, runs.ORACLE, "checkpoints", "metrics.jsonl", "rounds")
# Paths are compared by what they hold, and the rest does not change what a step computes.
_MAY_CHANGE = ("data", "oracle", "init.run", "spiel.extra_scenes", "train.steps", "train.epochs",
               "train.checkpoint_every", "mesh.members", "mesh.fsdp")  # fmt: skip


@contextlib.contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"another process is writing to {folder}") from None
    with lock:
        yield


def plan_run(config: ConfigDict, dataset: Dataset, folder: Path) -> Run:
    """The run that `config` describes, not yet written. `config` is resolved in place."""
    config.data = str(dataset.folder.resolve())
    if checkpoints.latest_step(folder) is not None:
        return _resumed(config, dataset, Run.open(folder))
    if not (folder / runs.RECORD).exists():
        for name in _WRITTEN:
            if (folder / name).exists():
                raise UsageError(f"{folder} is not a run, and its {name} would be overwritten")
    elif (folder / checkpoints.BEST).exists() and not (folder / checkpoints.LATEST).exists():
        raise UsageError(f"{folder} has no {checkpoints.LATEST} to resume from: use a new folder")

    origin = Run.open(Path(config.init.run)) if config.init.run else None
    resolve(config, origin.config.model if origin else None)
    tokenizer = _tokenizer(config, dataset, origin)
    regions = dataset.regions
    record = {
        "format_version": runs.FORMAT_VERSION,
        "data": dataset.fingerprint,
        "data_from_here": os.path.relpath(config.data, folder.resolve()),
        "regions": regions.name,
        "feature_size": regions.feature_size,
        "classes": regions.classes,
        "vocabulary": tokenizer.fingerprint,
        "inputs": _inputs(config),
        "versions": {"guesswhat-jax": __version__} | {n: metadata.version(n) for n in _LIBRARIES},
        "labels": list(regions.labels),
    }
    if origin:  # Its class probabilities mean its labels, whichever this data has.
        regions = origin.regions(dataset.folder)
        record |= {"labels": list(regions.labels), "classes": regions.classes}
    record["id"] = files.digest([_fixed_settings(config), record["data"], record["inputs"]])[:12]
    run = Run(folder, config, record, tokenizer)
    if origin:
        run.require_same_inputs(origin)
    if oracle := _oracle_folder(config):
        checkpoints.best_step(run.oracle(oracle).folder)
    elif config.train.select_on == "gameplay" or config.task == "spiel":
        raise UsageError("playing needs an Oracle: --config.oracle=RUN")
    return run


def write_run(run: Run) -> None:
    run.save()
    if checkpoints.latest_step(run.folder) is not None:
        return
    copy = run.folder / runs.ORACLE
    oracle = _oracle_folder(run.config)
    if oracle and oracle.resolve() == copy.resolve():
        return
    shutil.rmtree(copy, ignore_errors=True)  # Of a start that never reached a checkpoint.
    if oracle:
        with files.replacing(copy) as partial:
            best = checkpoints.BEST / str(checkpoints.best_step(oracle))
            shutil.copytree(oracle / best, partial / best)
            for name in (runs.RECORD, runs.CONFIG, runs.TOKENIZER):
                shutil.copyfile(oracle / name, partial / name)


def _resumed(config: ConfigDict, dataset: Dataset, stored: Run) -> Run:
    resolve(config, stored.config.model)
    for key in ("schedule_steps", "validate_every"):
        if config.train[key] is None:
            config.train[key] = stored.config.train[key]
    was = _fixed_settings(stored.config) | stored.record["inputs"] | {"data": stored.record["data"]}
    now = _fixed_settings(config) | _inputs(config) | {"data": dataset.fingerprint}
    if changes := [
        f"{key} was {was.get(key)!r} and is now {new!r}"
        for key, new in now.items()
        if new != was.get(key)
    ]:
        raise UsageError(f"{stored.folder} cannot resume: {'; '.join(changes)}. Use a new folder")
    place = {"data_from_here": os.path.relpath(config.data, stored.folder.resolve())}
    return Run(stored.folder, config, stored.record | place, stored.tokenizer)


def _fixed_settings(config: ConfigDict) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if key not in _MAY_CHANGE}


def _inputs(config: ConfigDict) -> dict[str, Any]:
    """What the config's paths hold. A resumed run has its own copies, so runs may be gone."""
    named = {"init.run": config.init.run, "oracle": config.get("oracle")}
    inputs: dict[str, Any] = {
        key: Run.open(Path(path)).identity if path else None
        for key, path in named.items()
        if not path or Path(path).exists()
    }
    if config.task == "spiel":
        inputs["spiel.extra_scenes"] = [files.checksum(Path(p)) for p in config.spiel.extra_scenes]
    return inputs


def _oracle_folder(config: ConfigDict) -> Path | None:
    if config.task == "oracle":
        return None
    inherited = Path(config.init.run, runs.ORACLE)
    if config.oracle:
        return Path(config.oracle)
    return inherited if config.init.run and inherited.is_dir() else None


def _tokenizer(config: ConfigDict, dataset: Dataset, origin: Run | None) -> WordPiece:
    if not (config.tokenizer or config.init.bert):
        if origin:
            return origin.tokenizer
        questions = (turn.question for game in dataset.games("train") for turn in game.turns)
        return WordPiece.trained(questions, config.vocabulary_size)
    tokenizer = WordPiece.pretrained(config.tokenizer or config.init.bert)
    both = config.tokenizer and config.init.bert
    if both and WordPiece.pretrained(config.init.bert).fingerprint != tokenizer.fingerprint:
        raise UsageError(f"{config.init.bert} has another vocabulary than {config.tokenizer}")
    return tokenizer
