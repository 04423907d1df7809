"""Keeps two programs from writing one folder."""

import contextlib
import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.hosts import on_first_host, sharing
from input_pipeline.locations import is_remote

BEAT_SECONDS = 5.0


@contextlib.contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    """Makes a folder and holds its lock. Refuses one that another program is writing to."""
    with contextlib.ExitStack() as held:
        if not is_remote(folder):
            held.enter_context(sharing(folder))
        _take(folder, held)
        yield


@on_first_host
def _take(folder: Path, held: contextlib.ExitStack) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder / ".lock"
    try:
        held.enter_context(
            _lease(lock) if is_remote(folder) else filelock.FileLock(lock).acquire(blocking=False)
        )
    except TimeoutError:
        raise UsageError(f"another process is writing to {folder}") from None


@contextlib.contextmanager
def _lease(path: Path) -> Iterator[None]:
    """An object store has no locks. The holder keeps changing a file, and a dead one does not."""
    owner, released = uuid.uuid4().hex, threading.Event()

    def beat() -> str:
        path.write_text(text := f"{owner} {time.time()}")
        return text

    def require_quiet(text: str, beats: float) -> None:
        time.sleep(beats * BEAT_SECONDS)
        if path.exists() and path.read_text() != text:
            raise TimeoutError

    def keep() -> None:
        while not released.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # The next beat tries again.
                if path.read_text().partition(" ")[0] not in (owner, ""):
                    print(f"error: another process took over {path.parent}", file=sys.stderr)
                    os._exit(1)  # At once: a last checkpoint would land among the other's.
                beat()

    if path.exists():
        require_quiet(path.read_text(), beats=4)
    require_quiet(beat(), beats=0.5)  # Of two that start together, the later write wins.
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        path.unlink(missing_ok=True)
