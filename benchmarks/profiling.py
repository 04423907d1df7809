"""Prints where a CPU spends one of our training steps.

taskset -c 0 python -m benchmarks.profiling vlp_train

On one core no two operations overlap, so their shares add up.
"""

import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import jax

from benchmarks.speed import entries
from benchmarks.speed.ours import Trainer
from guesswhat_jax.commands.allocator import reuse_freed_memory

_COPIES = ("copy", "transpose", "dynamic", "wrapped_broadcast", "concatenate")


def profile(name: str, folder: Path) -> dict[str, float]:
    """Eigen's matmuls run outside their events, so matmuls are what the other kinds leave."""
    config, overrides, *_ = entries.timed(name, on_cpu=True).arguments
    trainer = Trainer(folder, config, overrides, steps=1)
    trainer.run()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder / "trace", profiler_options=options):
        start = time.perf_counter_ns()
        trainer.run()
        elapsed = time.perf_counter_ns() - start
    (path,) = folder.glob("trace/**/*.xplane.pb")
    shares: dict[str, float] = defaultdict(float)
    for plane in jax.profiler.ProfileData.from_file(str(path)).planes:
        for event in (event for line in plane.lines for event in line.events):
            if kind := _kind(event.name):
                shares[kind] += event.duration_ns / elapsed
    return {"matmuls and reductions": 1 - sum(shares.values()), **shares}


def _kind(operation: str) -> str | None:
    if operation.startswith(("ynn", "end:")) or "::" in operation:
        return None
    if any(word in operation for word in _COPIES):
        return "copies and transposes"
    return "elementwise, with Adam" if "fusion" in operation or "wrapped" in operation else None


if __name__ == "__main__":
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        for title, share in profile(sys.argv[1], Path(scratch)).items():
            print(f"{share:4.0%} {title}")
