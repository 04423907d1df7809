"""Runs our code and the PyTorch peer in turn on the same work."""

import contextlib
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import entries
from benchmarks.speed.worker import Worker

ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The peer shares the GPU.
    "JAX_ENABLE_COMPILATION_CACHE": "false",  # Compile times are a first run's.
}
_PEER = "peer.contenders"


def check_same_function(name: str, ours: Worker, peer: Worker) -> None:
    """Losses and gradient norms over several updates, or whole greedy games."""
    entry = entries.checked(name)
    with _holding(ours, entry):
        work, expected = ours.ask("work"), ours.ask("run")
    for options in _peers(name).values():
        peer.hold(entry.contender, work, "float32", *options)
        for key, found in peer.ask("run").items():
            np.testing.assert_allclose(found, expected[key], rtol=2e-3, err_msg=f"{name}: {key}")


def measure_device(tiny: bool = False) -> dict[str, Any]:
    with Worker("speed.ours") as ours, Worker(_PEER) as peer:
        platform, kind = ours.call("device")
        size = 64 if tiny else 1536 if platform == "cpu" else 8192
        rates = {
            side: {
                dtype: worker.call("matmul_rate", dtype, size) for dtype in ("float32", "bfloat16")
            }
            for side, worker in (("jax", ours), ("torch", peer))
        }
    return {"platform": platform, "kind": kind, "matmul_flops_per_second": rates}


def compare(name: str, device: dict[str, Any], repeats: int, tiny: bool = False) -> dict[str, Any]:
    entry = entries.checked(name) if tiny else entries.timed(name, device["platform"] == "cpu")
    rates = device["matmul_flops_per_second"]
    # A precision whose matmuls run at under half speed cannot be the faster one.
    dtypes = [
        dtype for dtype, rate in rates["torch"].items() if 2 * rate > max(rates["torch"].values())
    ]
    others = _in_the_papers_layout(entry)
    with contextlib.ExitStack() as stack:
        workers = {"ours": stack.enter_context(Worker("speed.ours"))}
        stack.enter_context(_holding(workers["ours"], entry))
        for title in _peers(name):
            workers[title] = stack.enter_context(Worker(_PEER))
        work, precisions = workers["ours"].ask("work"), {}
        for title, options in _peers(name).items():
            its_work = others[title][0] if title in others else work
            precisions[title] = _hold_fastest(
                workers[title], entry.contender, its_work, dtypes, options
            )
        precisions["ours"], first = work.config["train"]["precision"], workers["ours"].timed()[0]
        seconds: dict[str, list[float]] = {title: [] for title in workers}
        for _ in range(repeats):
            for title, worker in workers.items():
                seconds[title].append(worker.timed()[0])
        count, flops = workers["ours"].ask("size")
        counts = dict.fromkeys(workers, count) | {title: n for title, (_, n) in others.items()}
        sides: dict[str, Any] = {
            title: {
                "per_second": counts[title] / statistics.median(seconds[title]),
                "spread": [counts[title] / end(seconds[title]) for end in (max, min)],
                "precision": precisions[title],
                "peak_bytes": worker.call("peak_bytes"),
            }
            for title, worker in workers.items()
        }
    for title in _peers(name):
        sides[title]["ratio"] = sides["ours"]["per_second"] / sides[title]["per_second"]
    median = statistics.median(seconds["ours"])
    return sides | {
        "ratio": sides["peer"]["ratio"],
        "unit": entry.unit,
        "compile_seconds": first - median,
        "share_of_matmul_rate": flops / median / max(r[precisions["ours"]] for r in rates.values()),
    }


def _peers(name: str) -> dict[str, tuple[bool, ...]]:
    second: dict[str, dict[str, tuple[bool, ...]]] = {
        "self_play": {"peer_caching_keys_and_values": (True,)},
        "questioner_epoch": {"peer_in_the_causal_layout": ()},
        "self_play_causal": {"peer_in_the_causal_layout": ()},
    }
    return {"peer": (), **second.get(name, {})}


def _in_the_papers_layout(entry: entries.Entry) -> dict[str, tuple[Any, float]]:
    """The first peer's work and its count, if it is not ours."""
    if not entry.in_the_papers_layout:
        return {}
    with (
        Worker("speed.ours") as ours,
        _holding(ours, entry._replace(arguments=entry.in_the_papers_layout)),
    ):
        return {"peer": (ours.ask("work"), ours.ask("count"))}


def _hold_fastest(peer: Worker, kind: str, work: Any, dtypes: list[str], options: tuple) -> str:
    """Leaves the peer warm, in the precision that it returns."""

    def warmed(dtype: str) -> Worker:
        peer.hold(kind, work, dtype, *options)
        peer.timed()
        return peer

    fastest = min(dtypes, key=lambda dtype: warmed(dtype).timed()[0]) if dtypes[1:] else dtypes[0]
    warmed(fastest)
    return fastest


@contextlib.contextmanager
def _holding(ours: Worker, entry: entries.Entry) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        ours.hold(entry.contender, Path(folder), *entry.arguments)
        yield
