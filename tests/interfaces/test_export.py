import shutil

import numpy as np
import pytest
from helpers import command_error, contents, read_rows, run_command, run_reference

import guesswhat_jax
from guesswhat_jax.models.layers import Dropout, through_layer
from guesswhat_jax.stages.stage import open_stage
from guesswhat_jax.tasks.task import bind
from input_pipeline.storage import files


@pytest.fixture(scope="module")
def exported(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "agent"
    run_command("export", "--workdir", study / "spiel", "--out", folder, "--bert")
    return folder


def test_it_holds_the_agents_and_a_card_but_no_state_or_paths(study, exported):
    names = {path.name for path in exported.iterdir()}
    assert {"model.safetensors", "config.json", "tokenizer.json", "oracle", "README.md"} < names
    assert not {"checkpoints", "rounds", "metrics.jsonl"} & {p.name for p in exported.rglob("*")}
    for path in filter(lambda path: path.is_file(), exported.rglob("*")):
        assert study.parent.name.encode() not in path.read_bytes(), path
    played = files.read_json(study / "evaluations/spiel/new_games/metrics.json")
    card = (exported / "README.md").read_text()
    assert f"{played['accuracy']:.1f} (" in card and "scripted" in card
    assert "cannot make its own features" in card


@pytest.mark.parametrize(
    "title", ["new_games", pytest.param("short_information_gain", marks=pytest.mark.slow)]
)
def test_it_plays_the_games_of_its_run_under_the_same_identity(study, exported, tmp_path, title):
    stored = files.read_json(study / "evaluations" / "spiel" / title / "metrics.json")["protocol"]
    flags = {"policy": stored["decoding"], "max_turns": stored["max_turns"], "data": study / "data"}
    found = guesswhat_jax.evaluate(exported, tmp_path, play=True, **flags)["protocol"]
    assert read_rows(tmp_path / "predictions.jsonl") == read_rows(
        study / "evaluations" / "spiel" / title / "predictions.jsonl"
    )
    assert (found["run"], found["oracle"]) == (stored["run"], stored["oracle"])


@pytest.mark.slow
def test_every_member_of_an_ensemble_is_exported_and_an_export_can_be_exported(study, tmp_path):
    guesswhat_jax.export(study / "ensemble", tmp_path / "first")
    guesswhat_jax.export(tmp_path / "first", tmp_path / "second")
    guesswhat_jax.evaluate(tmp_path / "second", tmp_path, data=study / "data")
    expected = read_rows(study / "evaluations/ensemble/test/predictions.jsonl")
    assert read_rows(tmp_path / "predictions.jsonl") == expected
    error = command_error(
        "export", "--workdir", study / "ensemble", "--out", tmp_path / "x", "--bert"
    )
    assert "has no BERT" in error and not (tmp_path / "x").exists()


@pytest.mark.slow
def test_a_run_starts_from_it_as_from_its_original(study, exported, tmp_path):
    config = guesswhat_jax.load_config(open_stage(study / "spiel").config)
    config.answer_model, config.train.steps = "", 4
    for name, start in (("original", study / "spiel"), ("export", exported)):
        config.init.run = str(start)
        guesswhat_jax.train(config, tmp_path / name)
    assert len({open_stage(tmp_path / name).run.identity for name in ("original", "export")}) == 1
    assert guesswhat_jax.evaluate(tmp_path / "export", play=True)["count"] == 17
    before = contents(exported)
    with pytest.raises(ValueError, match="is an export"):
        guesswhat_jax.train(config, exported)
    assert contents(exported).items() >= before.items()


def test_it_names_what_is_missing_damaged_or_too_new(study, exported, tmp_path):
    copy = shutil.copytree(exported, tmp_path / "copy")
    evaluate = "eval", "--workdir", copy, "--out", tmp_path / "scores"
    assert "already exists" in command_error("export", "--workdir", study / "oracle", "--out", copy)
    assert "was not exported with it" in command_error(*evaluate)
    shutil.copy(copy / "oracle" / "model.safetensors", copy)
    assert "is not the file that was exported" in command_error(*evaluate, "--data", study / "data")
    record = files.read_json(copy / "run.json")
    record["export"]["format_version"] += 1
    files.write_json(copy / "run.json", record)
    assert "needs a newer guesswhat-jax" in command_error(*evaluate)


@pytest.mark.slow
def test_transformers_reads_text_with_its_encoder_as_our_layers_do(exported, tmp_path):
    question, stage = "is it the red cup on the left?", open_stage(exported)
    run_reference("exported_bert.py", exported / "bert", question, tmp_path / "theirs.npz")
    theirs, ids = np.load(tmp_path / "theirs.npz"), stage.run.tokenizer.special_ids
    tokens = np.array([[ids["cls"], *stage.run.tokenizer.pieces(question), ids["sep"]]])
    np.testing.assert_array_equal(theirs["tokens"], tokens)
    encoder = bind(stage.task, {name: p[0] for name, p in stage.predictor().params.items()}).encoder
    places = encoder.positions(np.arange(tokens.size)) + encoder.segments(0 * tokens)
    states = encoder.embedding_norm(encoder.words(tokens) + places)
    for layer in encoder.layers:
        states, _ = through_layer(layer, states, states, (tokens >= 0)[:, None], Dropout())
    np.testing.assert_allclose(states, theirs["states"], atol=1e-5)
