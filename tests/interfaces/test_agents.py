"""The functions that `guesswhat_jax` exports, as a program would call them."""

import json
import re
import types

import numpy as np
import pytest
from helpers import ROOT, ROUNDING, read_rows

import guesswhat_jax
from guesswhat_jax.agents.asking import next_questions
from guesswhat_jax.gameplay.games import Choices
from input_pipeline.dataset import Dataset
from input_pipeline.readers.games import official_layout
from input_pipeline.records import Game, Turn
from input_pipeline.text.wordpiece import WordPiece


@pytest.fixture(scope="module")
def games(study):
    won = [game for game in Dataset(study / "data").games("test") if game.status == "success"]
    return [official_layout(game) for game in won[:8]]


@pytest.fixture(scope="module")
def agent(study):
    return guesswhat_jax.load(str(study / "spiel"))


def test_a_list_of_games_gets_what_evaluation_stored(study, agent, games):
    stored = read_rows(study / "evaluations/spiel/test/predictions.jsonl")[:8]
    assert agent.guess(games) == [row["guess_id"] for row in stored]
    for beliefs, row in zip(agent.beliefs(games), stored, strict=True):
        assert list(beliefs) == row["candidate_ids"]
        assert list(beliefs.values()) == pytest.approx(row["probabilities"], abs=ROUNDING)
    assert agent.ask([]) == agent.guess([]) == agent.answer([], "a dog?") == []


def test_it_gives_the_oracles_probabilities(study, agent, games):
    rows = read_rows(study / "evaluations/oracle/test/predictions.jsonl")
    first = [row for row in rows if row["turn"] == 0][:8]
    questions = [row["question"] for row in first]
    for found, row in zip(agent.answer_probabilities(games, questions), first, strict=True):
        assert found == pytest.approx(row["probabilities"], abs=ROUNDING)
    assert agent.answer(games, questions) == [row["predicted"] for row in first]
    waiting = games[0] | {"qas": [{"question": questions[0]}]}
    assert agent.answer(waiting, questions)[0] == first[0]["predicted"]


@pytest.mark.parametrize("name", ["spiel", "ensemble"])
def test_the_states_are_those_that_the_guesser_reads(study, games, name):
    agent = guesswhat_jax.load(study / name)
    dialogue, objects, present = agent.encode(games)
    assert present.sum(1).tolist() == [len(game["objects"]) for game in games]
    assert not objects[~present].any() and dialogue.shape == objects[:, 0].shape
    head = {name: np.asarray(p[0]) for name, p in agent.stage.predictor().params.items()}
    if name == "ensemble":
        logits = np.einsum("gd,gcd->gc", dialogue, objects)
    else:
        hidden = np.maximum(
            objects @ head["guesser.hidden.kernel"] + head["guesser.hidden.bias"], 0
        )
        logits = (hidden @ head["guesser.output.kernel"])[..., 0]
    odds = np.exp(logits) * present
    for row, stored in zip(odds, read_rows(study / f"evaluations/{name}/test/predictions.jsonl")):  # noqa: B905
        expected = stored.get("member_probabilities", [stored["probabilities"]])[0]
        assert row[: len(expected)] / row.sum() == pytest.approx(expected, abs=ROUNDING)


@pytest.mark.slow
def test_one_game_gets_what_it_gets_in_a_list(study, agent, games):
    fresh = [game | {"qas": []} for game in games]
    informed = guesswhat_jax.load(study / "spiel", policy="information_gain", drafts=2)
    for player in (agent, informed, guesswhat_jax.load(study / "spiel", policy="nucleus")):
        assert player.ask(fresh)[:3] == [player.ask(game) for game in fresh[:3]]
    assert informed.rules["drafts"] == 2 and player.ask(fresh) != agent.ask(fresh)
    together, alone = agent.encode(games), agent.encode(games[2])
    np.testing.assert_allclose(alone.dialogue, together.dialogue[2], atol=ROUNDING)
    np.testing.assert_allclose(
        alone.objects, together.objects[2][together.present[2]], atol=ROUNDING
    )


