"""An experiment's jobs on several threads."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from benchmarks.faults import outcome
from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.errors import StoppedError
from guesswhat_jax.experiments.side_by_side import Job, run_jobs
from guesswhat_jax.experiments.stages import stages_named
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.signals import stop_requests


@pytest.fixture
def one_cpu(monkeypatch):
    monkeypatch.setattr(Devices, "is_one_cpu", True)


def train_until_stopped(started):
    with stop_requests() as stop:
        started.wait()
        assert stop.wait(60)
    raise StoppedError("saved")


def test_jobs_overlap_but_wait_for_those_that_they_need(one_cpu):
    together, ended = threading.Barrier(2, timeout=60), []

    def job(name, *after, meets=False):
        return Job(lambda: (meets and together.wait(), ended.append(name)), after)

    run_jobs({"a": job("a", meets=True), "b": job("b", "a", "c"), "c": job("c", meets=True)}, 2)
    assert (sorted(ended[:2]), ended[2:]) == (["a", "c"], ["b"])


def test_on_several_devices_jobs_take_turns():
    threads = []
    run_jobs(dict.fromkeys("ab", Job(lambda: threads.append(threading.current_thread()))), 2)
    assert threads == [threading.current_thread()] * 2


def test_a_failure_stops_the_others_and_is_the_error(one_cpu):
    started, later = threading.Barrier(2, timeout=60), threading.Event()
    jobs = [lambda: train_until_stopped(started), lambda: started.wait() / 0, later.set]
    with pytest.raises(ZeroDivisionError):
        run_jobs(dict(enumerate(map(Job, jobs))), 2)
    assert not later.is_set()


def test_a_job_waits_for_every_stage_whose_files_it_names():
    named = ["/w/a/tokenizer", ("/elsewhere", Path("/w/c")), "/w/bb", "", 3, None]
    assert stages_named(named, "abc", Path("/w")) == ["a", "c"]


@pytest.mark.slow
def test_stages_side_by_side_stop_on_a_signal_and_end_as_those_that_took_turns(tmp_path):
    def start(name, *flags):
        command = [sys.executable, "-m", "guesswhat_jax", "experiment", "--config", "quickstart"]
        command += [*TINY_EXPERIMENT, *flags, "--workdir", tmp_path / name]
        alone = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
        return subprocess.Popen(command, env=alone, stderr=subprocess.PIPE, text=True)

    with start("together", "--config.at_once=2") as stopped:
        next(line for line in stopped.stderr if "compiling" in line)
        stopped.send_signal(signal.SIGTERM)
        assert "stopped: saved at step" in stopped.communicate()[1]
    for name, at_once in (("together", 2), ("in_turn", 1)):
        with start(name, f"--config.at_once={at_once}") as process:
            log = process.communicate()[1]
        assert process.returncode == 0, log
    assert outcome(tmp_path / "together") == outcome(tmp_path / "in_turn")
