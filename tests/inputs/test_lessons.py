"""The listener's scripted lessons, and the mirror of people's games."""

import os
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT

from input_pipeline.lessons.knowledge import FORMS, Knowledge, read_table
from input_pipeline.lessons.mirror import mirrored
from input_pipeline.lessons.teacher import lessons
from input_pipeline.lessons.typos import with_a_typo
from input_pipeline.records import Candidate, Game, Scene, Turn
from input_pipeline.scripted.lexicon import coco_supercategories
from input_pipeline.scripted.question import split


def scene(*objects):
    boxes = (Candidate(str(n), name, 0, (x, 40, 10, 10)) for n, (name, x) in enumerate(objects))
    return Scene("1", 100, 100, tuple(boxes))


PARK = scene(("dog", 5), ("dog", 85), ("car", 20), ("person", 70), ("pizza", 45))


@pytest.fixture(scope="module")
def written():
    return list(lessons([PARK], 6000, seed=0))


def test_the_knowledge_names_only_categories_and_groups_that_exist():
    table, coco = read_table("knowledge"), coco_supercategories()
    known = {"*", *coco, *(f"@{name}" for name in (*coco.values(), *table["groups"]))}
    for part in ("groups", "colours", *FORMS):
        for key, value in table[part].items():
            assert set(split(re.sub(r"(^|;) *\d+ ", ",", value))) <= known, key


def test_nothing_is_claimed_of_a_category_that_is_not_cocos():
    knowledge = Knowledge(["dog", "lamp"])
    (alive,) = (f for f in knowledge.facts if f.phrases[:3] == ("alive", "living", "breathing"))
    assert alive.chances == {"dog": 0.98, "lamp": 0.5}
    assert not any("lamp" in fact.phrases for fact in knowledge.facts)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("is it an animal", [1, 1, 0, 0, 0]),
        ("is it a vehicle", [0, 0, 1, 0, 0]),
        ("is it on the left( side)?", [1, 0, 1, 0, None]),
        ("(is it )?the dog on the right", [0, 1, 0, 0, 0]),
        ("is it a (wo)?man", [0, 0, 0, 0.5, 0]),
        ("is it (white|black)", [0.5, 0.5, 0.65, 0.65, 0.65]),
    ],
)
def test_chances_are_sure_where_boxes_settle_a_question_and_even_where_not(
    written, question, expected
):
    asked = [each for each in written if re.fullmatch(rf"{question}\W+", each.question.lower())]
    for found, wanted in zip(np.mean([each.chances for each in asked], 0), expected, strict=True):
        assert wanted is None or found == pytest.approx(wanted, abs=0.15)


def test_lessons_follow_from_their_seed_and_fit_their_scenes(written):
    assert list(lessons([PARK], 100, seed=0)) == written[:100] != list(lessons([PARK], 100, seed=1))
    for lesson in written:
        assert len(lesson.chances) == 5 and 0 < min(lesson.chances) <= max(lesson.chances) < 1
    assert len({lesson.question for lesson in written}) > 4000


def test_every_process_writes_the_same_lessons():
    """A resumed run and each host write them anew, and sets have another order in each."""
    program = (
        "from input_pipeline.lessons.teacher import lessons\n"
        "from input_pipeline.records import Candidate, Scene\n"
        f"print(list(lessons([{PARK!r}], 1000, 0)))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(printed) == 1


def test_a_typo_changes_at_most_two_neighbouring_characters():
    rng, text = random.Random(0), "abcdefgh"
    typos = {with_a_typo(text, rng) for _ in range(200)}
    assert {len(typo) for typo in typos} == {7, 8, 9}
    for typo in typos:
        assert any(typo.startswith(text[:n]) and typo.endswith(text[n + 2 :]) for n in range(7))


def test_a_mirror_swaps_boxes_and_sides_unless_a_word_would_turn_false():
    def game(question):
        return Game("1", PARK, 0, (Turn(question, 0),))

    other = mirrored(game("the Leftmost, left of the bright copyright on the right?"))
    assert other.turns[0].question == "the rightmost, right of the bright copyright on the left?"
    assert [each.box[0] for each in other.scene.objects] == [85, 5, 70, 20, 45]
    for question in ("right next to the dog?", "the second one?", "at 3 o'clock?"):
        assert mirrored(game(question)) is None
