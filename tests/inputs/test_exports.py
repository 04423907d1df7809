"""Files as annotation tools, detectors and people really write them."""

import base64
import gzip
import json
import re

import numpy as np
import pytest
from helpers import command_error, game_record, instances, run_command, shared, write_rows
from PIL import Image

from input_pipeline.errors import InputError
from input_pipeline.features.formats.number_types import other_type
from input_pipeline.features.formats.tsv import read_tsv
from input_pipeline.readers.coco import read_instances
from input_pipeline.readers.games import read_games
from input_pipeline.storage import files
from input_pipeline.text.wordpiece import WordPiece

TWO_BOXES = [[10, 10, 40, 40], [100, 60, 40, 40]]


def written(folder, boxes=TWO_BOXES, images=1, **options):
    document = instances([(n, f"{n}.jpg") for n in range(images)], boxes, **options)
    return write_rows(folder / "instances.json", [document])


def generate(scenes, *flags):
    return ["generate", "--scenes", scenes, "--out", scenes.with_name("games"), *flags]


@pytest.mark.parametrize(
    ("box", "reason"),
    [
        ([500, 700, 40, 40], "boxes_outside_the_image"),
        ([-50, 10, 50, 40], "boxes_outside_the_image"),
        ([50, 50, -9, 9], "missing_or_broken_boxes"),
        ([50, None, 9, 9], "missing_or_broken_boxes"),
        ([], "missing_or_broken_boxes"),
        (None, "missing_or_broken_boxes"),
    ],
)
def test_one_unusable_box_is_skipped_and_counted(tmp_path, box, reason):
    report = run_command("inspect", written(tmp_path, [*TWO_BOXES, box]))
    assert (report["objects"], report["skipped"]) == (2, {reason: 1})


@pytest.mark.parametrize("degrees", [90, -30, 200.5])
def test_a_turned_rectangle_gets_the_box_around_it(tmp_path, degrees):
    document = instances([(1, "a.png")], [[30, 55, 100, 10], [5, 5, 20, 20]])
    document["annotations"][0]["attributes"] = {"rotation": degrees}
    (scene,) = read_instances(write_rows(tmp_path / "instances.json", [document])).scenes
    turn = np.exp(1j * np.radians(degrees))
    corners = 80 + 60j + np.array([50 + 5j, 50 - 5j, -50 + 5j, -50 - 5j]) * turn
    sides = corners.real, corners.imag
    assert scene.objects[0].box == pytest.approx([*map(min, sides), *map(np.ptp, sides)])


@pytest.mark.parametrize("right", [110, 164, 400])
def test_corners_are_refused_even_if_one_leaves_the_frame(tmp_path, right):
    document = instances([(n, "") for n in range(5)], [[70, 50, 110, 90], [100, 70, 150, 110]])
    document["annotations"][0]["bbox"] = [70, 50, right, 90]
    assert "only as corners" in command_error("inspect", write_rows(tmp_path / "a", [document]))


def test_masks_that_are_all_marked_as_crowds_can_be_kept(tmp_path):
    document = instances([(1, "a.png")])
    document["annotations"] = [each | {"iscrowd": 1} for each in document["annotations"]]
    flags = generate(write_rows(tmp_path / "instances.json", [document]))
    flag = re.search(r"--\w+", command_error(*flags))[0]
    assert run_command(*flags, flag)["images"] == 1


@pytest.mark.parametrize("top", [115, 122])  # The second lies wholly outside the stored frame.
def test_boxes_that_fit_only_the_turned_photograph_are_refused(tmp_path, top):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (160, 120)).save(tmp_path / "0.jpg", exif=exif)
    scenes = written(tmp_path, [[10, 10, 40, 40], [9, 9, 9, 9], [60, top, 35, 35]])
    assert "fit only once it is turned" in command_error(*generate(scenes, "--images", tmp_path))


@pytest.mark.parametrize(
    "labels", [("person",), ("Man", "cup"), ("football player", "face"), ("person", "person_head")]
)
def test_a_colour_is_asked_only_of_what_a_person_wears(tmp_path, labels):
    image = Image.new("RGB", (160, 120), "white")
    image.paste("black", (0, 0, 80, 120))
    image.save(tmp_path / "0.jpg")
    boxes = [[10, 10, 40, 40], [100, 10, 40, 40], [100, 60, 40, 40], [10, 60, 40, 40]]
    flags = generate(written(tmp_path, boxes, labels=labels), "--images", tmp_path)
    run_command(*flags, "--games_per_image", 300)
    asked = {
        (turn.question.lower(), turn.answer, game.scene.objects[game.target].box[0] < 80)
        for game in read_games(tmp_path / "games")
        for turn in game.turns
        if game.scene.objects[game.target].category != "cup"
        and re.search("black|white", turn.question.lower())
    }
    assert all(re.search("wearing|dressed|clothes", question) for question, _, _ in asked)
    worn = {(a, dark) for question, a, dark in asked if question == "is it dressed in black?"}
    assert worn == {(0, True), (1, False)} or len(labels) > 1


@pytest.mark.parametrize(
    "save",
    [
        lambda games: json.dumps(games[0], indent=2),
        lambda games: "".join(map(json.dumps, games)),
        json.dumps,
        lambda games: json.dumps(games, indent=2),
    ],
)
def test_games_that_are_not_one_to_a_line_are_told_so(tmp_path, save):
    (tmp_path / "games.json").write_text(save([game_record(1), game_record(2)]))
    assert "one game per line" in command_error("inspect", tmp_path / "games.json")


