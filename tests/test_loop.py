"""The loop, on a linear regression that compiles at once."""

import dataclasses
import os
import signal

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from helpers import read_rows

from guesswhat_jax.errors import DivergedError, StoppedError
from guesswhat_jax.tasks.task import Loss
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.loop import Job, train
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.schedule import Schedule
from guesswhat_jax.training.step import Learner


@dataclasses.dataclass(frozen=True)
class Regression:
    def build(self, rngs):
        return nnx.Linear(2, 1, rngs=rngs)

    def loss(self, model, objective, batch, length, key):
        errors = model(batch["x"])[:, 0] - batch["x"].sum(1)
        return Loss(jnp.square(errors).sum(), jnp.float32(len(errors)))


LEARNER = Learner(Regression(), Optimiser(1.0, 0.01, 0.99, 1e-6, 1), Devices())
SCHEDULE = Schedule(
    steps=20, learning_rate=0.05, schedule_steps=20, warmup=0.2, final_rate=0.1,
    validate_every=5, checkpoint_every=100, log_every=3, patience=0,
)  # fmt: skip


def job(folder, seeds=(0,), on_step=lambda step, batch: None, scores=None, **schedule):
    """`scores` lists each validation's scores. By default they follow the true error."""
    scripted = iter(scores or ())

    def feed(start, stop, params):
        for step in range(start, stop):
            batch = {
                "x": np.float32(
                    [np.random.default_rng([s, step]).normal(size=(4, 2)) for s in seeds]
                )
            }
            on_step(step, batch)
            yield "fit", 0, batch

    def validate(params):
        error = np.abs(np.asarray(params["kernel"]) - 1).sum((1, 2))
        return {"score": np.array(next(scripted, -error), float)}

    folder.mkdir(exist_ok=True)
    return Job(folder, LEARNER, dataclasses.replace(SCHEDULE, **schedule), seeds, feed, validate)


def best_kernel(folder, members=1):
    return np.asarray(
        checkpoints.load_best(folder, LEARNER.state_shapes(members)["params"])["kernel"]
    )


def outcome(folder):
    return best_kernel(folder).tobytes(), (folder / "metrics.jsonl").read_text()


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(job(folder))
    return folder


def test_it_learns_and_logs(uninterrupted):
    rows = read_rows(uninterrupted / "metrics.jsonl")
    scores = {row["step"]: row["score"] for row in rows if row["phase"] == "valid"}
    assert list(scores) == [5, 10, 15, 20] and scores[20] > scores[5]
    rates = {row["step"]: row["learning_rate"] for row in rows if row["phase"] == "train"}
    assert (rates[3], rates[12]) == pytest.approx((0.05 * 3 / 4, 0.05 * 0.55))
    assert sum(path.stat().st_size for path in (uninterrupted / "tensorboard").iterdir()) > 500


def test_a_crash_resumes_to_the_same_bits(tmp_path, uninterrupted):
    def crash(step, batch):
        if step == 14:
            raise OSError("power cut")

    with pytest.raises(OSError, match="power cut"):
        train(job(tmp_path, on_step=crash))
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 15, "pha')
    train(job(tmp_path))
    assert outcome(tmp_path) == outcome(uninterrupted)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_between_validations(tmp_path, uninterrupted, number):
    with pytest.raises(StoppedError, match="saved at step 8"):
        train(job(tmp_path, on_step=lambda step, _: step == 7 and os.kill(os.getpid(), number)))
    train(job(tmp_path))
    assert outcome(tmp_path) == outcome(uninterrupted)


def test_extending_a_run_does_not_rewrite_its_past(tmp_path, uninterrupted):
    train(job(tmp_path, steps=10))
    train(job(tmp_path))
    assert outcome(tmp_path) == outcome(uninterrupted)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(
    tmp_path, uninterrupted
):
    with pytest.raises(DivergedError, match=r"not finite at step 15.*step 10 is kept"):
        train(job(tmp_path, on_step=lambda step, batch: step == 14 and batch["x"].fill(np.nan)))
    assert checkpoints.latest_step(tmp_path) == checkpoints.best_step(tmp_path) == 10
    train(job(tmp_path))
    assert outcome(tmp_path) == outcome(uninterrupted)


def test_each_member_has_its_own_patience_and_best_parameters(tmp_path):
    scores = [[5, 1], [4, 2], [4, 3], [9, 0], [9, 0], [9, 9]]
    progress = train(job(tmp_path / "both", (0, 1), scores=scores, steps=30, patience=2))
    assert [(m.best_step, m.last_step) for m in progress.members] == [(5, 15), (15, 25)]
    assert progress.step == 25
    for seed, steps in ((0, 5), (1, 15)):
        train(job(tmp_path / str(seed), (seed,), scores=[[1], [2], [3]], steps=steps))
        np.testing.assert_allclose(
            best_kernel(tmp_path / "both", 2)[seed], best_kernel(tmp_path / str(seed))[0], atol=1e-6
        )


def test_a_best_checkpoint_ahead_of_the_latest_is_rolled_back(tmp_path):
    train(job(tmp_path, scores=[[1], [2]], steps=10))
    (tmp_path / checkpoints.LATEST / "10").rename(tmp_path / "never committed")
    train(job(tmp_path, scores=[[0]], steps=10))
    assert checkpoints.best_step(tmp_path) == 5
