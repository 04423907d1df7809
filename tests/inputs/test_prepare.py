import base64
import errno
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import ROOT, command_error, game_record, run_command, shared, write_rows

from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.features.formats.opening import open_features
from input_pipeline.features.regions import Candidates, Detections, ImageVectors, RegionSource
from input_pipeline.readers import tdiuc
from input_pipeline.readers.games import read_games
from input_pipeline.records import SPLITS
from input_pipeline.scripted.toy_scenes import toy_instances
from input_pipeline.storage import files, tfds_games

BOXES = np.float32(
    [[600, 0, 640, 40], [0, 0, 100, 100], [330, 250, 480, 360], [300, 200, 640, 480]]
)


def features_of(image):
    return np.arange(12, dtype=np.float32).reshape(4, 3) + 100 * image


def tsv_row(image, layout="lxmert", boxes=BOXES):
    def encoded(*arrays):
        return [base64.b64encode(array.tobytes()).decode() for array in arrays]

    tail = [len(boxes), *encoded(boxes, features_of(image))]
    classes = encoded(np.int64([5, 6, 7, 1599]), np.float32([0.5, 0.25, 0.75, 1]))
    head = [f"COCO_val2014_{image:012}", 480, 640, *classes, *classes]
    return "\t".join(map(str, (head if layout == "lxmert" else [image, 640, 480]) + tail)) + "\n"


def prepare_flags(folder, *feature_rows):
    flags = ["prepare", "--out", folder / "data"]
    for image, split in enumerate(SPLITS, start=1):
        flags += [
            f"--{split}",
            write_rows(folder / f"{split}.jsonl", [game_record(image_id=image)]),
        ]
    for number, rows in enumerate(feature_rows):
        (folder / f"features.tsv.{number}").write_text("".join(rows))
        flags += ["--features", folder / f"features.tsv.{number}"]
    return flags


@pytest.mark.parametrize("layout", ["lxmert", "bottom_up"])
def test_gold_boxes_take_the_features_of_their_best_detection(tmp_path, layout):
    shards = [tsv_row(3, layout), tsv_row(9, layout)], [tsv_row(2, layout), tsv_row(1, layout)]
    manifest = run_command(*prepare_flags(tmp_path, *shards))
    assert manifest["splits"]["train"]["gold_box_features"]["percent_overlapping_by_half"] == 50
    dataset = Dataset(tmp_path / "data")
    scenes = [dataset.games("valid")[0].scene]

    gold = Candidates(scenes, dataset.regions, "").gather(np.array([0]), width=3)
    assert gold["present"].tolist() == [[True, True, False]]
    np.testing.assert_array_equal(gold["boxes"][0, 1], [0.5, 0.5, 0.75, 0.75])
    np.testing.assert_array_equal(gold["features"][0], [*features_of(2)[[1, 2]], [0, 0, 0]])
    if layout == "lxmert":
        assert np.argwhere(gold["class_probabilities"][0]).tolist() == [[0, 6], [1, 7]]

    found = Detections(scenes, dataset.regions, "detections", 3, "").gather(np.array([0]), 4)
    assert found["present"].tolist() == [[True, True, True, False]]
    np.testing.assert_allclose(found["boxes"][0, :3], BOXES[:3] / [640, 480, 640, 480], rtol=1e-6)


def test_a_truncated_row_is_forgiven_only_beside_a_whole_one(tmp_path):
    rows = [tsv_row(1), tsv_row(2)[:-9] + "\n", tsv_row(3)]
    assert "features.tsv.0, line 2: 'features' is truncated" in command_error(
        *prepare_flags(tmp_path, rows)
    )
    assert not list(tmp_path.glob("*data*"))
    assert (
        run_command(*prepare_flags(tmp_path, rows, [tsv_row(2)]))["features"]["detections"][
            "images"
        ]
        == 3
    )


def test_missing_features_stop_prepare_and_leave_nothing(tmp_path):
    error = command_error(*prepare_flags(tmp_path, [tsv_row(1), tsv_row(3)]))
    assert "valid.jsonl: no features for 2. Make them with" in error
    assert not list(tmp_path.glob("*data*"))


def test_a_missing_part_of_coco_is_named(tmp_path):
    flags = prepare_flags(tmp_path, map(tsv_row, (1, 2)))
    image = {"id": 3, "width": 640, "height": 480, "file_name": "COCO_train2014_000000000003.jpg"}
    write_rows(tmp_path / "test.jsonl", [game_record(image=image)])
    assert "Is the feature file for train2014 missing?" in command_error(*flags)


