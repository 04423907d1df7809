"""What must not stop a run, and what must end in one line and not a traceback."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, command_error, instances, read_rows, write_rows
from regression import job, outcome

from benchmarks.shrunken import TINY_MODEL
from guesswhat_jax.api.training import train
from guesswhat_jax.errors import UsageError
from guesswhat_jax.lifecycle.resuming import resumed
from guesswhat_jax.lifecycle.starting import new_run
from guesswhat_jax.runs.run import Run
from guesswhat_jax.settings.config import own_copy
from guesswhat_jax.stages.stage import open_stage
from guesswhat_jax.training import checkpoints, loop
from guesswhat_jax.training.schedule import Member, Progress
from input_pipeline.dataset import Dataset

COMMAND = [sys.executable, "-m", "guesswhat_jax"]


def test_a_run_resumes_with_less_memory_and_records_the_change(study, tmp_path):
    run = shutil.copytree(study / "oracle", tmp_path / "oracle")
    shutil.rmtree(run / checkpoints.LATEST / "8")
    config = open_stage(run).config
    config.inference_batch_size = 4
    config.train.update(accumulation=2, log_every=2, patience=5)
    train(config, run)
    changes = {c.pop("setting"): list(c.values()) for c in Run.open(run).record["changes"]}
    assert changes == {
        "train.patience": [4, 0, 5],
        "train.accumulation": [4, 1, 2],
        "train.log_every": [4, 3, 2],
        "inference_batch_size": [4, 8, 4],
    }
    now, then = (read_rows(folder / "metrics.jsonl")[-1] for folder in (run, study / "oracle"))
    assert (now["step"], now["answer_loss"]) == (8, pytest.approx(then["answer_loss"], rel=1e-3))


def test_more_patience_wakes_only_the_members_that_have_missed_no_step():
    progress = Progress([Member(waited=2, last_step=step) for step in (10, 20)], step=20)
    progress.retire_those_left_behind()
    active = [progress.active(patience).tolist() for patience in (2, 3, 0)]
    assert active == [[False, False], [False, True], [False, True]]


def test_blank_lines_in_the_log_change_nothing_and_other_text_is_named(tmp_path):
    loop.train(job(tmp_path / "whole"))
    loop.train(job(tmp_path / "run", steps=10))
    log = tmp_path / "run" / "metrics.jsonl"
    log.write_bytes(log.read_bytes() + b"\r\n\n")
    loop.train(job(tmp_path / "run"))
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")
    log.write_bytes(b"\nmy note\n" + log.read_bytes())
    with pytest.raises(UsageError, match=r"metrics\.jsonl, line 2: not a line that training"):
        loop.train(job(tmp_path / "run"))


def test_an_intact_checkpoint_of_another_shape_is_not_called_damaged(study, tmp_path):
    run = shutil.copytree(study / "oracle", tmp_path / "oracle")
    config = run / "config.json"
    config.write_text(config.read_text().replace('"mlp_width": 16', '"mlp_width": 32'))
    error = command_error("eval", "--workdir", run, "--out", tmp_path / "out")
    assert "is of another model" in error and "32" in error and "damaged" not in error


def test_a_small_file_is_read_in_little_memory(tmp_path):
    path = write_rows(tmp_path / "instances.json", [instances([(1, "a.png")])])
    limited = ["bash", "-c", 'ulimit -v 2000000 && exec "$@"', "-", *COMMAND, "inspect", path]
    assert b'"objects": 2' in subprocess.check_output(limited, cwd=ROOT)


@pytest.mark.parametrize(
    ("output", "said"),
    [("closed", ""), ("/dev/full", "error: [Errno 28] No space left on device\n")],
)
def test_output_that_cannot_be_written_is_no_traceback(tmp_path, output, said):
    path = write_rows(tmp_path / "instances.json", [instances([(1, "a.png")])])
    if output == "closed":
        reader, writer = os.pipe()
        os.close(reader)
    else:
        writer = os.open(output, os.O_WRONLY)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(
        [*COMMAND, "inspect", path], cwd=ROOT, env=buffered, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.returncode and done.stderr.decode() == said


@pytest.mark.slow
@pytest.mark.parametrize("log_every", [1, 999])  # TensorBoard's file fills up, or a checkpoint.
def test_a_full_disk_is_one_line(study, tmp_path, log_every):
    model = [f"model.{key}={value}" for key, value in (TINY_MODEL | {"size": "tiny"}).items()]
    steps = ["steps=99", "validate_every=99", "length_buckets=1", f"log_every={log_every}"]
    settings = [f"data={study / 'data'}", *model, *(f"train.{each}" for each in steps)]
    command = [*COMMAND, "train", "--config", "oracle", *(f"--config.{s}" for s in settings)]
    done = subprocess.run(
        ["bash", "-c", 'ulimit -f 16 && exec "$@"', "-", *command, "--workdir", tmp_path],
        cwd=ROOT,
        env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    *progress, last = done.stderr.splitlines()
    assert done.returncode == 1 and last.startswith("error: ") and last.endswith("File too large")
    assert ("cannot save" in last) == (log_every > 1) and "Traceback" not in "".join(progress)


def test_a_run_keeps_its_precision_on_a_machine_that_would_choose_another(study, monkeypatch):
    monkeypatch.setattr("guesswhat_jax.stages.stage.faster_precision", lambda _: "bfloat16")
    config, dataset = open_stage(study / "oracle").config, Dataset(study / "data")
    config.train.precision = "auto"
    assert new_run(own_copy(config), dataset, study).config.train.precision == "bfloat16"
    stage = resumed(config, dataset, open_stage(study / "oracle"))
    assert stage.config.train.precision == "float32"
