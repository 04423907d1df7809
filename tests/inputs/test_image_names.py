"""Each scene gets its own image's features and photograph, or none."""

import base64
import random

import numpy as np
import pytest
from helpers import command_error, game_record, run_command, write_rows
from PIL import Image

from guesswhat_jax.pages.pictures import Album
from input_pipeline import image_names
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.image_names import ImageIndex, by_label, by_path
from input_pipeline.records import SPLITS, Scene

SIZE = 640, 480
COCO = "COCO_val2014_{:012}".format


def scene(image_id, file_name="", size=SIZE):
    return Scene(str(image_id), *size, (), file_name)


def write_features(folder, labels, size=SIZE):
    """Every feature of a row is its place in the file."""

    def row(number, label):
        arrays = np.float32([[9, 9, 99, 99]]), np.full((1, 4), number, np.float32)
        encoded = (base64.b64encode(array.tobytes()).decode() for array in arrays)
        return "\t".join(map(str, [label, *size, 1, *encoded])) + "\n"

    (folder / "features.tsv").write_text("".join(row(*each) for each in enumerate(labels)))
    return folder / "features.tsv"


def prepare(folder, images, features):
    flags = ["prepare", "--out", folder / "data", *(["--features", features] if features else [])]
    for split, (image_id, name) in zip(SPLITS, images, strict=True):
        image = {"id": image_id, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
        flags += [f"--{split}", write_rows(folder / split, [game_record(image=image)])]
    return flags


def found(folder, scenes=None):
    dataset = Dataset(folder / "data")
    store = dataset.regions.stores["detections"]
    rows = store.rows(scenes or [dataset.games(split)[0].scene for split in SPLITS], "mine")
    return store.arrays["features"][rows, 0].tolist()


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ([(n, f"{COCO(n)}.jpg") for n in (7, 8, 9)], [7, 8, 9]),
        ([(n, f"{COCO(n)}.jpg") for n in (7, 8, 9)], list(map(COCO, (7, 8, 9)))),
        ([(n, "") for n in (7, 8, 9)], [f"val2014/{COCO(7)}.jpg", "000000000008", "9.jpg"]),
        ([(n - 6, f"val2017/{n:012}.jpg") for n in (7, 8, 9)], [7, 8, 9, 1, 2, 3]),
        ([(n, f"coco/{n + 6:012}.jpg") for n in (1, 2, 3)], list(map(COCO, (7, 8, 9)))),
        ([(1, f"{s}/frame_0.png") for s in SPLITS], [f"{s}/frame_0.png" for s in SPLITS]),
        ([(1, f"C:\\x\\{s}\\a.png") for s in SPLITS], [f"./{s}/a" for s in SPLITS]),
        ([(0, f"images/{s}.png") for s in SPLITS], SPLITS),
        ([(1, "a.jpg"), (2, "a.png"), (3, "b.jpg")], ["a.jpg", "a.png", "b.png"]),
        ([(n, f"{n + 1:04}.jpg") for n in (1, 2, 3)], [1, 2, 3, 4]),
        ([(n, f"{n + 1:04}.jpg") for n in (1, 2, 3)], ["0002", "0003", "0004", "0001"]),
        ([(n, f"{n + 1}.jpg") for n in (1, 2, 3)], ["2.jpg", "3.jpg", "4.jpg", "1.jpg"]),
        ([(1, "caf\u00e9.png"), ("b", ""), ("c", "x.png")], ["cafe\u0301.png", "b", "c"]),
    ],
    ids=str,
)
def test_each_image_finds_its_own_features(tmp_path, images, labels):
    manifest = run_command(*prepare(tmp_path, images, write_features(tmp_path, labels)))
    assert found(tmp_path) == [0, 1, 2] and not manifest["images_in_two_splits"]


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        ([(n, f"kitchen_{n}.jpg") for n in (1, 2, 3)], map(COCO, (1, 2, 3)), "for kitchen_1.jpg"),
        ([(1, f"{s}.png") for s in SPLITS], [1], "1 could be train.png or valid.png"),
        ([(n, f"{s}/a.png") for n, s in enumerate(SPLITS)], ["a"], "a could be train/a.png or"),
        ([(n, f"{s}/a.png") for n, s in enumerate(SPLITS)], ["train/a.png"], "for valid/a.png"),
        ([(n, f"{n + 1}.jpg") for n in (1, 2, 3)], [1, 2, 3, 4], "2.jpg could be 1 or 2"),
        ([(n, "") for n in (1, 2, 3)], [1, 2, 3, 2], "line 4: an earlier row has 2 with other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_be_another_image_is_refused(tmp_path, images, labels, cause):
    assert cause in command_error(*prepare(tmp_path, images, write_features(tmp_path, labels)))
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("", (320, 240), None),
        (f"{COCO(1)}.jpg", (320, 240), None),
        ("", (480, 640), "1 is 640 x 480, and the image filed under 1 is 480 x 640"),
        ("mine.jpg", (320, 240), "no features for mine.jpg"),  # Half of all photographs are 4:3.
    ],
)
def test_an_image_may_be_scaled_but_keeps_its_shape(tmp_path, name, size, cause):
    flags = prepare(tmp_path, [(1, name)] * 3, write_features(tmp_path, [1], size))
    assert cause in command_error(*flags) if cause else run_command(*flags)["features"]


