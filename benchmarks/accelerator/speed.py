"""One row of the speed table beside PyTorch, or the feed's speed."""

import os
from pathlib import Path

from benchmarks.accelerator import Results
from benchmarks.speed.comparison import ENVIRONMENT, check_same_function, compare, measure_device
from benchmarks.speed.entries import ENTRIES
from benchmarks.speed.worker import Worker


def measure(scratch: Path, tiny: bool, name: str) -> Results:
    if name not in ENTRIES:
        with Worker(name) as worker:
            yield "speed", worker.call("measure", tiny)
        return
    os.environ.update(ENVIRONMENT)
    device = measure_device(tiny)
    yield "matmul FLOP/s", device["matmul_flops_per_second"]
    yield "speed", compare(name, device, repeats=3, tiny=tiny)
    # Last, so that a disagreement leaves the timings.
    with Worker("speed.ours") as ours, Worker("peer.contenders") as peer:
        check_same_function(name, ours, peer)
    yield "the peer computes what we do", {"passed": True}
