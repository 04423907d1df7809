"""The same numbers from a checkpoint: in another place, batch or mesh."""

import json
import logging
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import ROOT, read_rows, run_command

from guesswhat_jax.api.training import train
from guesswhat_jax.scoring.guesses import score_guesses
from guesswhat_jax.stages.stage import open_stage
from input_pipeline.dataset import Dataset


def evaluate(run, out, *flags):
    run_command("eval", "--workdir", run, "--out", out, *flags)
    return [(out / name).read_bytes() for name in ("predictions.jsonl", "metrics.json")]


@pytest.mark.slow
def test_another_batch_size_and_device_count_play_the_same_games(study, tmp_path):
    command = [
        "eval",
        "--workdir",
        study / "spiel",
        "--play",
        "--batch_size",
        "5",
        "--out",
        tmp_path,
    ]
    subprocess.run(
        [sys.executable, "-m", "guesswhat_jax", *command],
        cwd=ROOT,
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"},
        check=True,
    )
    stored = study / "evaluations" / "spiel" / "new_games"
    assert json.loads((tmp_path / "metrics.json").read_text())["ties"] == 0
    assert read_rows(tmp_path / "played_games.jsonl") == read_rows(stored / "played_games.jsonl")


def test_ties_are_counted(study):
    games = Dataset(study / "data").games("test")[:3]
    probabilities = np.full((3, 1, 20), 1e-30)
    probabilities[:, 0, :2] = [[0.500004, 0.499996], [0.50001, 0.49999], [0.9, 0.1]]
    assert score_guesses(games, np.log(probabilities)).metrics["ties"] == 1
    in_play = np.array([True, False, True])
    assert score_guesses(games, np.log(probabilities), in_play).metrics["ties"] == 2


@pytest.mark.slow
def test_nothing_compiles_after_the_first_rounds(study, tmp_path, caplog, request):
    config = open_stage(study / "spiel").config
    config.train.update(steps=48, validate_every=8, schedule_steps=48)
    config.train.learning_rate = 4e-4  # Or later games could reach a length that none has had.
    config.inference_batch_size = 12  # Which nothing has been compiled for.
    logger = logging.getLogger("guesswhat_jax")
    logger.addHandler(caplog.handler)
    jax.config.update("jax_log_compiles", True)  # For the threads that predict too.
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    with caplog.at_level(logging.INFO, "guesswhat_jax"):
        train(config, tmp_path / "spiel")
    logger.removeHandler(caplog.handler)
    warm = next(n for n, line in enumerate(caplog.messages) if "round 3" in line)
    compilations = [n for n, line in enumerate(caplog.messages) if line.startswith("Compiling")]
    assert compilations and max(compilations) < warm
    assert "step 48 of 48" in caplog.text
