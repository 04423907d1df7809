"""A run's `metrics.jsonl` and TensorBoard events."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter


class Log:
    def __init__(self, run: Path, resumed_step: int | None) -> None:
        """Drops what was logged after the checkpoint that the run resumes from."""
        path = run / "metrics.jsonl"
        last_kept = -1 if resumed_step is None else resumed_step
        self._file = path.open("a+b", buffering=0)
        kept = 0
        for line in path.read_bytes().splitlines(keepends=True):
            if not line.endswith(b"\n") or json.loads(line)["step"] > last_kept:
                break
            kept += len(line)
        self._file.truncate(kept)
        self._events = SummaryWriter(str(run / "tensorboard"), purge_step=last_kept + 1)

    def write(self, step: int, phase: str, values: Mapping[str, np.ndarray | float]) -> None:
        """An array holds one value per member. A single member's is written as a plain number."""
        lists = {name: np.atleast_1d(values[name]).tolist() for name in sorted(values)}
        plain = {name: each[0] if len(each) == 1 else each for name, each in lists.items()}
        self._file.write(json.dumps({"step": step, "phase": phase, **plain}).encode() + b"\n")
        for name, each in lists.items():
            for member, value in enumerate(each):
                suffix = f"/member_{member}" if len(each) > 1 else ""
                self._events.add_scalar(f"{phase}/{name}{suffix}", value, step)

    def close(self) -> None:
        self._file.close()
        self._events.close()


def in_words(counts: Mapping[str, object]) -> str:
    """The numbers that are not zero, for a line in the terminal."""
    parts = [
        in_words(value) if isinstance(value, Mapping) else f"{name.replace('_', ' ')} {value:.10g}"
        for name, value in counts.items()
        if value and isinstance(value, Mapping | int | float)
    ]
    return ", ".join(filter(None, parts))