def test_a_killed_prepare_leaves_nothing_that_looks_complete_and_runs_again(tmp_path):
    flags = prepare_flags(tmp_path, map(tsv_row, (1, 2, 3)))
    command = [sys.executable, "-m", "guesswhat_jax", *map(str, flags)]
    with subprocess.Popen(command, cwd=ROOT) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/data/features/*/index.json")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "data").exists()
    assert run_command(*flags)["features"]["detections"]["images"] == 3
    assert not list(tmp_path.glob(".*"))


def test_a_full_disk_is_one_error_and_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "write_json", full)
    assert "No space left" in command_error(*prepare_flags(tmp_path, map(tsv_row, (1, 2, 3))))
    assert not list(tmp_path.glob("*data*"))


def test_a_zero_shot_image_never_takes_the_features_of_a_coco_image(tmp_path):
    flags = prepare_flags(tmp_path, map(tsv_row, (1, 2, 3)))
    image = {"id": 3, "width": 9, "height": 9, "open_images_id": "00ab"}
    write_rows(tmp_path / "test.jsonl", [game_record(image=image)])
    assert "test.jsonl: no features for 3" in command_error(*flags)


def test_games_come_back_exactly_and_tfds_opens_them(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds_games, "_GAMES_PER_SHARD", 7)
    flags = prepare_flags(tmp_path)
    records = [
        game_record(f"g{n}", image_id=2, qas=game_record()["qas"][: n % 3]) for n in range(30)
    ]
    write_rows(tmp_path / "train.jsonl", records)
    assert run_command(*flags)["images_in_two_splits"] == {"train and valid": 1}
    assert Dataset(tmp_path / "data").games("train") == read_games(tmp_path / "train.jsonl")
    assert "already exists" in command_error(*flags)

    tfds = pytest.importorskip("tensorflow_datasets")
    in_order = {"download": False, "read_config": tfds.ReadConfig(interleave_cycle_length=1)}
    loaded = tfds.load("guesswhat_games", data_dir=tmp_path / "data", split="train", **in_order)
    rows = list(loaded.as_numpy_iterator())
    assert [row["id"].decode() for row in rows] == [r["id"] for r in records]
    for row, record in zip(rows, records, strict=True):
        assert row["boxes"].tolist() == [each["bbox"] for each in record["objects"]]
        assert [a.decode() for a in row["answers"]] == [qa["answer"] for qa in record["qas"]]
        assert (row["category_ids"].tolist(), row["target_index"]) == ([18, 17], 1)


def test_any_changed_or_missing_byte_of_the_games_is_found(tmp_path):
    run_command(*prepare_flags(tmp_path))
    (shard,) = tmp_path.glob("data/*/*/*-test.tfrecord*")
    whole = shard.read_bytes()
    for place in range(1, len(whole), 5):
        flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for content in (flipped, whole[:place]):
            shard.write_bytes(content)
            with pytest.raises(InputError, match=r"the dataset again|prepare them again"):
                Dataset(tmp_path / "data").games("test")


def test_prepare_keeps_only_the_regions_and_images_that_are_asked_for(tmp_path):
    flags = [*prepare_flags(tmp_path, map(tsv_row, range(1, 10))), "--max_regions", 2]
    more_games = write_rows(tmp_path / "more.jsonl", [game_record(image_id=5)])
    scenes = write_rows(tmp_path / "scenes.json", [toy_instances([6], 0)])
    for split, image in (("train", 7), ("test", 8)):
        question = {"question_id": image, "image_id": image, "question": "what?"}
        files.write_json(tdiuc.questions_path(tmp_path / "tdiuc", split), {"questions": [question]})
    manifest = run_command(*flags, "--only_images_of", more_games, scenes, tmp_path / "tdiuc")
    assert manifest["regions"].endswith(", first 2 regions")
    stored = Dataset(tmp_path / "data").regions.stores["detections"].arrays["features"]
    expected = [features_of(image)[:2] for image in (1, 2, 3, 5, 6, 7, 8)]
    np.testing.assert_array_equal(stored, np.concatenate(expected))
    only_games = run_command(*flags, "--out", tmp_path / "less", "--only_images_of")
    assert only_games["features"]["detections"]["images"] == 3


def test_an_images_mean_is_taken_once(tmp_path, monkeypatch):
    run_command(*prepare_flags(tmp_path, map(tsv_row, (1, 2, 3))))
    dataset = Dataset(tmp_path / "data")
    vectors = ImageVectors([dataset.games(s)[0].scene for s in SPLITS], dataset.regions, "")
    expected = np.stack([features_of(image).mean(0) for image in (3, 1, 3)])
    np.testing.assert_array_equal(vectors.gather(np.array([2, 0, 2])), expected)
    monkeypatch.setattr(dataset.regions.stores["detections"], "arrays", None)
    np.testing.assert_array_equal(vectors.gather(np.array([2, 0, 2])), expected)


def test_a_dataset_from_a_later_release_is_refused(tmp_path):
    write_rows(tmp_path / "manifest.json", [{"format_version": 99}])
    with pytest.raises(InputError, match="format version 99"):
        Dataset(tmp_path)


def test_annotated_boxes_match_categories_by_name_and_keep_new_ones(tmp_path):
    record = game_record()
    record["objects"][0] |= {"category": "Cat", "category_id": 0}
    record["objects"][1] |= {"category": "okapi", "category_id": 0}
    scenes = [read_games(write_rows(tmp_path / "games", [record]))[0].scene]
    batch = Candidates(scenes, RegionSource(["cat", "dog"]), "").gather(np.array([0]), width=2)
    assert batch["present"].all()
    assert batch["class_probabilities"].tolist() == [[[True, False], [False, False]]]


def test_real_lxmert_features_have_boxes_inside_their_images():
    path = shared("region-features/train2014_obj36.tsv")
    images = list(open_features([path])["detections"].read())
    assert {image.features.shape for image in images} == {(36, 2048)}
    corners = np.stack([image.boxes.max(0) for image in images])
    assert corners.max() <= 1 and corners[:, 2:].min() > 0.95  # Fails if width and height swap.
    assert run_command("inspect", path)["images"] == 10