@pytest.mark.parametrize("names", [["", "", ""], [f"{COCO(n)}.jpg" for n in (1, 2, 3)], "abc"])
def test_another_export_never_borrows_a_datasets_features(tmp_path, names):
    features = write_features(tmp_path, [1, 2, 3, 4])
    run_command(*prepare(tmp_path, list(enumerate(names, start=1)), features))
    assert found(tmp_path, [scene(3), scene(4)]) == [2, 3]
    for other in (scene(3, "my_kitchen_3.jpg"), scene(3, "3.jpg"), scene(3, size=(200, 120))):
        with pytest.raises(InputError, match=r"mine: no features for .*guesswhat extract"):
            found(tmp_path, [other])


def test_the_built_in_scenes_lend_their_features_to_no_other_image(study, tmp_path):
    for name in ("my_kitchen_3.jpg", f"{COCO(3)}.jpg"):
        image = {"id": 3, "file_name": name, "width": 640, "height": 480}
        games = write_rows(tmp_path / "games", [game_record(image=image)])
        flags = ["--workdir", study / "spiel", "--games", games, "--out", tmp_path]
        assert f"no features for {name}" in command_error("eval", *flags)


def test_archives_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for number, split in enumerate(SPLITS):
        (folder := tmp_path / "features" / split).mkdir(parents=True)
        arrays = {"boxes": [[9, 9, 99, 99]], "features": np.full((1, 4), number)}
        np.savez(folder / "frame_0.npz", img_w=640, img_h=480, **arrays)
    run_command(*prepare(tmp_path, [(0, f"{s}/frame_0.png") for s in SPLITS], folder.parent))
    assert found(tmp_path) == [0, 1, 2]


def test_one_file_under_two_ids_is_one_image_in_two_splits(tmp_path):
    images = [(0, "a.png"), (0, "b.png"), (5, ".\\a.png")]
    manifest = run_command(*prepare(tmp_path, images, None))
    assert manifest["images_in_two_splits"] == {"train and test": 1}


def test_a_page_shows_each_scene_its_own_photograph_or_none(tmp_path):
    for name in ("train/a.png", "valid/a.png", "train/only.png", "0002.jpg", "1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (4, 3)).save(tmp_path / name)
    expected = {
        scene(0, "train/a.png"): "train/a.png",
        scene(0, "export\\valid\\a.png"): "valid/a.png",
        scene(1, "0002.jpg"): "0002.jpg",
        scene(1): "1.jpg",
        scene(0, "a.png"): None,
        scene(0, "test/only.png"): None,
        scene(1, "other.jpg"): None,
    }
    album = Album(tmp_path, expected)
    assert {s: album.path(s) for s in expected} == {
        s: n and tmp_path / n for s, n in expected.items()
    }
    stray = scene(0, "valid/a.png")
    assert Album(tmp_path / "train", [stray]).path(stray) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_what_comparing_every_pair_does(seed):
    rng = random.Random(seed)

    def name():
        folders = rng.choices(["train", "valid", "a"], k=rng.randrange(3))
        path = "/".join([*folders, rng.choice(["1", "01", "2", "a", COCO(1)])])
        path += rng.choice(["", ".png", ".JPG"])
        size = rng.choice([None, SIZE, (320, 240), (480, 640)])
        listed = by_path(rng.choice([path, ""]), rng.choice("12a"), size)
        return rng.choice([listed, by_label(path, size)])

    names = [name() for _ in range(150)]
    index = ImageIndex(names)
    for one in names:
        scores = {n: image_names._agreement(one, other, True) for n, other in enumerate(names)}
        assert index.fitting(one) == {n: score for n, score in scores.items() if score}
        assert one in index
        assert scores == {n: image_names._agreement(o, one, True) for n, o in enumerate(names)}
