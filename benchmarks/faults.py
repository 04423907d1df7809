"""Kills an experiment at random moments, and checks that it ends as an undisturbed one does.

python -m benchmarks.faults SCRATCH_FOLDER [--kills 20] [--config.KEY=VALUE ...]
"""

import argparse
import bisect
import json
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from guesswhat_jax.api.settings import load_config
from guesswhat_jax.training import checkpoints

_COMPARED = ("results.json", "*/metrics.jsonl", "*/rounds/[!.]*", "evaluations/*/*/[!.]*")


class Moment(NamedTuple):
    """Told by the log and not by the clock, so that restarts do not shift it."""

    after: int  # A line of the undisturbed log.
    seconds: float


def run_with_faults(
    scratch: Path, kills: int, seed: int, overrides: Sequence[str]
) -> dict[str, Any]:
    experiment = ["experiment", "--config", "quickstart", *overrides]
    with _start([*experiment, "--workdir", scratch / "undisturbed"]) as process:
        timeline = [(time.monotonic(), _timeless(line)) for line in process.stderr or ()]
    _require_success(process, "".join(line for _, line in timeline))
    times, lines = zip(*((at, line) for at, line in timeline if line), strict=True)
    clock = sorted(random.Random(f"{seed} {n}").uniform(times[0], times[-1]) for n in range(kills))
    moments = [Moment(n := bisect.bisect(times, at) - 1, at - times[n]) for at in clock]

    # Saving often puts more kills inside a save, and must change no result.
    often = [f"--config.{s}.train.checkpoint_every=50" for s in load_config("quickstart").stages]
    disturbed = [*experiment, *often, "--workdir", scratch / "disturbed"]
    reached, killed_after = -1, []
    for moment in moments:
        reached, killed = _kill_at(disturbed, moment, lines, reached)
        killed_after += [lines[reached].strip()] * killed
    with _start(disturbed) as process:
        log = process.communicate()[1]
    _require_success(process, log)

    expected, found = (outcome(scratch / name) for name in ("undisturbed", "disturbed"))
    return {
        "kills": len(killed_after),
        "killed_after": killed_after,
        "compared": len(expected),
        "different": sorted(n for n in expected | found if expected.get(n) != found.get(n)),
    }


def outcome(study: Path) -> dict[str, object]:
    """Every result, parameter, optimiser moment and patience counter. Only timings are left out."""
    paths = [path for pattern in _COMPARED for path in study.glob(pattern)]
    found: dict[str, object] = {str(p.relative_to(study)): p.read_bytes() for p in paths}
    for run in (record.parent for record in study.glob("*/run.json")):
        latest = (run / checkpoints.LATEST / str(checkpoints.latest_step(run))).resolve()
        best = (run / checkpoints.BEST / str(checkpoints.best_step(run))).resolve()
        for name, folder in (("latest", latest), ("best", best)):
            for path, array in jax.tree.leaves_with_path(ocp.load(folder)):
                found[f"{run.name}/{name}{jax.tree_util.keystr(path)}"] = np.array(array).tobytes()
        progress = ocp.metadata(latest).custom_metadata
        # The checksum covers the seconds too.
        members = [member | {"seconds": None} for member in progress["members"]]
        found[f"{run.name}/progress"] = progress | {"members": members, "checksum": None}
    return found


def _kill_at(
    arguments: list[Any], moment: Moment, lines: Sequence[str], reached: int
) -> tuple[int, bool]:
    """Returns the furthest line logged so far, and whether the kill came before the end."""
    log = ""
    with _start(arguments) as process:
        timer = threading.Timer(moment.seconds, process.kill)
        for line in process.stderr or ():
            log += line
            if (said := _timeless(line)) and said in lines[reached + 1 :]:
                reached = lines.index(said, reached + 1)
                if reached > moment.after:  # It ran faster than the undisturbed one.
                    process.kill()
            if reached >= moment.after and timer.ident is None:
                timer.start()
        timer.cancel()
    if process.returncode >= 0:
        _require_success(process, log)
    return reached, process.returncode < 0


def _timeless(line: str) -> str:
    """What is left is the same on every run. A resumed run compiles at other steps."""
    return "" if "compiling" in line else re.sub(r", [\d,.]+ examples/s.*", "", line)


def _start(arguments: list[Any]) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "guesswhat_jax", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def _require_success(process: subprocess.Popen[str], log: str) -> None:
    if process.returncode:
        raise SystemExit(f"the experiment failed by itself:\n{log}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    flags, settings = parser.parse_known_args()
    if any(flags.scratch.glob("*")):
        parser.error(f"{flags.scratch} is not empty")
    report = run_with_faults(flags.scratch, flags.kills, flags.seed, settings)
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["different"]))
