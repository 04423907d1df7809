"""What a run was made from: its settings, and the content of the files and runs that they name."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.plugins import STAGES
from guesswhat_jax.runs.input_files import checksums
from guesswhat_jax.runs.run import Run
from guesswhat_jax.settings.config import flatten
from guesswhat_jax.settings.setting import Role
from input_pipeline.locations import location, resolved
from input_pipeline.storage import files


def in_role(config: ConfigDict, *roles: Role) -> dict[str, Any]:
    """Returns the values of a stage's settings that have one of these roles."""
    settings = STAGES.find(config.task).settings_of(config)
    return {k: v for k, v in flatten(config).items() if k in settings and settings[k].role in roles}


def fixed_settings(config: ConfigDict) -> dict[str, Any]:
    """Returns those that may not change. Paths are left out, and compared by what they hold."""
    return in_role(config, Role.FIXED, Role.CODE, Role.WEIGHTS)


def input_checksums(config: ConfigDict, vectors: Any) -> dict[str, Any]:
    """Returns what the config's files hold. Of GloVe's, only the labels' `vectors` count."""
    inputs = {} if vectors is None else {"glove": files.digest(vectors.tolist())[:16]}
    for key, setting in STAGES.find(config.task).settings_of(config).items():
        inputs |= checksums(key, setting, config[key])
    return inputs


def origin_runs(config: ConfigDict, but: Collection[str] = ()) -> dict[str, Run | None]:
    """Returns the run of each setting that names one, or None if the setting is empty. A resumed
    run has its own copies, so one that is gone is left out."""
    return {
        key: Run.open(location(path)) if path else None
        for key, path in in_role(config, Role.RUN).items()
        if key not in but and (not path or location(path).exists())
    }


def make_paths_absolute(config: ConfigDict) -> None:
    """Changes those that evaluation may read again, from any working directory."""
    for key, value in in_role(config, Role.DATA, Role.PLACE).items():
        several = isinstance(value, list)
        paths = [str(resolved(location(path))) for path in (value if several else [value]) if path]
        config.update_from_flattened_dict({key: tuple(paths) if several else "".join(paths)})


def paths_from(folder: Path, config: ConfigDict) -> dict[str, str]:
    """Returns those paths from a run's folder, to find them if they are moved along with it."""
    paths = in_role(config, Role.DATA, Role.PLACE).items()
    return {k: os.path.relpath(p, resolved(folder)) for k, p in paths if p and isinstance(p, str)}
