"""Times training and self-play beside PyTorch, and writes speed.json and speed.md.

python -m benchmarks --out FOLDER
"""

import argparse
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.comparison import check_same_function, compare, measure_device
from benchmarks.entries import ENTRIES
from benchmarks.worker import Worker
from input_pipeline import files

_WITH_TENSORFLOW = ("feeding", "generator_loss")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=ENTRIES + _WITH_TENSORFLOW)
    parser.add_argument("--repeats", type=int, default=3)
    flags = parser.parse_args()
    if flags.repeats < 1 or not importlib.util.find_spec("torch"):
        parser.error("this needs the torch extra, and --repeats of at least 1")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The peer shares the GPU.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # Compile times are a first run's.
    names = flags.only or ENTRIES + _WITH_TENSORFLOW * bool(importlib.util.find_spec("tensorflow"))

    with Worker("ours") as ours, Worker("peer.contenders") as peer:
        for name in filter(ENTRIES.__contains__, names):
            check_same_function(name, ours, peer)
    versions = {name: metadata.version(name) for name in ("jax", "flax", "torch")}
    results: dict[str, Any] = {
        "device": measure_device() | {"cores": os.cpu_count(), "machine": platform.machine()},
        "versions": versions | {"python": platform.python_version()},
    }
    for name in names:
        print(f"timing {name}", file=sys.stderr)
        if name in ENTRIES:
            results[name] = compare(name, results["device"], flags.repeats)
        else:
            with Worker(name) as worker:
                results[name] = worker.call("measure")
        files.write_json(flags.out / "speed.json", results)
        files.write_lines(flags.out / "speed.md", _table(results))
    print(*_table(results), sep="\n")


def _table(results: dict[str, Any]) -> Iterator[str]:
    def speed(side: dict[str, Any]) -> str:
        low, high = side["spread"]
        return f"{side['per_second']:.3g} ({low:.3g} to {high:.3g}), {side['precision']}"

    yield "| Work | Ours, per second | Peer | Ratio | Compiling | GB, ours / peer | Of peak |"
    yield "|---" * 7 + "|"
    for name in filter(results.__contains__, ENTRIES):
        entry, ours = results[name], results[name]["ours"]
        for title in (key for key in entry if key.startswith("peer")):
            cells = [
                f"{name}{title.removeprefix('peer')}, {entry['unit']}",
                speed(ours),
                speed(entry[title]),
                f"{entry[title]['ratio']:.2f}",
                f"{entry['compile_seconds']:.0f} s",
                f"{ours['peak_bytes'] / 1e9:.1f} / {entry[title]['peak_bytes'] / 1e9:.1f}",
                f"{entry['share_of_matmul_rate']:.0%}",
            ]
            yield f"| {' | '.join(cells)} |"
    yield ""
    for name in (*_WITH_TENSORFLOW, "device", "versions"):
        yield f"- {name}: {results.get(name, 'not measured')}"


if __name__ == "__main__":
    main()
