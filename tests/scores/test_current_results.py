"""A result is current only if everything that it came from is unchanged."""

import json
import shutil

import pytest
from helpers import command_error, contents, run_command, write_rows

from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.api.training import train
from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs.run import Run
from guesswhat_jax.stages.stage import open_stage
from guesswhat_jax.training import checkpoints
from input_pipeline.readers import tdiuc


def rerun(folder, *settings):
    flags = [*TINY_EXPERIMENT, *(f"--config.{setting}" for setting in settings)]
    return ["experiment", "--config", "quickstart", *flags, "--workdir", folder]


def scores(folder):
    return json.loads((folder / "results.json").read_text())["scores"]


def test_runs_of_two_lengths_with_one_best_step_are_two_agents(study, tmp_path):
    config, identities = open_stage(study / "oracle").config, set()
    for length in (8, 16):
        config.train.update(steps=4, schedule_steps=length)
        train(config, tmp_path / str(length))
        identities.add(Run.open(tmp_path / str(length)).identity)
    assert len(identities) == 2 and all(identity.endswith("@4") for identity in identities)


def test_an_agent_is_known_by_its_weights(study, tmp_path):
    """The same recipe gives other weights on other devices."""
    config, runs = open_stage(study / "oracle").config, []
    for accumulation in (1, 2):
        config.train.update(steps=4, accumulation=accumulation)
        train(config, tmp_path / str(accumulation))
        runs.append(Run.open(tmp_path / str(accumulation)))
    assert runs[0].record["id"] == runs[1].record["id"] and runs[0].identity != runs[1].identity


def test_a_run_that_trains_on_is_named_by_the_weights_that_were_loaded(study, tmp_path):
    config = open_stage(study / "oracle").config
    config.train.steps = 1
    train(config, tmp_path)
    loaded, unloaded, name = open_stage(tmp_path), open_stage(tmp_path), Run.open(tmp_path).identity
    assert loaded.predictor() and unloaded.run.identity == name
    (tmp_path / checkpoints.BEST / "1").rename(tmp_path / checkpoints.BEST / "2")
    assert loaded.run.identity == name != Run.open(tmp_path).identity
    with pytest.raises(UsageError, match="has just replaced its best checkpoint"):
        unloaded.predictor()


@pytest.mark.parametrize("kind", [checkpoints.BEST, checkpoints.LATEST])
def test_another_runs_checkpoint_is_neither_scored_nor_resumed(copied, tmp_path, kind):
    shutil.rmtree(copied / "oracle" / kind)
    shutil.copytree(copied / "answer_model" / kind, copied / "oracle" / kind)
    before = contents(copied)
    assert "is a checkpoint of another run" in command_error(*rerun(copied))
    assert contents(copied) == before
    if kind == checkpoints.BEST:
        error = command_error("eval", "--workdir", copied / "oracle", "--out", tmp_path)
        assert "is a checkpoint of another run" in error


def test_another_oracle_in_place_of_a_runs_copy_is_refused(copied, tmp_path):
    shutil.rmtree(copied / "spiel" / "oracle")
    shutil.copytree(copied / "spiel" / "answer_model", copied / "spiel" / "oracle")
    error = command_error("eval", "--workdir", copied / "spiel", "--play", "--out", tmp_path)
    assert "is not the Oracle that this run trained with" in error


def test_a_copy_reads_its_own_questions_and_changed_ones_are_refused(study, tmp_path):
    config = open_stage(study / "vqa").config
    config.tdiuc = str(shutil.copytree(config.tdiuc, tmp_path / "original" / "questions"))
    train(config, tmp_path / "original" / "vqa")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    path = tdiuc.annotations_path(tmp_path / "original" / "questions", "test")
    path.write_text(path.read_text().replace('"answer": "', '"answer": "not '))

    def evaluate(name):
        return ["eval", "--workdir", tmp_path / name / "vqa", "--out", tmp_path / "out"]

    assert run_command(*evaluate("copy"))["protocol"] == scores(study)["vqa"]["test"]["protocol"]
    assert "has changed since" in command_error(*evaluate("original"))
    labels = ["--labels", tmp_path / "original" / "questions"]
    assert run_command(*evaluate("original"), *labels)["accuracy"] == 0


