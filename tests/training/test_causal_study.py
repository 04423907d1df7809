"""A whole study with a causal Questioner, and all that reads one."""

import json
import math

import numpy as np
import pytest
from helpers import ROUNDING, command_error, read_rows, run_command
from leaks import play_with_two_targets

import guesswhat_jax
from benchmarks.shrunken import TINY_EXPERIMENT
from guesswhat_jax.plugins import POLICIES
from guesswhat_jax.stages.stage import open_stage
from input_pipeline.dataset import Dataset
from input_pipeline.readers.games import official_layout

CAUSAL = [
    "--config.spiel.train.guesser_share=0.5",
    "--config.questioner.model.history=causal",
    "--config.stages=oracle,answer_model,questioner,spiel,vqa",
]


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causal")
    run_command(
        "experiment", "--config", "quickstart", "--workdir", folder, *TINY_EXPERIMENT, *CAUSAL
    )
    return folder


@pytest.fixture(scope="module")
def games(causal):
    return [official_layout(game) for game in Dataset(causal / "data").games("test")]


@pytest.mark.slow
def test_later_stages_inherit_the_layout_and_its_perplexity_is_of_the_same_tokens(causal, study):
    objectives = {"questioner": {"dialogue"}, "control": {"dialogue"}, "spiel": {"ask", "guess"}}
    for name, expected in objectives.items():
        assert open_stage(causal / name).model.is_causal
        keys = {key for row in read_rows(causal / name / "metrics.jsonl") for key in row}
        assert {key.split("_")[0] for key in keys if "gradient" in key} == expected
    scored = [guesswhat_jax.evaluate(f / "questioner", split="valid") for f in (causal, study)]
    assert scored[0]["generator"]["count"] == scored[1]["generator"]["count"]
    rows = [row for row in read_rows(causal / "questioner/metrics.jsonl") if "score" in row]
    best = max(rows, key=lambda row: row["score"])
    assert scored[0]["generator"]["perplexity"] == pytest.approx(
        math.exp(best["ask_loss"]), rel=1e-4
    )
    assert "reads its dialogue causally" in (causal / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES.built_in)
def test_with_the_answers_fixed_the_target_changes_nothing(causal, games, tmp_path, policy):
    outcomes = play_with_two_targets(causal / "spiel", games, policy, tmp_path)
    assert outcomes[0] == outcomes[1] and any(outcomes[0][0])


@pytest.mark.slow
def test_an_agent_and_a_probe_read_the_state_after_the_dialogue(causal, games, tmp_path):
    agent = guesswhat_jax.load(causal / "spiel")
    states, silent = agent.encode(games), agent.encode([game | {"qas": []} for game in games])
    assert states.present.sum(1).tolist() == [len(game["objects"]) for game in games]
    assert np.abs(states.dialogue - silent.dialogue).max(1).min() > 1e-4
    assert agent.beliefs(games[3]) == pytest.approx(agent.beliefs(games)[3], abs=ROUNDING)

    labels = {candidate["category"]: ["a_thing"] for game in games for candidate in game["objects"]}
    (tmp_path / "attributes.json").write_text(json.dumps(labels))
    inputs = {"data": causal / "data", "attributes": tmp_path / "attributes.json"}
    settings = inputs | {"init.run": causal / "spiel", "train.steps": 2, "train.batch_size": 8}
    guesswhat_jax.train(guesswhat_jax.load_config("probe", settings), tmp_path / "probe")
    probed = guesswhat_jax.load(tmp_path / "probe").encode(games)
    np.testing.assert_allclose(probed.dialogue, states.dialogue, atol=ROUNDING)


@pytest.mark.slow
def test_it_resumes_exactly_and_a_member_equals_its_own_run(causal, tmp_path):
    config = open_stage(causal / "questioner").config
    config.update(members=2, train={"steps": 4})
    guesswhat_jax.train(config, tmp_path)
    config.train.steps = 8
    guesswhat_jax.train(config, tmp_path)
    guesswhat_jax.train(config, tmp_path / "straight")
    resumed = read_rows(tmp_path / "metrics.jsonl")
    assert resumed == read_rows(tmp_path / "straight/metrics.jsonl")
    alone = read_rows(causal / "questioner/metrics.jsonl")
    assert resumed[-1]["score"][0] == pytest.approx(alone[-1]["score"], rel=2e-3)


def test_it_has_no_random_masking():
    flags = ["--config.model.history=causal", "--config.train.generator_loss=random_masking"]
    assert "predicts every token" in command_error("configs", "questioner", *flags)
