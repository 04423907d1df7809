"""Copies a remote dataset to this host, once, since memory maps need a local disk."""

import shutil
from collections.abc import Callable
from pathlib import Path

import filelock

from input_pipeline import locations
from input_pipeline.errors import InputError
from input_pipeline.storage import files

_SPARE_BYTES = 2**30  # A boot disk that is quite full stops the whole machine.


def staged(remote: Path, name: str, verify: Callable[[Path], None]) -> Path:
    """Returns the local copy of a remote folder, making it in the cache if it is not there.

    The copy gets its `name` only once `verify` has passed it. Refuses if the disk lacks room.
    """
    local = locations.cache_folder() / "datasets" / name
    local.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(local.with_suffix(".lock")):  # A host may run a process per GPU.
        if not local.exists():
            with files.replacing(local) as partial:
                _require_room(remote, local.parent)
                locations.copy(remote, partial)
                verify(partial)
    return local


def _require_room(remote: Path, cache: Path) -> None:
    needed, free = locations.size(remote) + _SPARE_BYTES, shutil.disk_usage(cache).free
    if needed > free:
        raise InputError(
            remote,
            f"a copy needs {needed / 1e9:.1f} GB, and {cache} has {free / 1e9:.1f} GB free. Set "
            "XDG_CACHE_HOME to a larger disk, or prepare with --max_regions and --only_images_of",
        )
