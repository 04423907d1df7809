import gzip
import json
import unicodedata

import pytest
from helpers import command_error, game_record, run_command, shared, write_rows

from input_pipeline.errors import InputError
from input_pipeline.readers.games import read_games, write_games
from input_pipeline.records import Candidate, Game, Scene, Turn, written_id
from input_pipeline.storage import files

OBJECTS = (
    Candidate("11", "dog", 18, (1.5, 2, 30, 40.1)),
    Candidate("12", "cat", 17, (320, 240, 160, 120)),
)
GAME = Game(
    "7",
    Scene("42", 640, 480, OBJECTS),
    1,
    (Turn("a dog?", 1), Turn("près du café 猫?", 2)),
    "success",
)


def with_pictures(record):
    return {
        "dialogue_id": record["id"],
        "status": record["status"],
        "object_id": record["object_id"],
        "picture_id": record["image"].pop("id"),
        "picture": record["image"],
        "objects": {str(o["id"]): {"object_id": o.pop("id"), **o} for o in record["objects"]},
        "qas": [{"q": qa["question"], "a": qa["answer"]} for qa in record["qas"]],
    }


def with_parallel_lists(record):
    for name in ("objects", "qas"):
        record[name] = {key: [row[key] for row in record[name]] for key in record[name][0]}
    return {"target_id": record.pop("object_id"), **record}


def typed_loosely(record):
    record["objects"] = [
        o | {"id": str(o["id"]), "bbox": list(map(str, o["bbox"]))} for o in record["objects"]
    ]
    record["qas"] = [
        qa | {"answer": qa["answer"].lower(), "question": qa["question"].rstrip("?")}
        for qa in record["qas"]
    ]
    return record | {"id": "7"}


@pytest.mark.parametrize("layout", [dict, with_pictures, with_parallel_lists, typed_loosely])
def test_every_layout_gives_the_same_game(tmp_path, layout):
    assert read_games(write_rows(tmp_path / "games.jsonl", [layout(game_record())])) == [GAME]


@pytest.mark.parametrize("name", ["games.jsonl", "games.jsonl.gz"])
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"\r\n{text}\r\n \t\r\n".encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: unicodedata.normalize("NFD", text).encode(),
    ],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, name, save):
    (tmp_path / name).write_bytes(save(json.dumps(game_record(), ensure_ascii=False)))
    assert read_games(tmp_path / name) == [GAME]


def an_object(**changes):
    return [game_record()["objects"][1] | changes]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"object_id": 99}, "target 99 is not among"),
        ({"id": 7}, "game id 7 is also on line 1"),
        ({"qas": [{"question": "?", "answer": "Maybe"}]}, "unknown answer 'Maybe'"),
        ({"qas": [{"answer": "Yes"}]}, "'question' is missing"),
        ({"qas": [{"question": "\ud83d", "answer": "No"}]}, "whole Unicode"),
        ({"qas": "none"}, "'qas' must be a list"),
        ({"status": "won"}, "unknown status 'won'"),
        ({"objects": an_object(bbox=[0, float("nan"), 1, 1])}, "four finite numbers"),
        ({"objects": an_object(bbox=[0, 0, -1, 1])}, "no negative size"),
        ({"objects": an_object(bbox=[0.1, 0.2, 0.5, 0.5])}, "holds fractions of the image"),
        ({"qas": game_record()["qas"] * 251}, "the limit is 500"),
        ({"objects": an_object() * 2}, "object id 12 is used 2 times"),
        ({"objects": an_object() * 201}, "the limit is 200"),
        ({"image": {"id": 1, "width": 0, "height": 1}}, "'width' must be a positive number"),
    ],
)
def test_a_bad_game_is_named_by_file_line_and_cause(tmp_path, changes, cause):
    path = write_rows(tmp_path / "games.jsonl", [game_record(), game_record(8) | changes])
    error = command_error("inspect", path)
    assert error.startswith(f"error: {path}, line 2: ")
    assert cause in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (gzip.compress(b"\n" * 2**20) * 2000, "blank lines"),
        (b"<!DOCTYPE html><html>Not found</html>", "web page"),
        (gzip.compress(json.dumps(game_record()).encode())[:-20], "truncated"),
        (json.dumps(game_record()).encode("utf-16"), "line 1: the text is not UTF-8"),
        (b'{"qas": [', "line 1: not valid JSON"),
        (b'{"qas": ' + b"[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_says_how_it_is_broken(tmp_path, content, cause):
    (tmp_path / "games.jsonl.gz").write_bytes(content)
    assert cause in command_error("inspect", tmp_path / "games.jsonl.gz")


def test_a_decompression_bomb_is_refused_at_the_line_limit(tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"x" * 2**20) * 2000)
    with pytest.raises(InputError, match="line 1: the line is longer than"):
        read_games(tmp_path / "bomb.gz")


def test_corners_given_for_boxes_are_refused(tmp_path):
    records = list(map(json.loads, shared("guesswhat/human.jsonl").read_text().splitlines()))
    for candidate in (candidate for record in records for candidate in record["objects"]):
        x, y, width, height = candidate["bbox"]
        candidate["bbox"] = [x, y, x + width, y + height]
    assert "line 1: 'bbox' must be x, y, width, height" in command_error(
        "inspect", write_rows(tmp_path / "games", records)
    )


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def lines():
        yield "new"
        raise OSError("no space left")

    (tmp_path / "out").write_text("old")
    with pytest.raises(OSError, match="no space"):
        files.write_lines(tmp_path / "out", lines())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_only_ids_that_survive_it_are_written_as_numbers():
    assert list(map(written_id, ["7", "007", "a_1", "²"])) == [7, "007", "a_1", "²"]


@pytest.mark.parametrize(
    "name", ["guesswhat/human.jsonl", "compguesswhat/compguesswhat.od_test.jsonl.gz"]
)
def test_real_games_survive_writing_and_reading(tmp_path, name):
    games = read_games(shared(name))
    write_games(tmp_path / "copy.jsonl.gz", games)
    assert read_games(tmp_path / "copy.jsonl.gz") == games


def test_inspect_counts_what_a_plain_reading_counts():
    path = shared("guesswhat/human.jsonl")
    records = list(map(json.loads, path.read_text().splitlines()))
    report = run_command("inspect", path)
    assert (report["kind"], report["games"]) == ("games", len(records))
    assert report["questions"] == sum(len(record["qas"]) for record in records)
    assert report["objects"] == sum(len(record["objects"]) for record in records)
    assert report["statuses"]["success"] == sum(r["status"] == "success" for r in records)
