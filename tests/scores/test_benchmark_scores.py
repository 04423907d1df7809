"""TDIUC's and CompGuessWhat?!'s scores, against the SPIEL paper's tables."""

import numpy as np
import pytest
from helpers import command_error, game_record, read_rows, run_command, shared, write_rows
from sklearn.metrics import f1_score

from guesswhat_jax.metrics.attributes import example_f1, grolla
from guesswhat_jax.metrics.vqa import vqa_scores
from guesswhat_jax.report.sources import Study
from guesswhat_jax.report.tables.paper import PUBLISHED_GROLLA, PUBLISHED_VQA, paper_tables
from guesswhat_jax.scoring.language import accuracy_by_question_type, dialogue_quality
from guesswhat_jax.settings.experiment import PAPER_SYSTEMS
from input_pipeline.readers.games import read_games
from input_pipeline.readers.tdiuc import read_answer_key
from input_pipeline.text.question_types import QuestionReader

TABLE_1_BASELINES = [
    (15.8, 15.1, 0.1, 7.8, 2.8, 16.8, 18.6, 13.3),
    (41.5, 46.8, 39.1, 48.5, 42.7, 31.3, 28.4, 38.5),
    (53.5, 45.2, 38.9, 47.2, 43.5, 43.9, 38.7, 46.2),
    (49.1, 59.9, 47.6, 60.1, 48.3, 29.8, 22.3, 43.0),
    (59.8, 59.5, 47.6, 59.8, 48.1, 43.4, 29.8, 50.1),
]
# TDIUC's test questions by type, in the order of Table 4.
TYPE_COUNTS = [12284, 52905, 215324, 171, 9200, 62490, 30693, 22032, 120411, 634, 2682, 10042]


@pytest.mark.parametrize("row", [*TABLE_1_BASELINES, *PUBLISHED_GROLLA.values()])
def test_grolla_reproduces_table_1(row):
    assert grolla(row[0], row[1:5], row[5:7]) == pytest.approx(row[7], abs=0.0501)


@pytest.mark.parametrize("system", PUBLISHED_VQA)
def test_the_means_over_types_reproduce_table_4(system):
    *per_type, accuracy, a_mpt, h_mpt = PUBLISHED_VQA[system]
    right = np.concatenate(
        [np.arange(n) < round(n * a / 100) for n, a in zip(TYPE_COUNTS, per_type, strict=True)]
    )
    types = np.repeat(list("abcdefghijkl"), TYPE_COUNTS)
    scores = vqa_scores(np.where(right, "yes", "no"), ["yes"] * len(right), types)
    assert scores["count"] == 538_868
    assert [scores["accuracy"], scores["a_mpt"], scores["h_mpt"]] == pytest.approx(
        [accuracy, a_mpt, h_mpt], abs=0.02
    )


def test_normalised_means_weigh_answers_equally_and_pool_those_outside_the_key():
    gold, types = ["red", "red", "red", "teal", "puce", "2"], ["color"] * 5 + ["counting"]
    predicted = ["red", "red", "blue", "teal", "red", "2"]
    free, keyed = (vqa_scores(predicted, gold, types, key) for key in (None, {"red", "2"}))
    assert free["a_nmpt"] == pytest.approx((100 * (2 / 3 + 1 + 0) / 3 + 100) / 2)
    assert (keyed["accuracy"], keyed["h_nmpt"]) == pytest.approx((50, 2 / (3 / 100 + 1 / 100)))


@pytest.mark.parametrize("threshold", [0.5, 0.75, 0.9])
def test_the_probes_f1_matches_scikit_learn(threshold):
    rng = np.random.default_rng(0)
    probabilities, labels = rng.integers(0, 21, (300, 5)) / 20, rng.random((300, 5)) < 0.2
    expected = f1_score(labels, probabilities > threshold, average="samples", zero_division=0)
    assert example_f1(probabilities, labels, threshold).mean() == pytest.approx(100 * expected)