def write_tsv(path, features, header=""):
    arrays = np.float32([[9, 9, 99, 99]] * len(features)), features
    encoded = "\t".join(base64.b64encode(array.tobytes()).decode() for array in arrays)
    path.write_text(f"{header}1\t160\t120\t{len(features)}\t{encoded}\n")
    return path


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_features_of_another_number_type_are_refused(tmp_path, dtype):
    path = write_tsv(tmp_path / "a.tsv", np.ones((2, 8), dtype))
    cause = f"line 1: the features must be float32, but look like {dtype}"
    assert cause in command_error("inspect", path)


@pytest.mark.parametrize("size", [32, 2048])
def test_number_types_are_told_apart_on_features_of_many_kinds(size):
    rng = np.random.default_rng(0)
    for scale in np.geomspace(0.01, 30, 40):
        normal = scale * rng.normal(size=size)
        for values in (normal, np.abs(normal), scale * rng.random(size), np.full(size, scale)):
            for exact in (values, np.float32(values), np.float16(values)):
                assert other_type(np.float32(exact).tobytes()) is None
                assert other_type(np.float64(exact).tobytes()) == "float64" or np.ptp(exact) == 0
            assert other_type(np.float16(values).tobytes()) == "float16" or size < 100
    for values in (np.eye(size)[1], np.arange(size), np.zeros(size)):
        assert other_type(np.float32(values).tobytes()) is None


def test_number_types_are_told_apart_on_real_features():
    for image in read_tsv([shared("region-features/train2014_obj36.tsv")]):
        found = [other_type(image.features[0].astype(t).tobytes()) for t in ("f2", "f4", "f8")]
        assert found == ["float16", None, "float64"]


def test_a_header_is_skipped(tmp_path):
    header = "image_id\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n"
    report = run_command("inspect", write_tsv(tmp_path / "a.tsv", np.ones((2, 8), "f4"), header))
    assert (report["images"], report["feature_sizes"]) == (1, [8])


def test_an_archive_with_other_keys_is_told_which_are_expected(tmp_path):
    np.savez(tmp_path / "1.npz", x=np.ones((2, 8)), bbox=np.ones((2, 4)))
    cause = "expected img_w, img_h, boxes, features, but found x, bbox"
    assert cause in command_error("inspect", tmp_path / "1.npz")


def score(folder, gold, predicted, key=None):
    annotations = [
        {
            "question_id": n,
            "image_id": 1,
            "question_type": "color",
            "answers": [{"answer": a} for a in answers],
        }
        for n, answers in enumerate(gold)
    ]
    rows = [{"question_id": n, "answer": answer} for n, answer in enumerate(predicted)]
    flags = ["score", "--gold", write_rows(folder / "gold", [{"annotations": annotations}])]
    flags += ["--predictions", write_rows(folder / "predictions", [rows])]
    if key:
        (folder / "key.csv").write_text(key)
    return flags + ["--answer_key", folder / "key.csv"] * bool(key)


def test_vqas_ten_answers_are_not_scored_by_the_first(tmp_path):
    error = command_error(*score(tmp_path, [["maroon", *["red"] * 9]], ["red"]))
    assert "annotations[0]: 10 answers that disagree, as in VQA" in error


@pytest.mark.parametrize("key", [None, "red,0\nLight Blue,1\n"])
def test_case_changes_no_score_and_indices_are_refused(tmp_path, key):
    gold = [["RED", "red"], ["light blue"]]
    assert run_command(*score(tmp_path, gold, ["Red", "Light  blue"], key))["accuracy"] == 100
    cause = "key.csv: '0', '1'" if key else "not their indices"
    assert cause in command_error(*score(tmp_path, gold, [0, 1], key))


@pytest.mark.parametrize(
    "words",
    ["pate pâte pâté", "мой мои", "かき かぎ", "कल कुल", "ปา ป่า"],
    ids=["French", "Russian", "Japanese", "Hindi", "Thai"],
)
def test_a_trained_vocabulary_keeps_accents_and_marks(tmp_path, words):
    WordPiece.trained([f"is it {words}?"] * 2, 99).save(tmp_path / "tokenizer.json")
    tokenizer = WordPiece.load(tmp_path / "tokenizer.json")
    spelled = [tokenizer.decode(np.array(tokenizer.pieces(w.upper()))) for w in words.split()]
    assert spelled == words.split()


def test_a_config_file_gets_its_variant(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from configs import oracle\n"
        "def get_config(members='1'):\n"
        "    config = oracle.get_config()\n"
        "    config.model.size, config.members = 'tiny', int(members)\n"
        "    return config\n"
    )
    assert run_command("train", f"--config={tmp_path}/mine.py:3", "--dry_run")["members"] == 3


@pytest.mark.parametrize(
    ("piece", "cause"), [(b"{},", "objects and lists"), (b"0, ", "unpacks to over 200 times")]
)
def test_a_document_that_would_fill_the_memory_is_refused_unparsed(
    tmp_path, monkeypatch, piece, cause
):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"[") + gzip.compress(piece * 2**20) * 220)
    monkeypatch.setattr(files.json, "loads", None)
    with pytest.raises(InputError, match=cause):
        files.read_json(tmp_path / "bomb.gz")
