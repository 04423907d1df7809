"""Whether a stored run may go on with this config, and a record of what changed."""

import math
from collections.abc import Collection

from ml_collections import ConfigDict

from guesswhat_jax.api.building import resolve
from guesswhat_jax.api.run_inputs import (
    ADJUSTABLE,
    ORIGINS,
    fixed_settings,
    label_vectors_of,
    named_inputs,
    origin_runs,
    paths_from,
)
from guesswhat_jax.api.runs import ORACLE, Run
from guesswhat_jax.api.settings import flatten
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import checkpoints
from input_pipeline.dataset import Dataset

_KEPT_IF_UNSET = ("schedule_steps", "validate_every", "length_buckets", "proportions")


def resumed(
    config: ConfigDict, dataset: Dataset, stored: Run, origins: Collection[str] = ORIGINS
) -> Run:
    """Resolves `config` in place. Of the runs that it names, only `origins` are compared."""
    if config.task != stored.config.task:
        raise UsageError(f"{stored.folder} is the run of a {stored.config.task}: use a new folder")
    for key in _KEPT_IF_UNSET:
        if config.train.get(key, "") is None:
            config.train[key] = stored.config.train[key]
    resolve(config, stored.config)
    vectors = label_vectors_of(config, stored.record["labels"])
    was = fixed_settings(stored.config) | stored.record["inputs"] | {"data": stored.record["data"]}
    now = fixed_settings(config) | named_inputs(config, vectors, ()) | {"data": dataset.fingerprint}
    changes = [
        f"{key} was {was[key]!r} and is now {new!r}"
        for key, new in now.items()
        if was.get(key, new) != new
    ]
    changes += [f"{key} is not the run that it was" for key in replaced(config, stored, origins)]
    if changes:
        raise UsageError(f"{stored.folder} cannot resume: {'; '.join(changes)}. Use a new folder")
    for kind in (checkpoints.LATEST, checkpoints.BEST):
        stored.require_own_checkpoints(kind)
    if stored.record.get(ORACLE):
        stored.oracle()
    if epoch := stored.record.get("examples_per_epoch") or config.train.steps:
        require_not_past(stored, steps_of(config.train, epoch))
    place = {"paths_from_here": paths_from(stored.folder, config)}
    return Run(stored.folder, config, stored.record | place, stored.tokenizer, vectors)


def replaced(config: ConfigDict, stored: Run, origins: Collection[str]) -> list[str]:
    """Those of `origins` that now name another agent than the one that `stored` trained with."""
    was = stored.record["inputs"]
    return [
        key
        for key, run in origin_runs(config, origins).items()
        if not (run.is_known_as(was.get(key)) if run else was.get(key) is None)
    ]


def steps_of(train: ConfigDict, examples_per_epoch: int) -> int:
    return train.steps or math.ceil(train.epochs * (examples_per_epoch / train.batch_size))


def require_not_past(run: Run, steps: int) -> None:
    saved = max(checkpoints.latest_step(folder) or 0 for folder in run.groups)
    if saved > steps:
        raise UsageError(f"{run.folder} is at step {saved}, past the {steps} asked for")


def record_changes(run: Run, step: int) -> None:
    """Before `run` is saved over the config that it had until `step`."""
    was, now = flatten(Run.open(run.folder).config), flatten(run.config)
    for key in ADJUSTABLE:
        if was[key] != now[key]:
            change = {"after_step": step, "setting": key, "was": was[key], "now": now[key]}
            run.record.setdefault("changes", []).append(change)
