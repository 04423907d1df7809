"""Copies a remote dataset to this host, once, since memory maps need a local disk."""

from collections.abc import Callable
from pathlib import Path

import filelock

from input_pipeline import files, locations


def staged(remote: Path, name: str, verify: Callable[[Path], None]) -> Path:
    """The local copy. It gets its name only once `verify` has passed it."""
    local = locations.cache_folder() / "datasets" / name
    local.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(local.with_suffix(".lock")):  # A host may run a process per GPU.
        if not local.exists():
            with files.replacing(local) as partial:
                locations.copy(remote, partial)
                verify(partial)
    return local
