"""A run's `metrics.jsonl` and TensorBoard events."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from etils import epath
from tensorboardX import SummaryWriter

METRICS_LOG = "metrics.jsonl"


class Log:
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
        kept = 0
        for line in (self._folder / METRICS_LOG).read_bytes().splitlines(keepends=True):
            if not line.endswith(b"\n") or json.loads(line)["step"] > last_kept:
                break
            kept += len(line)
        self._file.truncate(kept)
        self.tensorboard = self._folder / "tensorboard"
        self._events = SummaryWriter(str(self.tensorboard), purge_step=last_kept + 1)

    def write(self, step: int, phase: str, values: Mapping[str, np.ndarray | float]) -> None:
        """An array holds one value per member. A single member's is written as a plain number."""
        lists = {name: np.atleast_1d(values[name]).tolist() for name in sorted(values)}
        plain = {name: each[0] if len(each) == 1 else each for name, each in lists.items()}
        self._file.write(json.dumps({"step": step, "phase": phase, **plain}).encode() + b"\n")
        for name, each in lists.items():
            for member, value in enumerate(each):
                suffix = f"/member_{member}" if len(each) > 1 else ""
                self._events.add_scalar(f"{phase}/{name}{suffix}", value, step)

    def write_speed(self, step: int, values: Mapping[str, float]) -> None:
        """To TensorBoard alone, since timings differ from run to run."""
        for name, value in values.items():
            self._events.add_scalar(f"speed/{name}", value, step)

    def flush(self) -> None:
        """Before each checkpoint, so that no checkpoint is ahead of its log."""
        os.fsync(self._file.fileno())
        self._events.flush()
        if self._writes and self._folder != self._run:
            for path in filter(Path.is_file, self._folder.rglob("*")):
                target = epath.Path(self._run, path.relative_to(self._folder))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(path.read_bytes())

    def close(self) -> None:
        self._file.close()
        self._events.close()
        if self._folder != self._run:
            shutil.rmtree(self._folder)


def in_words(counts: Mapping[str, object]) -> str:
    """The numbers that are not zero, for a line in the terminal."""
    parts = [
        in_words(value) if isinstance(value, Mapping) else f"{name.replace('_', ' ')} {value:.10g}"
        for name, value in counts.items()
        if value and isinstance(value, Mapping | int | float)
    ]
    return ", ".join(filter(None, parts))
