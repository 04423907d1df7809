"""A run's `metrics.jsonl` and TensorBoard events."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from etils import epath

from guesswhat_jax.errors import UsageError

METRICS_LOG = "metrics.jsonl"


class Log:
    """The writer of a run's `metrics.jsonl` and TensorBoard events."""

    def __init__(self, run: Path, resumed_step: int | None, writes: bool = True) -> None:
        """Drops what was logged after the checkpoint that the run resumes from.

        An object store cannot append, so its log is kept here and uploaded by `flush`. Hosts that
        do not write the run keep theirs here too.
        """
        self._run, self._writes = run, writes
        in_place = writes and isinstance(run, Path)
        self._folder = run if in_place else Path(tempfile.mkdtemp())
        if not in_place and (run / METRICS_LOG).exists():
            (self._folder / METRICS_LOG).write_bytes((run / METRICS_LOG).read_bytes())

        last_kept = -1 if resumed_step is None else resumed_step
        self._file = (self._folder / METRICS_LOG).open("a+b", buffering=0)
        kept = read = 0
        logged = b"" if resumed_step is None else (self._folder / METRICS_LOG).read_bytes()
        for number, line in enumerate(logged.splitlines(keepends=True), start=1):
            if not line.endswith(b"\n") or (line.strip() and self._step(line, number) > last_kept):
                break
            read += len(line)
            kept = read if line.strip() else kept
        self._file.truncate(kept)
        self.tensorboard = self._folder / "tensorboard"
        self.tensorboard.mkdir(exist_ok=True)
        from guesswhat_jax.training.events import (
            Events,  # Slow to import, and only training needs it.
        )

        self._events = Events(self.tensorboard, last_kept + 1)

    def write(self, step: int, phase: str, values: Mapping[str, np.ndarray | float]) -> None:
        """Appends a line to `metrics.jsonl`, and writes the same values to TensorBoard.

        An array holds one value per member. A single member's is written as a plain number.
        """
        lists = {name: np.atleast_1d(values[name]).tolist() for name in sorted(values)}
        plain = {name: each[0] if len(each) == 1 else each for name, each in lists.items()}
        self._file.write(json.dumps({"step": step, "phase": phase, **plain}).encode() + b"\n")
        for name, each in lists.items():
            for member, value in enumerate(each):
                suffix = f"/member_{member}" if len(each) > 1 else ""
                self._events.add(step, f"{phase}/{name}{suffix}", value)
        self._events.flush()

    def write_speed(self, step: int, values: Mapping[str, float]) -> None:
        """Writes timings to TensorBoard alone, since they differ from run to run."""
        for name, value in values.items():
            self._events.add(step, f"speed/{name}", value)

    def flush(self) -> None:
        """Writes the log to disk, and uploads it if the run is in an object store.

        Call it before each checkpoint, so that no checkpoint is ahead of its log.
        """
        os.fsync(self._file.fileno())
        self._events.flush()
        if self._writes and self._folder != self._run:
            for path in filter(Path.is_file, self._folder.rglob("*")):
                target = epath.Path(self._run, path.relative_to(self._folder))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(path.read_bytes())

    def close(self) -> None:
        """Closes the files and removes any temporary copy, without uploading it."""
        self._file.close()
        self._events.close()
        if self._folder != self._run:
            shutil.rmtree(self._folder)

    def _step(self, line: bytes, number: int) -> int:
        try:
            return int(json.loads(line)["step"])
        except (ValueError, KeyError, TypeError):
            cause = "not a line that training wrote: remove it"
            raise UsageError(f"{self._run / METRICS_LOG}, line {number}: {cause}") from None


def in_words(counts: Mapping[str, object]) -> str:
    """Returns the numbers that are not zero, with their names, as one line for the terminal."""
    parts = [
        in_words(value) if isinstance(value, Mapping) else f"{name.replace('_', ' ')} {value:.10g}"
        for name, value in counts.items()
        if value and isinstance(value, Mapping | int | float)
    ]
    return ", ".join(filter(None, parts))
