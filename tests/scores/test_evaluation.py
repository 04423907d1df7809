import json
import shutil

import numpy as np
import pytest
from helpers import ROUNDING, command_error, game_record, read_rows, run_command, write_rows
from leaks import play_with_two_targets
from sklearn.metrics import accuracy_score

import guesswhat_jax
from guesswhat_jax.plugins import POLICIES
from input_pipeline.readers.games import official_layout, read_games


def scored(run, out, *flags):
    metrics = run_command("eval", "--workdir", run, "--out", out, *flags)
    assert metrics["accuracy"] == json.loads((out / "metrics.json").read_text())["accuracy"]
    return metrics, read_rows(out / "predictions.jsonl")


@pytest.fixture(scope="module")
def records(study):
    return list(map(official_layout, read_games(study / "games" / "test.jsonl.gz")))


@pytest.mark.parametrize("flags", [["--all_statuses"], ["--play"]], ids=str)
def test_every_game_counts_once_whatever_the_batch_size(study, tmp_path, records, flags):
    metrics, rows = scored(study / "questioner", tmp_path / "a", *flags)
    assert [(row["game_id"], row["target_id"]) for row in rows] == [
        (r["id"], r["object_id"]) for r in records
    ]
    assert metrics["count"] == 17
    truth, guesses = ([row[key] for row in rows] for key in ("target_id", "guess_id"))
    assert metrics["accuracy"] == pytest.approx(100 * accuracy_score(truth, guesses))
    assert [sum(row["probabilities"]) for row in rows] == pytest.approx([1] * 17, abs=1e-5)
    _, in_fours = scored(study / "questioner", tmp_path / "b", *flags, "--batch_size", 3)
    assert [row["guess_id"] for row in in_fours] == guesses


def test_the_oracle_is_scored_on_each_question_of_the_successful_games(study, tmp_path, records):
    metrics, rows = scored(study / "oracle", tmp_path)
    answers = [qa["answer"] for r in records if r["status"] == "success" for qa in r["qas"]]
    assert [row["answer"] for row in rows] == answers
    assert metrics["accuracy"] == pytest.approx(
        100 * accuracy_score(answers, [row["predicted"] for row in rows])
    )
    assert metrics["protocol"]["games_of_other_statuses"] == sum(
        r["status"] != "success" for r in records
    )


def test_a_moved_experiment_gives_the_same_bytes(study, tmp_path):
    moved = shutil.copytree(study, tmp_path / "moved")
    scored(moved / "spiel", tmp_path / "out", "--play")
    for name in ("metrics.json", "predictions.jsonl", "played_games.jsonl"):
        assert (tmp_path / "out" / name).read_bytes() == (
            study / "evaluations" / "spiel" / "new_games" / name
        ).read_bytes()


def test_played_games_are_a_games_file_that_keeps_the_turn_limit(study, tmp_path):
    metrics, _ = scored(
        study / "spiel", tmp_path, "--play", "--policy", "nucleus", "--max_turns", 1
    )
    games = read_games(tmp_path / "played_games.jsonl")
    assert max(len(game.turns) for game in games) == metrics["protocol"]["max_turns"] == 1
    assert 100 * np.mean([game.status == "success" for game in games]) == pytest.approx(
        metrics["accuracy"]
    )
    assert "would overwrite" in command_error(
        "eval",
        "--workdir",
        study / "spiel",
        "--out",
        tmp_path,
        "--play",
        "--games",
        tmp_path / "played_games.jsonl",
    )


@pytest.mark.parametrize("policy", POLICIES.built_in)
def test_with_the_answers_fixed_the_target_changes_nothing(study, tmp_path, records, policy):
    outcomes = play_with_two_targets(study / "spiel", records, policy, tmp_path)
    assert outcomes[0] == outcomes[1]
    assert any(outcomes[0][0])


def test_new_objects_are_one_game_per_training_image(study, tmp_path):
    metrics, _ = scored(study / "spiel", tmp_path, "--play", "--new_objects", "--batch_size", 24)
    images = [game["image"]["id"] for game in read_rows(tmp_path / "played_games.jsonl")]
    assert images == list(range(60))
    assert (metrics["protocol"]["split"], metrics["protocol"]["targets"]) == (
        "train",
        "new objects",
    )


def test_the_python_agent_plays_the_game_that_eval_played(study):
    agent, folder = (
        guesswhat_jax.load(study / "spiel"),
        study / "evaluations" / "spiel" / "new_games",
    )
    expected = read_rows(folder / "played_games.jsonl")[0]
    assert (
        agent.ask(expected | {"qas": []})
        == (expected["qas"] or [{"question": None}])[0]["question"]
    )
    row = read_rows(study / "evaluations" / "spiel" / "test" / "predictions.jsonl")[0]
    game = official_layout(read_games(study / "games" / "test.jsonl.gz")[row["game_id"]])
    assert list(agent.beliefs(game).values()) == pytest.approx(row["probabilities"], abs=ROUNDING)
    assert agent.guess({key: game[key] for key in ("image", "objects", "qas")}) == row["guess_id"]
    answered = read_rows(study / "evaluations" / "oracle" / "test" / "predictions.jsonl")[0]
    assert agent.answer(game, answered["question"]) == answered["predicted"]


def test_features_from_another_source_are_refused(study, tmp_path):
    data = shutil.copytree(study / "data", tmp_path / "data")
    manifest = json.loads((data / "manifest.json").read_text())
    manifest["features"]["detections"]["source"] = "another detector"
    write_rows(data / "manifest.json", [manifest])
    error = command_error(
        "eval", "--workdir", study / "oracle", "--data", data, "--out", tmp_path / "out"
    )
    assert "trained on detections from the built-in detector" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("run", "flags", "cause"),
    [
        ("", [], "is not a run folder: its runs are"),
        ("oracle", ["--play"], "asks no questions"),
        ("spiel", ["--policy", "nucleus"], "--policy goes with --play"),
        ("spiel", ["--play", "--max_turns", 7], "from 0 to this model's 6"),
    ],
)
def test_requests_that_cannot_be_met_say_why(study, tmp_path, run, flags, cause):
    assert cause in command_error("eval", "--workdir", study / run, "--out", tmp_path, *flags)


def test_games_on_images_without_features_are_refused(study, tmp_path):
    games = write_rows(tmp_path / "games", [game_record(image_id=4242)])
    error = command_error("eval", "--workdir", study / "spiel", "--games", games, "--out", tmp_path)
    assert "no features for 4242" in error
