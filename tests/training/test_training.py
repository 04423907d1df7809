"""Stages and experiments, through the command line."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, command_error, game_record, read_rows, run_command, write_rows

from benchmarks.shrunken import TINY_EXPERIMENT, TINY_MODEL
from guesswhat_jax.api.settings import load_config
from guesswhat_jax.runs.folder_lock import only_writer
from input_pipeline.readers.games import read_games
from input_pipeline.records import SPLITS
from input_pipeline.scripted.toy_scenes import toy_instances

QUICKSTART = ["experiment", "--config", "quickstart", *TINY_EXPERIMENT]


def summary(run):
    return json.loads((run / "summary.json").read_text())


def test_a_finished_experiment_only_prints_its_table_again(study):
    def stored():
        paths = [
            *study.glob("*/metrics.jsonl"),
            *study.glob("evaluations/*/*/*"),
            *study.glob("*/checkpoints/*/*/*"),
        ]
        return {
            path: path.stat().st_mtime_ns if "evaluations" in path.parts else path.stat().st_size
            for path in paths
        }

    before = stored()
    printed = run_command(*QUICKSTART, "--workdir", study)
    assert stored() == before
    for expected in ("The dialogues are scripted", "new_objects", "<- target"):
        assert expected in printed
    assert re.search(r"spiel.*: new_games +control: new_games", printed.split("Gains")[1])


def test_the_control_takes_spiels_steps_from_the_same_start(study):
    assert summary(study / "control")["steps"] == summary(study / "spiel")["steps"]
    spiel, control = (read_rows(study / stage / "metrics.jsonl") for stage in ("spiel", "control"))
    assert control[0] == spiel[0] and control[0]["step"] == 0
    assert not (study / "control" / "rounds").exists()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("oracle.train.learning_rate=0.5", "train.learning_rate was 0.003 and is now 0.5"),
        ("oracle.train.steps=4", "is at step 8, past the 4"),
        ("images.train=61", "was started with other scenes"),
    ],
)
def test_resuming_with_another_config_is_refused(study, override, cause):
    assert cause in command_error(*QUICKSTART, f"--config.{override}", "--workdir", study)


def test_two_processes_cannot_write_one_folder(study):
    with only_writer(study):
        assert "another process is writing" in command_error(*QUICKSTART, "--workdir", study)


def test_a_folder_with_the_users_own_files_is_left_alone(study, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    error = command_error(
        "train", "--config", "oracle", f"--config.data={study / 'data'}", "--workdir", tmp_path
    )
    assert "would be overwritten" in error
    assert (tmp_path / "config.json").read_text() == "mine"


@pytest.mark.slow
def test_a_run_on_annotated_boxes_needs_only_its_own_folder(tmp_path):
    scenes = tmp_path / "scenes"
    scenes.mkdir()
    for number, split in enumerate(SPLITS):
        write_rows(
            scenes / f"instances_{split}.json",
            [toy_instances(range(20 * number, 20 * number + 20), 0)],
        )
    tiny = [flag for flag in TINY_EXPERIMENT if "images." not in flag and "vqa." not in flag]
    run_command(
        "experiment",
        "--config",
        "scenes_small",
        f"--config.scenes={scenes}",
        *tiny,
        "--config.stages=oracle,questioner",
        "--config.control=false",
        "--workdir",
        tmp_path / "study",
    )
    run = shutil.move(tmp_path / "study" / "questioner", tmp_path / "run")
    shutil.rmtree(tmp_path / "study")

    record = game_record("my game", status="failure")
    record["objects"] += [
        {"id": f"x{n}", "category": "okapi", "category_id": 0, "bbox": [n, 1, 5, 5]}
        for n in range(38)
    ]
    games = write_rows(tmp_path / "games.jsonl", [record])
    for flags in ([], ["--play"]):
        metrics = run_command(
            "eval", "--workdir", run, "--games", games, "--out", tmp_path / "out", *flags
        )
        (row,) = read_rows(tmp_path / "out" / "predictions.jsonl")
        assert (row["game_id"], len(row["probabilities"]), metrics["chance"]) == (
            "my game",
            40,
            2.5,
        )
    zero_shot = ROOT.parent / "shared" / "data" / "compguesswhat"
    for path in zero_shot.glob("*d_*.jsonl.gz"):  # Where the real files are at hand.
        run_command("eval", "--workdir", run, "--games", path, "--out", tmp_path / "out", "--play")
        rows = read_rows(tmp_path / "out" / "predictions.jsonl")
        assert [row["candidate_ids"] for row in rows] == [
            [c.id for c in game.scene.objects] for game in read_games(path)
        ]
    assert "give it with --data" in command_error(
        "eval", "--workdir", run, "--out", tmp_path / "out"
    )


def test_an_oracle_with_another_vocabulary_is_refused(study, tmp_path):
    tiny = [f"--config.model.{key}={value}" for key, value in TINY_MODEL.items()]
    error = command_error(
        "train",
        "--config",
        "questioner",
        "--config.model.size=tiny",
        *tiny,
        "--config.max_turns=2",
        f"--config.data={study / 'data'}",
        f"--config.oracle={study / 'oracle'}",
        "--config.vocabulary_size=50",
        "--workdir",
        tmp_path,
    )
    assert "differ in their vocabulary" in error


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("train.stepz=3", "unknown config key 'train.stepz': did you mean 'train.steps'?"),
        ("learning_rate=1", "did you mean 'train.learning_rate'?"),
        ("train.steps=many", "takes a value of type int"),
        ("train.batch_size=0", "must be above 0"),
        ("train.learning_rate=nan", "finite"),
        ("model.size=huge", "must be one of"),
        ("model.heads=5", "does not divide"),
        ("model.max_turns=40", "BERT has 512"),
    ],
)
def test_a_bad_setting_is_one_clear_error(override, cause):
    assert cause in command_error(
        "train", "--config", "questioner", "--dry_run", f"--config.{override}"
    )


def test_an_unknown_key_in_a_config_file_is_an_error(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from configs import oracle\n"
        "def get_config():\n"
        "    config = oracle.get_config().unlock()\n"
        "    config.train.epocs = 3\n"
        "    return config\n"
    )
    assert "'train.epocs'" in command_error("train", "--config", tmp_path / "mine.py", "--dry_run")


def test_an_experiments_seed_reaches_its_stages_unless_they_have_their_own():
    config = load_config("spiel_paper", ["seed=5", "spiel.seed=9"])
    assert (config.oracle.seed, config.spiel.seed, config.spiel_gm.seed) == (5, 9, 5)


def test_dry_run_counts_bert_base_and_our_additions():
    report = run_command("train", "--config", "oracle", "--dry_run", "--config.members=2")
    bert_base_cased_without_pooler = 108_310_272 - 590_592
    new_rows = (4 + 2) * 768  # [STOP] and three answers; two more segments.
    regions, head = (2048 + 1600 + 5 + 1) * 768, 769 * 1536 + 1537 * 3
    assert report["parameters"] == bert_base_cased_without_pooler + new_rows + regions + head
    assert report["memory"]["parameters"] == 2 * 4 * report["parameters"]


@pytest.mark.parametrize("script", ["train.py", "eval.py"])
def test_help_imports_neither_jax_nor_tensorflow(script):
    command = [sys.executable, "-X", "importtime", ROOT / script, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--workdir" in result.stdout and "argparse" in imported
    assert not imported & {"jax", "tensorflow"}
