"""All use of Orbax's checkpoints. `latest` resumes a run, and everything else loads `best`."""

import dataclasses
import json
import logging
import re
import zlib
from collections.abc import Container
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training import hosts
from guesswhat_jax.training.schedule import Member, Progress
from guesswhat_jax.training.step import State

logger = logging.getLogger(__name__)

BEST, LATEST = "checkpoints/best", "checkpoints/latest"
_COMMITTED, _METADATA = "commit_success.txt", "_CHECKPOINT_METADATA"
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large")

# Each of Orbax's threads would log its own traceback of a full disk. `close` reports it once.
logging.getLogger("absl").addFilter(lambda record: not _NO_ROOM.search(record.getMessage()))


class DamagedError(UsageError):
    """A checkpoint does not load, or not to the numbers that were saved."""


class Checkpoints:
    """A run's checkpoints, which are saved in the background. `close` waits for them."""

    def __init__(self, run: Path, owner: str) -> None:
        """Each checkpoint names its `owner`, so that no other run takes it for its own."""
        self._owner = owner
        self._latest, self._best = _absolute(run) / LATEST, _absolute(run) / BEST
        self._best_step: int | None = None
        self._pending: list[Any] = []

    def save(self, state: State, best: Params, progress: Progress) -> None:
        """Starts saving `latest`, and `best` too if a member has improved since it was saved.

        It first waits for the save before.
        """
        self.close()
        self._save_best(best, progress)
        tree = {"state": state, "best": best}
        self._save(self._latest / str(progress.step), tree, dataclasses.asdict(progress))

    def restore(self, shapes: State) -> tuple[State, Params, Progress] | None:
        """Returns the state, best parameters and progress of the newest intact checkpoint.

        Newer, damaged ones are removed. If all are damaged, it raises `DamagedError` and removes
        nothing. If no `latest` was ever finished, it clears both folders and returns None.
        """
        steps = _steps(self._latest)
        if not steps:
            hosts.make_folder(self._latest)  # `best` alone marks a pruned run.
            _keep_only(self._latest, ())
            _keep_only(self._best, ())
            return None
        while True:
            folder = self._latest / str(steps[-1])
            try:
                tree, saved = _load(folder, {"state": shapes, "best": shapes["params"]}, "members")
                break
            except DamagedError as error:
                steps.pop()
                if not steps:
                    raise
                logger.warning("%s. Going back to step %d", error, steps[-1])
        members = [Member(**member) for member in saved["members"]]
        progress = Progress(members, saved["step"], saved["window"])
        _keep_only(self._latest, steps)
        self._restore_best(tree["best"], shapes["params"], progress)
        return tree["state"], tree["best"], progress

    def close(self) -> None:
        """Waits for the saves in flight, and raises `OSError` if one of them failed.

        Older checkpoints go only once the newer ones are whole. Two of `latest` are kept.
        """
        if not self._pending:
            return
        pending, self._pending = self._pending, []
        if failures := [failure for failure in map(_failure, pending) if failure]:
            raise _unsaved(self._latest, failures[0])
        _keep_only(self._latest, _steps(self._latest)[-2:])
        _keep_only(self._best, [self._best_step])

    def _restore_best(self, best: Params, shapes: Params, progress: Progress) -> None:
        """A killed run may have saved only one of `best` and `latest`."""
        try:
            _load(self._best / str(progress.last_improvement), shapes)
            self._best_step = progress.last_improvement
        except DamagedError:
            self._best_step = None
        _keep_only(self._best, [self._best_step])
        self._save_best(best, progress)

    def _save_best(self, best: Params, progress: Progress) -> None:
        if progress.last_improvement != self._best_step:
            self._best_step = progress.last_improvement
            self._save(self._best / str(self._best_step), best, {})

    def _save(self, folder: Path, tree: Any, facts: dict[str, Any]) -> None:
        facts |= {"owner": self._owner}
        facts |= {"checksum": _checksum(tree, facts)}
        options = ocp.Context()
        # Loading needs none of it, and on NFS the other hosts would wait a minute for its folder.
        options.array.saving.array_metadata_store = None
        try:
            with options:
                self._pending.append(ocp.save_async(folder, tree, custom_metadata=facts))
        except OSError as error:
            raise _unsaved(folder, error) from error


def latest_step(run: Path) -> int | None:
    """Returns the step of the newest finished `latest` checkpoint, or None if there is none."""
    return max(_steps(run / LATEST), default=None)


def best_step(run: Path) -> int:
    """Returns the step of the run's best checkpoint, and refuses a run that has none yet."""
    if not (steps := _steps(run / BEST)):
        raise UsageError(f"{run} has no validated checkpoint yet: train it first")
    return steps[-1]


def best_checksum(run: Path, step: int) -> object:
    """Returns a value that identifies the best parameters at `step`, without loading them."""
    folder = run / BEST / str(step)
    if (facts := _facts(folder)) is None:
        raise DamagedError(f"{folder} is damaged: its metadata cannot be read")
    return facts.get("checksum") or (folder / _METADATA).read_text()  # Release 0.1.0 wrote none.


