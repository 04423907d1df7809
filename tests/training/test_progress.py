"""What a run says of itself while it trains."""

import itertools
import logging
import re

import jax
import numpy as np
import pytest
from helpers import read_rows
from regression import job
from tensorboardX.proto.event_pb2 import Event

from guesswhat_jax.training import meter
from guesswhat_jax.training.loop import train


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("guesswhat_jax"), "propagate", True)
    caplog.set_level(logging.INFO, "guesswhat_jax")
    return caplog


def scalars(run):
    """By name and step. Each event follows its length, and both are followed by a checksum."""
    (path,) = (run / "tensorboard").glob("events*")
    content, found = path.read_bytes(), {}
    while content:
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        for value in event.summary.value:
            found.setdefault(value.tag, {})[event.step] = value.simple_value
    return found


def test_the_log_says_how_it_goes_and_timings_stay_out_of_the_metrics(tmp_path, said):
    train(job(tmp_path / "run", seeds=(0, 1), steps=6))
    rows = read_rows(tmp_path / "run" / "metrics.jsonl")
    first, *lines = (line for line in said.messages if line.startswith("run, "))
    assert first == "run, initialising"
    assert lines[0] == "run, compiling the fit step for length 0"
    loss = f"{np.mean(rows[0]['fit_loss']):.4g}"
    assert re.fullmatch(
        rf"run, step 3 of 6: fit_loss {loss}, [\d,.]+ examples/s, \d+ s left", lines[1]
    )
    assert lines[2] == "run, validating step 5"
    assert rows[0].keys() == {"step", "phase", "fit_loss", "fit_gradient_norm", "learning_rate"}

    logged = scalars(tmp_path / "run")
    speed = {name[6:]: values[3] for name, values in logged.items() if name.startswith("speed/")}
    # An example takes two multiply-adds forwards, and two for the weights' gradient.
    assert speed["flops_per_second"] / speed["examples_per_second"] == pytest.approx(8)
    assert 0 < speed["share_waiting_for_input"] < 1 and speed["peak_memory_bytes"] > 1e7


def test_speed_leaves_out_compiling_and_validating_and_time_left_only_compiling(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(meter.time, "monotonic", lambda: now[0])

    def feed():
        while True:
            now[0] += 1
            yield

    timer = meter.Meter()
    for step, _ in enumerate(itertools.islice(timer.timed(feed()), 5)):
        now[0] += 3 if step else 100
        timer.count(examples=8, flops=400, compiled=not step)
        if step == 2:
            now[0] += 16
            timer.restart()
    speed = timer.read()
    del speed["peak_memory_bytes"]
    assert list(speed.values()) == [2, 0.25, 100]
    assert timer.seconds_for(10) == 80 and timer.read() == {}
    assert list(map(meter.duration, (80, 200, 7380))) == ["80 s", "3 min", "2 h 3 min"]


@pytest.mark.parametrize(("after", "traced"), [(2, "3 to 4"), (50, "5 to 6")])
def test_a_profile_holds_the_steps_that_were_asked_for(tmp_path, said, after, traced):
    train(job(tmp_path, steps=6, profile_steps=2, profile_after=after))
    assert f"profiling steps {traced}" in said.messages
    (path,) = tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(path)).planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    steps = sorted(dict(event.stats)["step_num"] for event in events if event.name == "fit")
    assert " to ".join(map(str, steps)) == traced
