"""A sweep's table, beside runs that were trained and scored one by one."""

import csv

import numpy as np
import pytest
from helpers import contents, run_command

import guesswhat_jax

SMALL = {"members": 1, "model.encoder": "lstm", "model.lstm_width": 8, "model.word_width": 8}
SMALL |= {"train.steps": 6, "train.batch_size": 8, "train.length_buckets": 1, "model.width": 8}


@pytest.mark.slow
def test_rows_are_the_settings_that_vary_with_the_validation_scores_of_their_seeds(study, tmp_path):
    config = guesswhat_jax.load_config("vlstm_guesser", SMALL | {"data": study / "data"})
    rows = [["train.learning_rate=0.01", "most_turns=10"], {"train.learning_rate": 1e-5}]
    result = guesswhat_jax.sweep(config, rows, str(tmp_path / "sweep"), seeds=3)
    fast, slow = result["rows"]
    assert [fast["settings"], slow["settings"]] == [
        {"train.learning_rate": r} for r in (0.01, 1e-5)
    ]
    scores = []
    for seed in range(3):
        changes = {"train.learning_rate": 0.01, "seed": seed, "schedule_seed": seed}
        guesswhat_jax.train(guesswhat_jax.load_config(config, changes), tmp_path / str(seed))
        scores.append(guesswhat_jax.evaluate(tmp_path / str(seed), split="valid")["accuracy"])
    assert (fast["mean"], fast["deviation"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )
    assert fast["deviation"] > 0
    table = list(csv.DictReader((tmp_path / "sweep/sweep.csv").read_text().splitlines()))
    assert [(row["train.learning_rate"], row["seeds"]) for row in table] == [
        ("0.01", "3"),
        ("1e-05", "3"),
    ]

    before = contents(tmp_path / "sweep" / "evaluations")
    flags = [f"--config.{key}={value}" for key, value in SMALL.items()]
    flags += [f"--config.data={study / 'data'}", "--workdir", tmp_path / "sweep"]
    for seed in (0, 1):  # Seeds may also be listed, and runs that exist are not trained again.
        flags += ["--row", "train.learning_rate=0.01", f"seed={seed}", f"schedule_seed={seed}"]
    printed = run_command("sweep", "--config", "vlstm_guesser", *flags)
    assert printed.splitlines()[2].split()[1::2] == [f"{np.mean(scores[:2]):.1f}", "2"]
    assert contents(tmp_path / "sweep" / "evaluations") == before


def test_a_mistake_in_the_last_row_is_found_before_the_first_is_trained(tmp_path):
    with pytest.raises(ValueError, match="does not divide"):
        guesswhat_jax.sweep("oracle", [[], ["model.heads=5"]], tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()
