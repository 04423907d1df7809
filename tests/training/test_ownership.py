"""A command replaces only what the product wrote, and clears its own leftovers."""

import shutil

import pytest
from helpers import command_error, contents, run_command

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.api.training import train
from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs.outputs import Outputs
from guesswhat_jax.stages.stage import open_stage
from input_pipeline.storage import files

EXPERIMENT = ["experiment", "--config", "quickstart", *TINY_EXPERIMENT]


def plant(folder, *names, text='{"mine": 1}'):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return contents(folder)


@pytest.mark.parametrize("text", ['{"id": 1}', '{"format_version": 1}', "[]", "not JSON"])
def test_another_tools_run_is_left_alone(study, tmp_path, text):
    before = plant(tmp_path, "run.json", "oracle/model.pt", "checkpoints/best/1/a", text=text)
    flags = ["--config", "oracle", f"--config.data={study / 'data'}", "--workdir", tmp_path]
    assert "run.json" in command_error("train", *flags)
    assert contents(tmp_path) == before


def test_a_run_that_was_trained_inside_another_is_not_taken_for_a_copy(study, tmp_path):
    run = shutil.copytree(study / "spiel", tmp_path / "spiel")
    shutil.rmtree(run / "answer_model")
    before = contents(shutil.copytree(study / "oracle", run / "answer_model"))
    with pytest.raises(UsageError, match="holds more than a run's copy"):
        train(open_stage(run).config, run)
    assert contents(run / "answer_model") == before


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        ("oracle", "metrics.json"),
        ("oracle", "predictions.jsonl"),
        ("spiel", "played_games.jsonl"),
        ("vqa", "predictions.json"),
    ],
)
def test_eval_overwrites_no_file_of_the_users(study, tmp_path, stage, name):
    before, play = plant(tmp_path, name), ["--play"] * (stage == "spiel")
    error = command_error("eval", "--workdir", study / stage, *play, "--out", tmp_path)
    assert f"{tmp_path / name} is not as this program wrote it" in error
    assert contents(tmp_path) == before


@pytest.mark.parametrize("ledger", [True, False])
def test_eval_clears_its_own_leftovers_and_no_others(study, tmp_path, ledger):
    out = shutil.copytree(study / "evaluations" / "spiel" / "new_games", tmp_path / "out")
    plant(out, "predictions.json")
    if not ledger:
        (out / ".evaluation.json").unlink()
    run_command("eval", "--workdir", study / "oracle", "--out", out)
    names = {path.name for path in out.glob("[!.]*")}
    assert names == {"metrics.json", "predictions.jsonl", "predictions.json"}
    plant(out, "predictions.jsonl")
    assert "predictions.jsonl is not" in command_error(
        "eval", "--workdir", study / "oracle", "--out", out
    )


def test_eval_keeps_the_played_games_that_it_reads(study, tmp_path):
    out = shutil.copytree(study / "evaluations" / "spiel" / "new_games", tmp_path / "out")
    games = out / "played_games.jsonl"
    run_command("eval", "--workdir", study / "spiel", "--games", games, "--out", out)
    assert games.exists()


@pytest.mark.parametrize("name", ["index.html", "index_files/scores.csv"])
def test_report_overwrites_no_file_of_the_users(study, tmp_path, name):
    before = plant(tmp_path, name)
    error = command_error("report", study / "oracle", "--out", tmp_path / "index.html")
    assert f"{tmp_path / name} is not" in error and contents(tmp_path) == before


@pytest.mark.parametrize("name", ["results.json", "report.html", "games/recipe.json", "data/a"])
def test_an_experiment_overwrites_no_file_of_the_users(tmp_path, name):
    before = plant(tmp_path, name)
    assert "would be overwritten" in command_error(*EXPERIMENT, "--workdir", tmp_path)
    assert contents(tmp_path) == before


def test_an_experiment_finds_a_users_scores_before_it_trains(copied):
    before = plant(copied, "evaluations/vqa/test/metrics.json")
    error = command_error(*EXPERIMENT, "--config.oracle.train.steps=12", "--workdir", copied)
    assert "vqa/test/metrics.json is not" in error and contents(copied) == before


@pytest.mark.parametrize("writes", range(4))
def test_a_writer_that_was_killed_can_still_replace_all_its_files(tmp_path, monkeypatch, writes):
    outputs = Outputs(tmp_path, ".ledger", tuple)
    outputs.replace({"old": b"1", "a": b"1", "b": b"1"}, "first")
    allowed, replacing = iter(range(writes)), files.replacing
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(files, "replacing", lambda path: (next(allowed), replacing(path))[1])
        outputs.replace({"a": b"2", "b": b"2"}, "second")
    assert not outputs.are_from("second") and outputs.are_from("first") == (writes == 0)
    outputs.replace({"b": b"3"}, "third")
    assert contents(tmp_path).keys() == {"b", ".ledger"} and outputs.are_from("third")
