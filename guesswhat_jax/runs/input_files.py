"""What the files that a config names hold, so that a run can tell when one has changed."""

from pathlib import Path
from typing import Any

from guesswhat_jax.settings.setting import Role, Setting
from input_pipeline.errors import InputError
from input_pipeline.locations import location
from input_pipeline.storage import files


def checksums(key: str, setting: Setting, value: Any) -> dict[str, Any]:
    """Returns one setting's entries for a run's record. Weights that are not here have none,
    since they may be a hub name, or be gone."""
    if setting.role is Role.WEIGHTS and value and Path(value).exists():
        return {f"the content of {key}": _checksum(Path(value), "[!.]*")}
    if setting.role is not Role.DATA:
        return {}
    paths = [location(p) for p in (value if isinstance(value, list | tuple) else [value]) if p]
    found = {key: [_checksum(path, *setting.patterns) for path in paths]}
    if setting.more_patterns:
        found[f"the rest of {key}"] = [_checksum(path, *setting.more_patterns) for path in paths]
    return found


def _checksum(path: Path, *patterns: str) -> str:
    if not path.exists():
        raise InputError(path, "no such file or folder")
    parts = [path]
    if path.is_dir():
        parts = sorted(p for pattern in patterns for p in path.glob(pattern) if not p.is_dir())
    return files.digest(list(map(files.checksum, parts)))[:16]
