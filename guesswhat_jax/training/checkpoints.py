"""Orbax, behind one module. `latest` resumes a run, and `best` is what everything else loads."""

import dataclasses
from pathlib import Path
from typing import Any

from orbax.checkpoint import v1 as ocp

from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.task import Params
from guesswhat_jax.training.schedule import Member, Progress
from guesswhat_jax.training.step import State

BEST = Path("checkpoints", "best")
LATEST = Path("checkpoints", "latest")


class Checkpoints:
    """Saves in the background. `close` waits for what is in flight."""

    def __init__(self, run: Path) -> None:
        self._latest, self._best = _writer(run / LATEST, keep=2), _writer(run / BEST, keep=1)
        self._pending: list[Any] = []

    def save(self, state: State, best: Params, progress: Progress) -> None:
        self._wait()
        self._save_best(best, progress)
        self._pending.append(
            self._latest.save_async(
                progress.step,
                {"state": state, "best": best},
                force=True,
                custom_metadata=dataclasses.asdict(progress),
            )
        )

    def restore(self, shapes: State) -> tuple[State, Params, Progress] | None:
        """Also brings `best` into line, since a killed run may have saved only one of the two."""
        if self._latest.latest is None:
            self._drop_best_after(-1)
            return None
        step = self._latest.latest.step
        saved = self._latest.load(step, {"state": shapes, "best": shapes["params"]})
        progress = _progress(self._latest.metadata(step).custom_metadata)
        self._drop_best_after(step)
        self._save_best(saved["best"], progress)
        return saved["state"], saved["best"], progress

    def close(self) -> None:
        self._wait()
        self._latest.close()
        self._best.close()

    def _save_best(self, best: Params, progress: Progress) -> None:
        step = progress.last_improvement
        if step is not None and (self._best.latest is None or self._best.latest.step != step):
            self._pending.append(self._best.save_async(step, best, force=True))

    def _drop_best_after(self, step: int) -> None:
        for checkpoint in list(self._best.checkpoints):
            if checkpoint.step > step:
                self._best.delete(checkpoint.step)

    def _wait(self) -> None:
        while self._pending:
            self._pending.pop().result()  # Raises if the save failed.


def latest_step(run: Path) -> int | None:
    return _newest(run / LATEST)


def best_step(run: Path) -> int:
    if (step := _newest(run / BEST)) is None:
        raise UsageError(f"{run} has no validated checkpoint yet: train it first")
    return step


def load_best(run: Path, shapes: Params) -> Params:
    """Writes nothing, so the run may be read-only or still training."""
    folder = (run / BEST / str(best_step(run))).resolve()
    try:
        return ocp.load(folder, shapes)
    except Exception as error:  # Orbax raises many types, and wraps some in a bare Exception.
        raise UsageError(f"{folder} is damaged: {str(error).splitlines()[0]}") from error


def _newest(folder: Path) -> int | None:
    """Orbax gives a checkpoint its plain number only once it is whole."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), default=None)


def _writer(folder: Path, keep: int) -> Any:
    policy = ocp.training.preservation_policies.LatestN(keep)
    return ocp.training.Checkpointer(
        folder.resolve(), preservation_policy=policy, cleanup_tmp_directories=True
    )


def _progress(saved: dict[str, Any]) -> Progress:
    members = [Member(**member) for member in saved["members"]]
    return Progress(members, saved["step"], saved["window"])
