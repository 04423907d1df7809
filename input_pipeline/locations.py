"""Paths on a local disk or in an object store such as gs://, through etils' path layer."""

import os
import posixpath
import shutil
import sys
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, cast

# etils would prefer TensorFlow's client, which loses empty files and raises no OSError. It reads
# this once, when it first touches any path.
os.environ["EPATH_USE_TF"] = "false"


def location(text: str | PathLike[str]) -> Path:
    """A remote path offers the part of `Path` that an object store can."""
    if not is_remote(text):
        return Path(text)
    import fsspec  # These two are slow to import.
    from etils import epath

    # A remembered listing would hide what other hosts, and Orbax's own client, have written since.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return cast(Path, epath.Path(text))


def bucket_errors() -> tuple[type[Exception], ...]:
    """What Cloud Storage's client raises beside OSError, if it is in use."""
    if not sys.modules.get("gcsfs"):
        return ()
    from aiohttp import ClientError
    from gcsfs.retry import ChecksumError, HttpError
    from google.auth.exceptions import GoogleAuthError

    return ClientError, ChecksumError, HttpError, GoogleAuthError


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


def size(path: Path) -> int:
    """In bytes, of a file or of all the files in a folder."""
    found: list[Any] = [file.stat() for file in _files(path)]
    return sum(each.length if is_remote(path) else each.st_size for each in found)


def remove_folder(folder: Path) -> None:
    if folder.exists():
        cast(Any, folder).rmtree() if is_remote(folder) else shutil.rmtree(folder)


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir(), key=lambda child: (not child.is_dir(), child.name)):
        yield from _files(child)
