"""Any two players meet through text."""

import json

import pytest
from helpers import game_record, read_rows, run_command

import guesswhat_jax
from guesswhat_jax.stages.stage import open_stage

GAMES = [game_record(1), game_record(2, object_id=11), game_record(3, status="failure")]


class Lister:
    """Asks about each object's category in turn, until it hears Yes."""

    def __init__(self):
        self.seen = []

    def ask(self, game):
        self.seen.append(game)
        if any(turn["answer"] == "Yes" for turn in game["qas"]):
            return None
        return f"is it a {game['objects'][len(game['qas'])]['category']}"

    def guess(self, game):
        self.seen.append(game)
        return game["objects"][len(game["qas"]) - 1]["id"]


class Truthful:
    batched = True

    def __init__(self):
        self.batches = []

    def answer(self, games, questions):
        self.batches.append(len(games))
        targets = (next(o for o in g["objects"] if o["id"] == g["object_id"]) for g in games)
        return [
            "yes." if t["category"] in q else "No" for t, q in zip(targets, questions, strict=True)
        ]


def test_players_of_ones_own_get_the_usual_metrics_and_files(tmp_path):
    questioner, oracle = Lister(), Truthful()
    result = guesswhat_jax.play(questioner, oracle, GAMES, out=str(tmp_path))
    assert (result["accuracy"], result["count"], result["chance"]) == (100, 3, 50)
    assert result["dialogue"]["mean_turns"] == pytest.approx(5 / 3) and oracle.batches == [3, 2]
    assert [(turn["question"], turn["answer"]) for turn in result["played_games"][0]["qas"]] == [
        ("is it a dog?", "No"),
        ("is it a cat?", "Yes"),
    ]
    assert (
        result["protocol"].items()
        >= {"run": "Lister", "oracle": "Truthful", "max_turns": 10}.items()
    )
    assert "calibration" not in result, "a guess alone says nothing of confidence"
    played = ["--gold", tmp_path / "played_games.jsonl"]
    assert (
        run_command("score", *played, "--predictions", tmp_path / "predictions.jsonl")["count"] == 3
    )
    assert guesswhat_jax.play(Lister(), Truthful(), GAMES, max_turns=1)[
        "accuracy"
    ] == pytest.approx(100 / 3)


def test_the_questioner_is_shown_nothing_that_depends_on_the_target():
    class Unhelpful:
        def answer(self, game, question):
            return "N/A"

    shown = []
    for target in (11, 12):
        extras = {"object_id": target, "guess_object_id": target, "note": target}
        guesswhat_jax.play(questioner := Lister(), Unhelpful(), [game_record(**extras)], 2)
        shown.append(questioner.seen)
    assert shown[0] == shown[1] and shown[0][0]["qas"] == [] and len(shown[0]) == 3


def test_beliefs_are_normalised_and_scored():
    questioner = Lister()
    questioner.beliefs = lambda game: {11: 1, "12": 3}
    result = guesswhat_jax.play(questioner, Truthful(), GAMES[:1])
    assert result["negative_log_likelihood"] == pytest.approx(0.28768, abs=1e-5)


@pytest.mark.parametrize(
    ("method", "said"),
    [("ask", 3), ("ask", " "), ("guess", 0), ("beliefs", [1, 0]), ("beliefs", {11: -1, 12: 2})],
)
def test_a_move_that_is_none_names_its_player_and_game(method, said):
    questioner = Lister()
    setattr(questioner, method, lambda game: said)
    with pytest.raises(ValueError, match=f"Lister.{method} gave .* in game 1"):
        guesswhat_jax.play(questioner, Truthful(), GAMES)


@pytest.mark.parametrize(
    ("said", "cause"), [(["maybe"] * 3, "'maybe' in game 1"), ("Yes", "a list")]
)
def test_so_does_an_answer(said, cause):
    oracle = Truthful()
    oracle.answer = lambda games, questions: said
    with pytest.raises(ValueError, match=cause):
        guesswhat_jax.play(Lister(), oracle, GAMES)


@pytest.mark.slow
def test_an_oracle_with_another_vocabulary_plays_as_it_answers_in_python(study, tmp_path):
    config = open_stage(study / "oracle").config
    config.vocabulary_size, config.train.learning_rate = 20, 0.05
    guesswhat_jax.train(config, other := tmp_path / "oracle")
    games = study / "games" / "test.jsonl.gz"
    flags = ["--play", "--games", games, "--oracle", other, "--out", tmp_path / "out"]
    run_command("eval", "--workdir", study / "spiel", *flags)
    evaluated, oracle = read_rows(tmp_path / "out/played_games.jsonl"), guesswhat_jax.load(other)
    turns = [(game, turn) for game in evaluated for turn in game["qas"]]
    answers = oracle.answer([game for game, _ in turns], [turn["question"] for _, turn in turns])
    assert turns and answers == [turn["answer"] for _, turn in turns]

    result = guesswhat_jax.play(study / "spiel", oracle, games)
    stored = json.loads((tmp_path / "out/metrics.json").read_text())
    assert result["protocol"] == stored["protocol"] and result.keys() - stored == {"played_games"}
    agent = guesswhat_jax.load(study / "spiel")
    for played in result["played_games"][:4]:  # Beside the obvious loop.
        game = played | {"qas": []}
        while question := agent.ask(game):
            question = question.removesuffix("?") + "?"
            turn = {"id": len(game["qas"]), "question": question}
            game["qas"].append(turn | {"answer": oracle.answer(game, question)})
        assert (game["qas"], agent.guess(game)) == (played["qas"], played["guess_object_id"])
