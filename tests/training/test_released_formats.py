"""What released versions stored still opens, resumes and gives its scores."""

import json
import shutil
import tarfile

import pytest
from helpers import ROOT, ROUNDING, command_error, read_rows, run_command
from ml_collections import ConfigDict

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.api.training import train
from guesswhat_jax.stages.stage import open_stage
from input_pipeline.features import store_index
from input_pipeline.image_names import ImageName
from input_pipeline.records import Scene

# Each is a shrunken quickstart, with its features and what it predicted. Both have format 1.
ARCHIVES = {"0.1.0": "format_1.tar.gz", "0.2.0": "release_0_2_0.tar.xz"}
OF_0_2_0 = [
    *("experiment", "--config", "quickstart", *TINY_EXPERIMENT, "--config.control=false"),
    *(f"--config.ensemble.model.{part}width=8" for part in ("word_", "lstm_", "part_", "")),
    "--config.spiel.train.learning_rate=4e-4",
    *(f"--config.ensemble.train.{old}" for old in ("learning_rate=5e-3", "weight_decay=0.01")),
]


def unpacked(release, folder):
    with tarfile.open(ROOT / "tests" / "stored" / ARCHIVES[release]) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module", params=ARCHIVES)
def released(request, tmp_path_factory):
    return unpacked(request.param, tmp_path_factory.mktemp("released"))


def assert_predicts_alike(folder, stored):
    pairs = zip(*(read_rows(each / "predictions.jsonl") for each in (folder, stored)), strict=True)
    for now, then in pairs:
        for key in then.keys() - {"member_probabilities"}:
            assert now[key] == pytest.approx(then[key], abs=ROUNDING)


@pytest.mark.parametrize(
    "evaluation", ["oracle/test", "spiel/new_games", "vqa/test", "ensemble/test"]
)
def test_runs_and_data_of_format_1_predict_what_they_did(released, tmp_path, evaluation):
    stage, title = evaluation.split("/")
    play = ["--play"] * (title == "new_games")
    metrics = run_command("eval", "--workdir", released / stage, "--out", tmp_path, *play)
    assert_predicts_alike(tmp_path, released / "evaluations" / evaluation)
    assert stage == "vqa" or metrics["protocol"]["seen_in_training"]["images"] == 0


@pytest.mark.slow
def test_a_run_of_format_1_trains_on(released, tmp_path):
    run = shutil.copytree(released / "spiel", tmp_path / "spiel")
    before, config = read_rows(run / "metrics.jsonl"), ConfigDict(open_stage(run).config)
    config.data, config.train.steps = str(released / "data"), 12
    config.train.proportions = None  # As in a command that does not know of it.
    assert train(config, run)["steps"] == 12
    assert read_rows(run / "metrics.jsonl")[: len(before)] == before
    assert (run / "rounds" / "0003.npz").exists()
    assert open_stage(run).config.train.proportions == "dialogues"


@pytest.mark.slow
def test_an_experiment_of_0_2_0_is_reported_and_run_again_without_training(tmp_path):
    study, stored = (unpacked("0.2.0", tmp_path / name) for name in ("study", "stored"))
    run_command("report", study, "--out", tmp_path / "report.html")
    assert "short_information_gain" in (tmp_path / "report_files" / "scores.csv").read_text()

    run_command(*OF_0_2_0, "--workdir", study)
    assert not (study / "superseded").exists() and not list(study.rglob("request.json"))
    for log in stored.glob("*/metrics.jsonl"):
        assert (study / log.relative_to(stored)).read_bytes() == log.read_bytes()
    informed = stored / "evaluations" / "spiel" / "short_information_gain"
    for folder in set(stored.glob("evaluations/*/*")) - {informed}:
        assert_predicts_alike(study / folder.relative_to(stored), folder)
    # That version's belief counted answers twice, so its games must have been played again.
    again = json.loads((study / informed.relative_to(stored) / "metrics.json").read_text())
    assert "tolerance" in again["protocol"]["policy_settings"]
    played = json.loads((study / "results.json").read_text())["scores"]["spiel"]["new_objects"]
    assert played["protocol"]["seen_in_training"]["targets"] > 0

    shutil.rmtree(study / "questioner")
    run_command(*OF_0_2_0, "--config.questioner.train.learning_rate=0.01", "--workdir", study)
    assert sorted(path.name for path in (study / "superseded").iterdir()) == ["spiel-1", "vqa-1"]


def test_the_scenes_of_a_format_1_dataset_keep_their_rows_and_lend_them_to_no_other():
    keys = ["id:2", "file:a", "id:9", "file:00ab", "zero-shot:4"]
    scenes = [Scene("1", 4, 3, (), "0002.jpg"), Scene("7", 4, 3, (), "x/a.png")]
    assert store_index.names_of_format_1(keys, scenes) == [
        (scenes[0].image, 0),
        (scenes[1].image, 1),
        *(
            (ImageName(word, bare=True), n)
            for n, word in enumerate(("9", "00ab", "zero-shot:4"), 2)
        ),
    ]


def test_no_new_run_starts_on_a_format_1_dataset_that_mixed_images_up(tmp_path, monkeypatch):
    data = unpacked("0.2.0", tmp_path) / "data"
    scenes = [Scene(split, 4, 3, (), f"{split}/1.png") for split in ("train", "valid")]
    migrate = store_index.names_of_format_1
    monkeypatch.setattr(store_index, "names_of_format_1", lambda keys, _: migrate(keys, scenes))
    error = command_error("train", "--config", "oracle", f"--config.data={data}", "--dry_run")
    assert "gives valid/1.png the features of train/1.png: prepare it again" in error
