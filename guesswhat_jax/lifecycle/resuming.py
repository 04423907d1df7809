"""Whether a stored run may go on with this config, and a record of what changed."""

import math
from collections.abc import Collection

from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.lifecycle import provenance
from guesswhat_jax.runs.run import Run
from guesswhat_jax.settings.setting import Role
from guesswhat_jax.stages.stage import Stage, open_stage
from guesswhat_jax.training import checkpoints
from input_pipeline.dataset import Dataset


def resumed(
    config: ConfigDict, dataset: Dataset, stored: Stage, but: Collection[str] = ()
) -> Stage:
    """Resolves `config` in place. The runs that the settings in `but` name are not compared."""
    record, folder = stored.run.record, stored.folder
    if config.task != stored.config.task:
        raise UsageError(f"{folder} is the run of a {stored.config.task}: use a new folder")
    provenance.make_paths_absolute(config)
    for key, setting in stored.settings_of(config).items():
        if setting.kept and config[key] == setting.value:
            config.update_from_flattened_dict({key: stored.config.get(key)})
    stored.resolve(config, stored.config)
    vectors = stored.label_vectors(config, record["labels"])
    was = provenance.fixed_settings(stored.config) | record["inputs"] | {"data": record["data"]}
    now = provenance.fixed_settings(config) | provenance.input_checksums(config, vectors)
    changes = [
        f"{key} was {was[key]!r} and is now {new!r}"
        for key, new in (now | {"data": dataset.fingerprint}).items()
        if was.get(key, new) != new
    ]
    changes += [f"{key} is not the run that it was" for key in replaced(config, stored.run, but)]
    if changes:
        raise UsageError(f"{folder} cannot resume: {'; '.join(changes)}. Use a new folder")
    for kind in (checkpoints.LATEST, checkpoints.BEST):
        stored.run.require_own_checkpoints(kind)
    if epoch := record.get("examples_per_epoch") or config.train.steps:
        require_not_past(stored.run, steps_of(config.train, epoch))
    record = record | {"paths_from_here": provenance.paths_from(folder, config)}
    return stored.with_run(config=config, record=record, label_vectors=vectors)


def replaced(config: ConfigDict, stored: Run, but: Collection[str] = ()) -> list[str]:
    """Returns the settings that now name another agent than the one that `stored` trained with."""
    was = stored.record["inputs"]
    runs = provenance.origin_runs(config, but).items()
    return [k for k, r in runs if not (r.is_known_as(was.get(k)) if r else was.get(k) is None)]


def steps_of(train: ConfigDict, examples_per_epoch: int) -> int:
    """Returns the length of a run."""
    return train.steps or math.ceil(train.epochs * (examples_per_epoch / train.batch_size))


def require_not_past(run: Run, steps: int) -> None:
    """Refuses to shorten a run to fewer steps than it has taken."""
    saved = max(checkpoints.latest_step(folder) or 0 for folder in run.groups)
    if saved > steps:
        raise UsageError(f"{run.folder} is at step {saved}, past the {steps} asked for")


def record_changes(run: Run, step: int) -> None:
    """Lists how `run` differs from the config that its folder had until `step`."""
    was = provenance.in_role(open_stage(run.folder).config, Role.ADJUSTABLE)
    for key, now in provenance.in_role(run.config, Role.ADJUSTABLE).items():
        if was[key] != now:
            change = {"after_step": step, "setting": key, "was": was[key], "now": now}
            run.record.setdefault("changes", []).append(change)
