import jax
import numpy as np
import pytest
from helpers import MODEL, ROUNDING, command_error, random_params, read_rows, run_command
from sklearn.metrics import mutual_info_score
from toy_play import GAMES, QUESTIONER, SCENES, Regions, predictor, questioner_params

from guesswhat_jax.gameplay.answerer import OracleAnswerer
from guesswhat_jax.gameplay.decoding import Decoding
from guesswhat_jax.gameplay.games import View, game_keys, play
from guesswhat_jax.gameplay.information_gain import InformationGain, expected_information
from guesswhat_jax.gameplay.policy import Policy
from guesswhat_jax.gameplay.spiel import repeats_a_question
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.tasks.oracle import OracleTask
from guesswhat_jax.tasks.task import bind

ORACLE, ROWS = OracleTask(MODEL), np.arange(GAMES)
OWN_PARAMS = {name: 2 * values for name, values in random_params(ORACLE, 7).items()}
DRAFTER = Policy(predictor(QUESTIONER, questioner_params(0, 2.5)))
OWN = predictor(ORACLE, OWN_PARAMS)
POLICY = InformationGain(DRAFTER.questioner, OWN, drafts=4, confidence=1.0)
START = View.at_the_start(MODEL, Regions(), Regions(), ROWS, game_keys(0, ROWS))


def played(policy, turns=3):
    oracle = predictor(ORACLE, random_params(ORACLE, 1))
    answerer = OracleAnswerer(oracle, Regions(), ROWS, SCENES["target"])
    return play(policy, START, answerer, turns)


@jax.jit
def foreseen(questions):
    """[games, candidates, 3], by asking about one target at a time."""

    def about(target):
        batch = SCENES | {"question": questions, "target": np.full(GAMES, target)}
        return jax.nn.softmax(bind(ORACLE, OWN_PARAMS).answer_logits(batch, 24))

    return 0.98 * jax.numpy.stack([about(target) for target in range(8)], axis=1) + 0.02 / 3


def test_expected_information_is_the_mutual_information_of_target_and_answer():
    for joint in np.random.default_rng(0).integers(0, 9, (20, 5, 3)) + np.array([1, 0, 0]):
        found = expected_information(
            joint.sum(1) / joint.sum(), joint / joint.sum(1, keepdims=True)
        )
        assert found == pytest.approx(
            mutual_info_score(None, None, contingency=joint), abs=ROUNDING
        )


def test_it_asks_the_most_informative_draft_and_believes_by_bayes_rule():
    drafts = DRAFTER.drafts(START, Decoding("nucleus", 0.9, 4, may_stop=False)).chosen
    prior = np.exp(DRAFTER.believe(START)[:, 0])
    gains = np.array([expected_information(prior, foreseen(drafts[:, n])) for n in range(4)])
    game = played(POLICY, turns=1)
    first_of_the_best = (gains >= gains.max(0) - 0.01).argmax(0)
    np.testing.assert_array_equal(game.questions[:, 0], drafts[ROWS, first_of_the_best])
    assert len(set(first_of_the_best)) > 1

    after = START.only(ROWS)
    after.questions[:, 0], after.answers[:, 0] = game.questions[:, 0], game.answers[:, 0]
    likelihood = np.asarray(foreseen(game.questions[:, 0]))[ROWS, :, game.answers[:, 0]]
    belief = np.exp(DRAFTER.believe(after)[:, 0]) * likelihood
    np.testing.assert_allclose(
        np.exp(game.log_probabilities[:, 0]), belief / belief.sum(1, keepdims=True), atol=ROUNDING
    )


def test_it_stops_when_confident_and_only_then():
    sure = np.exp(POLICY.believe(START)[:, 0]).max(1)
    threshold = float(np.sort(sure)[4:6].mean())
    game = played(InformationGain(DRAFTER.questioner, OWN, drafts=4, confidence=threshold), turns=1)
    np.testing.assert_array_equal(game.answers[:, 0] == ABSENT, sure >= threshold)


def test_it_stops_rather_than_repeat_itself():
    params = questioner_params(0, 0)
    params["token_bias"][9] = 100  # So that every draft is the same.
    game = played(InformationGain(predictor(QUESTIONER, params), OWN, **POLICY.options))
    assert (game.answers != ABSENT).sum(1).tolist() == [1] * GAMES
    assert not any(map(repeats_a_question, played(POLICY).questions))


def test_the_opposing_oracle_cannot_be_the_answer_model(study, tmp_path):
    command = ["eval", "--play", "--policy", "information_gain", "--out", tmp_path, "--workdir"]
    own = ["--answer_model", study / "oracle"]
    assert "shares a seed" in command_error(*command, study / "spiel", *own)
    assert "name one with --answer_model" in command_error(*command, study / "questioner")


def test_any_guesser_can_make_the_final_guess(study, tmp_path):
    play_with = ["--play", "--guesser", study / "ensemble", "--out", tmp_path / "play"]
    run_command("eval", "--workdir", study / "spiel", *play_with)
    games = tmp_path / "play" / "played_games.jsonl"
    run_command(
        "eval", "--workdir", study / "ensemble", "--games", games, "--out", tmp_path / "read"
    )
    in_play, afterwards = (read_rows(tmp_path / n / "predictions.jsonl") for n in ("play", "read"))
    assert in_play == afterwards and "model_uncertainty" in in_play[0]
    assert [row["guess_object_id"] for row in read_rows(games)] == [r["guess_id"] for r in in_play]
