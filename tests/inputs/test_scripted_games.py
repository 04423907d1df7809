import json
import random
import re
from collections import Counter

import pytest
from helpers import command_error, run_command, shared, write_rows

from input_pipeline.readers.coco import read_instances
from input_pipeline.readers.games import read_games
from input_pipeline.records import ANSWERS
from input_pipeline.scripted.askable import Askable
from input_pipeline.scripted.games import play, scripted_games
from input_pipeline.scripted.lexicon import Lexicon
from input_pipeline.scripted.toy_scenes import toy_instances


@pytest.fixture(scope="module")
def coco():
    instances = read_instances(shared("coco-scenes/instances_valid.json.gz"))
    del instances.scenes[2500:]
    return instances


def scenes_file(tmp_path, categories=None, images=150):
    document = toy_instances(range(images), seed=0)
    for record, (name, parent) in zip(document["categories"], categories or [], strict=False):
        record.update(name=name, supercategory=parent)
    return write_rows(tmp_path / "instances.json", [document])


def plain_turns(games):
    for game in games:
        for turn in game.turns:
            yield game, turn.question.lower().rstrip("?"), ANSWERS[turn.answer]


def obvious_answer(game, question, supercategories):
    """A second reading of the plainest questions, or None."""
    target = game.scene.objects[game.target]
    centres = [o.box[0] + o.box[2] / 2 for o in game.scene.objects if o.category == target.category]
    x, y = target.box[0] + target.box[2] / 2, target.box[1] + target.box[3] / 2
    facts = {
        "is it on the left": x < game.scene.width / 2,
        "is it on the right side": x > game.scene.width / 2,
        "is it in the top half": y < game.scene.height / 2,
        "is it the leftmost one": x == min(centres),
        "is it second from the right": sum(other > x for other in centres) == 1,
        "is it an animal": supercategories[target.category] == "animal",
        "is it a vehicle": supercategories[target.category] == "vehicle",
        "is it food": supercategories[target.category] == "food",
        "is it a sofa": target.category == "couch",
    }
    named = re.fullmatch(r"(?:is it )?(?:an? |the )?(.+)", question)[1]
    return (
        named == target.category
        if named in supercategories and named != "orange"
        else facts.get(question)
    )


def test_answers_are_true_of_the_target(coco):
    checked = Counter()
    for game, question, answer in plain_turns(scripted_games(coco, 2, 0, "all")):
        if (truth := obvious_answer(game, question, coco.supercategories)) is not None:
            assert answer == ("Yes" if truth else "No"), (question, game.id)
            checked[question] += 1
    assert checked.total() > 3000
    assert checked["is it the leftmost one"] and checked["is it second from the right"]


def test_games_vary_as_human_ones_do(coco):
    games = list(scripted_games(coco, 1, 0, "all"))
    statuses, answers = Counter(g.status for g in games), Counter(a for *_, a in plain_turns(games))
    assert 0.85 < statuses["success"] / len(games) < 0.98
    assert statuses["failure"] > 20 and statuses["incomplete"] > 20
    assert 0.02 < answers["N/A"] / answers.total() < 0.2
    assert len({question for _, question, _ in plain_turns(games)}) > 3000
    assert all((g.status == "success") == (g.guess == g.target) for g in games)


def test_the_questioner_learns_of_the_target_from_answers_alone(coco):
    lexicon, compared = Lexicon(coco.supercategories), 0
    for scene in coco.scenes[:150]:
        after_answers = {}
        for target in range(len(scene.objects)):
            game = play("0", scene, target, Askable(scene, lexicon), "all", random.Random(1))
            moves = [turn.question for turn in game.turns] + [game.guess]
            for number, move in enumerate(moves):
                heard = tuple(turn.answer for turn in game.turns[:number])
                compared += heard in after_answers
                assert after_answers.setdefault(heard, move) == move
    assert compared > 1000


def test_held_out_phrasings_are_new(coco):
    trained, held_out = (
        [question for _, question, _ in plain_turns(scripted_games(coco, 1, 0, phrasings))]
        for phrasings in ("train", "held_out")
    )
    # A few arise from two frames: "is it the {}" with "dog", and "is it {}" with "the dog".
    assert sum(map(set(trained).__contains__, held_out)) < 0.03 * len(held_out)


def test_a_files_own_categories_keep_their_own_meaning(tmp_path):
    own = [("Mouse", "rodent"), ("rat", "rodent"), ("mug", "tableware"), ("{0} <b>", "")]
    games = list(scripted_games(read_instances(scenes_file(tmp_path, own)), 6, 0, "all"))
    seen = Counter()
    for game, question, answer in plain_turns(games):
        category = game.scene.objects[game.target].category
        truths = {"is it a rodent": category in ("Mouse", "rat"), "is it a mug": category == "mug",
                  "is it a {0} <b>": category == "{0} <b>"}  # fmt: skip
        if question in truths:
            seen[question] += 1
            assert answer == ("Yes" if truths[question] else "No")
        assert not (category == "Mouse" and "electronic" in question and answer == "Yes")
    assert len(seen) == 3


def test_colours_are_answered_where_annotated(tmp_path):
    games = scripted_games(read_instances(scenes_file(tmp_path)), 6, 0, "all")
    red = {
        (g.scene.objects[g.target].colour == "red", a)
        for g, q, a in plain_turns(games)
        if q == "is it red"
    }
    assert red == {(True, "Yes"), (False, "No")}


def test_generate_is_seeded_counts_what_it_skips_and_overwrites_nothing(tmp_path):
    document = toy_instances(range(5), seed=0)
    document["annotations"][0]["iscrowd"] = 1
    document["annotations"][-1]["bbox"][2] = 0
    document["images"].append({"id": 99, "width": 5, "height": 5})
    scenes = tmp_path / "instances.json"
    scenes.write_text(json.dumps(document, indent=2))
    for name, seed in (("a.gz", 0), ("b.gz", 0), ("c.gz", 1)):
        report = run_command(
            "generate", "--scenes", scenes, "--out", tmp_path / name, "--seed", seed
        )
    assert report["skipped"] == {
        "crowd_boxes": 1,
        "empty_boxes": 1,
        "images_with_under_2_objects": 1,
    }
    assert len(read_games(tmp_path / "c.gz")) == report["games"] == 10
    a, b, c = ((tmp_path / name).read_bytes() for name in ("a.gz", "b.gz", "c.gz"))
    assert a == b != c
    assert "already exists" in command_error("generate", "--scenes", scenes, "--out", scenes)
    assert run_command("inspect", scenes)["kind"] == "coco_instances"


@pytest.mark.parametrize(
    ("section", "changes", "cause"),
    [
        ("annotations", {"image_id": 77}, "annotations[1]: image 77 is not in 'images'"),
        ("annotations", {"category_id": 77}, "annotations[1]: category 77 is not in"),
        ("annotations", {"id": 0}, "annotations[1]: id 0 is used twice"),
        ("images", {"id": 0}, "images[1]: id 0 is used twice"),
        ("categories", {"name": None}, "categories[1]: 'name' is missing"),
    ],
)
def test_bad_instances_are_named_and_nothing_is_written(tmp_path, section, changes, cause):
    document = toy_instances(range(3), seed=0)
    document[section][1] |= changes
    scenes = write_rows(tmp_path / "instances.json", [document])
    assert cause in command_error("generate", "--scenes", scenes, "--out", tmp_path / "games")
    assert list(tmp_path.iterdir()) == [scenes]
