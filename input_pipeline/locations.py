"""Paths on a local disk or in an object store such as gs://, through etils' path layer."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, cast


def location(text: str | PathLike[str]) -> Path:
    """A remote path offers the part of `Path` that an object store can."""
    if not is_remote(text):
        return Path(text)
    from etils import epath  # Slow to import.

    return cast(Path, epath.Path(text))


def is_remote(path: str | PathLike[str]) -> bool:
    return str(path).startswith("gs://")


def resolved(path: Path) -> Path:
    """etils would resolve a remote path against the working directory."""
    if not is_remote(path):
        return path.resolve()
    return location(f"gs://{posixpath.normpath(str(path).removeprefix('gs://'))}")


def cache_folder() -> Path:
    """For what can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "guesswhat-jax")


def copy(source: Path, destination: Path) -> None:
    """Of a file or a folder. A folder's own files go last, since they vouch for its subfolders."""
    for path in _files(source):
        target = destination.joinpath(*path.parts[len(source.parts) :])
        target.parent.mkdir(parents=True, exist_ok=True)
        with path.open("rb") as reading, target.open("wb") as writing:
            shutil.copyfileobj(reading, writing, 2**24)


def remove_folder(folder: Path) -> None:
    if folder.exists():
        cast(Any, folder).rmtree() if is_remote(folder) else shutil.rmtree(folder)


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir(), key=lambda child: (not child.is_dir(), child.name)):
        yield from _files(child)