@pytest.mark.parametrize(("games", "published"), [(23_785, True), (23_784, False)])
def test_published_figures_stand_beside_ours_only_on_the_official_data(games, published):
    scores = {
        "questioner": {"test": {"accuracy": 50.0, "interval": [49, 51]}},
        "vqa": {"test": {"accuracy": 1.0, "interval": [0, 2], "count": 9}},
    }
    study = Study(False, {}, PAPER_SYSTEMS, {"games": games, "images": 9_899})
    *_, guessers, answering = (table.numbers for table in paper_tables(scores, {}, study))
    assert ("VLP-SL, published" in guessers) == published
    assert guessers["VLP-SL"] == {"accuracy": 50.0} and list(answering) == ["SPIEL-gs"]


def test_score_takes_official_predictions_for_real_annotations(tmp_path):
    gold = shared("vqa-as-tdiuc/Annotations/mscoco_val2014_annotations.json")
    (document,) = read_rows(gold)
    rows = [{"question_id": row["question_id"], "answer": 2} for row in document["annotations"]]
    scores = run_command(
        "score", "--gold", gold, "--predictions", write_rows(tmp_path / "answers", [rows])
    )
    twos = [row["answers"][0]["answer"] == "2" for row in document["annotations"]]
    assert (scores["accuracy"], scores["count"]) == pytest.approx((100 * np.mean(twos), 5175))
    assert run_command("inspect", gold)["types"]["counting"] == scores["types"]["counting"]["count"]


def test_the_real_answer_key_loads_with_its_quoted_commas():
    answers = read_answer_key(shared("tdiuc/answerkey.csv"))
    assert (len(answers), answers[:3]) == (1484, ["doesnotapply", "yes", "no"])
    assert any("," in answer for answer in answers)


@pytest.mark.parametrize(
    ("guesses", "outcome"),
    [
        ([(1, 12), ("2", "11")], 50),
        ([(1, 12)], "1 missing ids (2)"),
        ([(1, 12), (2, 12), (9, 12)], "1 extra ids (9)"),
        ([(1, 12), (2, 12), (2, 11)], "1 duplicate ids (2)"),
        ([(1, 12), (2, 77)], "not among the objects in game 2"),
    ],
)
def test_score_needs_exactly_one_guess_for_each_game(tmp_path, guesses, outcome):
    gold = write_rows(tmp_path / "games", [game_record(1), game_record(2)])
    rows = [{"game_id": game, "guess_id": guess} for game, guess in guesses]
    command = ["score", "--gold", gold, "--predictions", write_rows(tmp_path / "guesses", rows)]
    assert (
        outcome in command_error(*command)
        if isinstance(outcome, str)
        else run_command(*command)["accuracy"] == outcome
    )


@pytest.mark.parametrize(
    ("question", "types", "named"),
    [
        ("Is it the red sofa on the left?", ["colour", "spatial"], {"couch"}),
        ("one of the hot dogs?", ["object"], {"hot dog"}),
        ("an animal?", ["supercategory"], set()),
        ("is it a doghouse?", ["other"], set()),
    ],
)
def test_questions_are_typed_and_their_objects_found(question, types, named):
    reader = QuestionReader(["couch", "dog", "hot dog"])
    assert (reader.types(question), reader.named(question)) == (types, named)


def test_dialogue_quality_counts_what_it_says(tmp_path):
    dialogues = [["a dog?", "A dog ?", "a bus?"], ["left?"]]
    records = [
        game_record(n, qas=[{"question": q, "answer": "No"} for q in texts])
        for n, texts in enumerate(dialogues)
    ]
    games = read_games(write_rows(tmp_path / "games", records))
    quality = dialogue_quality(games, ["bus"])
    assert quality.pop("question_types")["object"] == 75
    assert quality == pytest.approx({
        "mean_turns": 2, "games_with_a_repeated_question": 50,
        "question_diversity": 75, "lexical_diversity": 100 * 5 / 11,
        "questions_about_absent_objects": 25, "games_asking_about_absent_objects": 50,
    })  # fmt: skip
    by_type = accuracy_by_question_type(games, np.array([True, False, True, True]))
    assert (by_type["object"]["accuracy"], by_type["spatial"]["count"]) == (50, 1)