def test_evaluate_takes_text_and_keywords_and_needs_no_folder(study):
    stored = json.loads((study / "evaluations/oracle/test/metrics.json").read_text())
    assert guesswhat_jax.evaluate(str(study / "oracle"), data=str(study / "data")) == stored


MISTAKES = [
    "load(None)",
    "load(study / 'nothing')",
    "load(study / 'spiel', polcy='greedy')",
    "load(study / 'spiel', split='test')",
    "load(study / 'spiel', policy='curious')",
    "load(study / 'spiel', policy='nucleus', top_p=2)",
    "load(study / 'spiel', max_turns=99)",
    "load(study / 'oracle', policy='greedy')",
    "load(study / 'oracle').ask(games[0])",
    "agent.ask(None)",
    "agent.ask('is it a dog?')",
    "agent.guess([games[0], {}])",
    "agent.answer(games[0], None)",
    "agent.answer(games, ['a dog?'])",
    "agent.encode([])",
    "load_config(7)",
    "load_config('nothing.py')",
    "train('oracle', tmp_path)",
    "train(None, tmp_path)",
    "train(load_config('oracle', {'data': study / 'data'}), study / 'results.json')",
    "evaluate(study / 'oracle', tmp_path, 'valid')",
    "evaluate(study / 'oracle', split='dev')",
    "evaluate(study / 'oracle', sample='3')",
    "evaluate(study / 'oracle', games=tmp_path / 'nothing')",
    "evaluate(study / 'oracle', games=games)",
    "evaluate(study / 'oracle', study / 'results.json' / 'below_a_file')",
    "write_report([], 'report.html')",
    "write_report(study, tmp_path)",
    "sweep('oracle', 'seed=1', tmp_path)",
    "sweep('oracle', [['seed=1']], tmp_path, seeds=0)",
    "sweep('quickstart', [[]], tmp_path)",
    "play(agent, agent, [])",
    "play(agent, agent, games[0])",
    "play(agent, agent, [games[0], games[0]])",
    "play(agent, agent, games, max_turns=-1)",
    "play(study / 'oracle', agent, games)",
    "play(agent, object(), games)",
]


@pytest.mark.parametrize("call", MISTAKES)
def test_any_mistake_of_the_callers_is_a_value_error(study, agent, games, tmp_path, call):
    exported = {name: getattr(guesswhat_jax, name) for name in guesswhat_jax.__all__}
    with pytest.raises(ValueError):
        eval(call, exported, {"study": study, "agent": agent, "games": games, "tmp_path": tmp_path})


@pytest.mark.slow
def test_the_manuals_programs_run(study, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "quickstart").symlink_to(study)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL
    ):
        exec(block, names)
    assert (tmp_path / "mine.html").exists() and (tmp_path / "runs/sweep/sweep.csv").exists()


def test_an_agent_never_asks_the_same_thing_twice():
    words = WordPiece.trained(["is it a dog cat ?"] * 2, 50)

    def tokens(*texts):
        return words.encode(texts, 6)[0]

    drafts = np.stack([tokens("a dog", "a cat?"), tokens("a dog", "a dog ?")])
    policy = types.SimpleNamespace(
        tokenizer=words,
        stop=words.size,
        ask=lambda view: Choices(tokens("a dog?", "a dog?", "is it a dog?"), None),
        drafts=lambda rows, decoding: Choices(drafts[rows], None),
    )
    view, games = types.SimpleNamespace(only=np.array), [Game("", None, 0, (Turn("A dog", 0),))] * 3
    assert next_questions(policy, view, games, False) == ["a cat?", None, "is it a dog?"]
    assert next_questions(policy, view, games, True)[:2] == ["a dog?"] * 2