def test_a_changed_vocabulary_file_does_not_resume(study, tmp_path):
    config = open_stage(study / "ensemble").config
    config.tokenizer = str(shutil.copy(study / "ensemble" / "tokenizer.json", tmp_path / "words"))
    config.train.steps = 1
    train(config, tmp_path / "run")
    (tmp_path / "words").write_text((tmp_path / "words").read_text().replace('"dog"', '"wolf"'))
    with pytest.raises(UsageError, match="the content of tokenizer was"):
        train(config, tmp_path / "run")


def test_a_later_stage_that_cannot_go_on_is_refused_before_any_training(copied):
    before = contents(copied)
    settings = "oracle.train.steps=12", "vqa.train.learning_rate=1", "ensemble.train.steps=4"
    error = command_error(*rerun(copied, *settings))
    assert f"{copied / 'vqa'} cannot resume" in error and f"{copied / 'ensemble'} is at" in error
    assert contents(copied) == before


def test_the_experiments_own_games_cannot_be_swapped_and_are_made_again(study, copied):
    shutil.copy(copied / "games/train.jsonl.gz", copied / "games/held_out_phrasings.jsonl.gz")
    assert "held_out_phrasings.jsonl.gz has changed" in command_error(*rerun(copied))
    shutil.rmtree(copied / "data")
    assert "was started with other scenes" in command_error(*rerun(copied, "images.train=61"))
    run_command(*rerun(copied))
    assert scores(copied) == scores(study)


def test_a_score_written_over_the_experiments_is_not_taken_for_its_own(study, copied):
    out = copied / "evaluations" / "oracle" / "test"
    other = run_command("eval", "--workdir", copied / "oracle", "--split", "valid", "--out", out)
    assert other["count"] != scores(study)["oracle"]["test"]["count"]
    run_command(*rerun(copied))
    assert scores(copied) == scores(study)


@pytest.mark.slow
def test_a_retrained_answer_model_plays_again_and_nothing_else_does(study, copied):
    shutil.rmtree(copied / "answer_model")
    shorter = "answer_model.train.steps=2"
    train_only = open_stage(copied / "spiel").config
    run_command(*rerun(copied, shorter))
    now, then = scores(copied), scores(study)
    played, stale = (each["spiel"].pop("short_information_gain") for each in (now, then))
    assert played["protocol"]["answer_model"] == Run.open(copied / "answer_model").identity
    assert played["negative_log_likelihood"] != stale["negative_log_likelihood"] and now == then

    train_only.data = str(copied / "data")
    train(train_only, copied / "spiel")  # Which brings the study's answer model back.
    run_command("report", copied, "--out", copied / "later.html")
    table = (copied / "later_files" / "scores.csv").read_text()
    assert "short_greedy" in table and "short_information_gain" not in table


@pytest.mark.slow
def test_what_depends_on_a_retrained_stage_is_trained_again_and_the_old_is_kept(study, copied):
    shutil.rmtree(copied / "oracle")
    run_command(
        *rerun(copied, "oracle.train.learning_rate=0.01", "answer_model.train.learning_rate=0.003")
    )
    kept = {path.name: Run.open(path).identity for path in (copied / "superseded").iterdir()}
    dependents = "questioner", "spiel", "vqa", "control"
    assert kept == {f"{name}-1": Run.open(study / name).identity for name in dependents}
    assert scores(copied)["ensemble"] == scores(study)["ensemble"]
    oracle = Run.open(copied / "oracle").identity
    assert scores(copied)["spiel"]["new_games"]["protocol"]["oracle"] == oracle


@pytest.mark.slow
def test_dropped_scores_and_tables_leave_the_report(study, copied, tmp_path):
    games = f"evaluation.games={study / 'games' / 'valid.jsonl.gz'}"
    fewer = "stages=oracle,questioner", "control=false"
    write_rows(copied / "report_files" / "my_notes.csv", ["mine"])
    run_command(*rerun(copied, games, "paper_tables=true", *fewer))
    assert "file_1" in (copied / "report.html").read_text() and (copied / "tables.md").exists()
    run_command(*rerun(copied, *fewer))
    assert "file_1" not in (copied / "report.html").read_text()
    assert not (copied / "tables.md").exists() and not list(copied.glob("evaluations/*/file_1"))
    run_command(*rerun(tmp_path / "fresh", *fewer))
    here, fresh = (contents(folder / "report_files") for folder in (copied, tmp_path / "fresh"))
    assert here.keys() - fresh.keys() == {"my_notes.csv"} and "ensembles.csv" not in here