def owners(run: Path, kind: str) -> dict[Path, str | None]:
    """Returns the owner that each checkpoint of a `kind`, `BEST` or `LATEST`, names.

    Checkpoints whose metadata is damaged are left out. Those in format 1 name none, and give None.
    """
    folders = (run / kind / str(step) for step in _steps(run / kind))
    return {f: facts.get("owner") for f in folders if (facts := _facts(f)) is not None}


def load_best(run: Path, shapes: Params, step: int) -> Params:
    """Returns every member's best parameters, and refuses a `step` that has been replaced.

    It writes nothing, so the run may be read-only or still training.
    """
    if hosts.anyone(step not in _steps(run / BEST)):
        raise UsageError(f"{run} is training, and has just replaced its best checkpoint: try again")
    return _load(_absolute(run) / BEST / str(step), shapes)[0]


def _load(folder: Path, shapes: Any, *needed: str) -> tuple[Any, dict[str, Any]]:
    """Each host reads its shards alone, so that none waits for one that has met damage."""
    alone, host, cause, misfit = ocp.Context(), jax.process_index(), "", ""
    alone.multiprocessing.primary_host, alone.multiprocessing.active_processes = host, {host}
    try:
        with alone:
            stored = ocp.metadata(folder)
            facts, misfit = stored.custom_metadata or {}, _misfit(stored.metadata, shapes)
            tree = None if misfit else ocp.load(folder, shapes)
        if any(fact not in facts for fact in needed):
            cause = "its metadata cannot be read"
    except Exception as error:  # Orbax raises many types, and wraps some in a bare Exception.
        cause = _first_line(error)
    if hosts.anyone(bool(cause)):
        raise DamagedError(f"{folder} is damaged: {cause or 'another host cannot read it'}")
    if misfit:
        raise UsageError(f"{folder} is of another model than its run's config describes: {misfit}")
    saved = facts.pop("checksum", None)  # Release 0.1.0 wrote none.
    if saved is not None and saved != _checksum(tree, facts):
        raise DamagedError(f"{folder} is damaged: its numbers differ from those that were saved")
    return tree, facts


def _misfit(stored: Any, wanted: Any) -> str:
    """The first parameter that only one of them has, or that has two shapes."""
    found, expected = (
        {name: leaf.shape for name, leaf in tree.get("best", tree).items()}
        for tree in (stored, wanted)
    )
    for name in expected | found:
        if found.get(name) != expected.get(name):
            return f"{name} is {found.get(name, 'absent')}, not {expected.get(name, 'absent')}"
    return ""


def _facts(folder: Path) -> dict[str, Any] | None:
    try:
        return json.loads((folder / _METADATA).read_bytes())["custom_metadata"] or {}
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _checksum(tree: Any, facts: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([sum_of_bits(tree), facts], sort_keys=True).encode())


def sum_of_bits(tree: Any) -> int:
    """Returns the sum of a tree's 32-bit values, each read as an unsigned integer.

    The sum wraps around, and so is the same on every mesh.
    """
    if jax.default_backend() == "cpu" and jax.process_count() == 1:  # Compiling would take longer.
        return int(_wrapping_sum(np, jax.device_get(tree)))
    return int(_on_devices(jnp, tree))


def _wrapping_sum(library: Any, tree: Any) -> Any:
    sums = [leaf.view(np.uint32).sum(dtype=np.uint32) for leaf in jax.tree.leaves(tree)]
    return library.stack(sums).sum(dtype=np.uint32)


_on_devices = jax.jit(_wrapping_sum, static_argnums=0)


def _absolute(run: Path) -> Path:
    return run.resolve() if isinstance(run, Path) else run  # A gs:// path is not a `Path`.


def _steps(folder: Path) -> list[int]:
    """Lists the checkpoints marked as finished. An object store has no rename to show that."""
    names = (marker.parent.name for marker in folder.glob(f"*/{_COMMITTED}"))
    return sorted(int(name) for name in names if name.isdecimal())


@hosts.on_first_host
def _keep_only(folder: Path, steps: Container[int | None]) -> None:
    for path in list(epath.Path(folder).glob("*")):
        step, dot, _ = path.name.partition(".")  # Orbax's unfinished folders have a suffix.
        if step.isdecimal() and path.is_dir() and (dot or int(step) not in steps):
            (path / _COMMITTED).unlink(missing_ok=True)  # First, in case this is cut short.
            path.rmtree()


def _failure(saving: Any) -> Exception | None:
    try:
        saving.result()
    except Exception as error:
        return error
    return None


def _unsaved(folder: Path, error: Exception) -> OSError:
    cause = no_room[0] if (no_room := _NO_ROOM.search(str(error))) else _first_line(error)
    return OSError(f"cannot save to {folder}, and earlier steps are kept: {cause}")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300] or type(error).__name__
