"""The loop, on a linear regression that compiles at once."""

import os
import signal

import numpy as np
import pytest
from helpers import ROUNDING, read_rows
from regression import best_kernel, job, outcome

from guesswhat_jax.errors import DivergedError, StoppedError
from guesswhat_jax.training import checkpoints
from guesswhat_jax.training.loop import train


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
            best_kernel(tmp_path / "both", 2)[seed],
            best_kernel(tmp_path / str(seed))[0],
            atol=ROUNDING,
        )


def test_a_best_checkpoint_ahead_of_the_latest_is_rolled_back(tmp_path):
    train(job(tmp_path, scores=[[1], [2]], steps=10))
    (tmp_path / checkpoints.LATEST / "10").rename(tmp_path / "never committed")
    train(job(tmp_path, scores=[[0]], steps=10))
    assert checkpoints.best_step(tmp_path) == 5
