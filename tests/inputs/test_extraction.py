import json

import numpy as np
import pytest
from helpers import (
    command_error,
    instances,
    read_rows,
    run_command,
    run_reference,
    shared,
    write_rows,
)
from PIL import Image
from tiny_networks import write_resnet

from guesswhat_jax.errors import UsageError
from guesswhat_jax.pretrained.resnet import load_resnet
from guesswhat_jax.vision.network import applied
from input_pipeline.dataset import Dataset
from input_pipeline.features.regions import Candidates, Detections, ImageVectors
from input_pipeline.photographs.colours import main_colour
from input_pipeline.photographs.pixels import central_square, open_photograph, region
from input_pipeline.readers.games import read_games
from input_pipeline.records import SPLITS

RED, BLUE = (220, 20, 20), (20, 40, 220)
BOXES = [
    [0, 0, 40, 60],
    [40, 0, 40, 60],
    [70, 50, 90, 90],
    [10.2, 10.2, 0.1, 0.1],
    [200, 200, 5, 5],
]


def red_and_blue():
    image = Image.new("RGB", (80, 60), RED)
    image.paste(BLUE, (40, 0, 80, 60))
    return image


@pytest.fixture
def album(tmp_path):
    """35 photographs that are red on the left and blue on the right, and a one-block ResNet."""
    (tmp_path / "images").mkdir()
    for number in range(35):
        red_and_blue().save(tmp_path / "images" / f"{number}.png")
    write_rows(
        tmp_path / "instances.json",
        [
            {
                "images": [
                    {"id": n, "file_name": f"{n}.png", "width": 80, "height": 60} for n in range(35)
                ],
                "categories": [{"id": 1, "name": "tile"}],
                "annotations": [
                    {"id": 9 * n + i, "image_id": n, "category_id": 1, "bbox": box}
                    for n in range(35)
                    for i, box in enumerate(BOXES)
                ],
            }
        ],
    )
    write_resnet(tmp_path / "resnet")
    return tmp_path


def extract(album, *more_boxes):
    return [
        "extract",
        "--scenes",
        album / "instances.json",
        *more_boxes,
        "--images",
        album / "images",
        "--model",
        album / "resnet",
        "--crop_size",
        32,
        "--out",
        album / "features",
    ]


def prepare(album):
    run_command("generate", "--scenes", album / "instances.json", "--out", album / "games")
    splits = [flag for split in SPLITS for flag in (f"--{split}", album / "games")]
    return ["prepare", *splits, "--features", album / "features", "--out", album / "data"]


@pytest.mark.slow
def test_resnet_features_match_transformers_on_real_weights_and_photographs(tmp_path):
    paths = sorted(shared("coco-photos/images").iterdir())[:3]
    try:
        config, params = load_resnet("microsoft/resnet-50")
    except UsageError:
        pytest.skip("needs microsoft/resnet-50 from the model hub")
    pixels = np.stack([central_square(open_photograph(path, None), 224) for path in paths])
    np.save(tmp_path / "pixels.npy", pixels)
    run_reference(
        "resnet.py", "microsoft/resnet-50", tmp_path / "pixels.npy", tmp_path / "theirs.npy"
    )
    theirs = np.load(tmp_path / "theirs.npy")
    assert theirs.max() > 1
    np.testing.assert_allclose(applied(config, params, pixels), theirs, atol=1e-4, rtol=0)


def test_the_square_is_imagenets_resize_then_crop():
    image = Image.fromarray(
        np.random.default_rng(0).integers(0, 255, (30, 45, 3), np.uint8)
    ).resize((300, 200))
    slow = image.resize((384, 256), Image.Resampling.BILINEAR).crop((80, 16, 304, 240))
    assert np.abs(central_square(image, 224).astype(int) - np.asarray(slow)).max() <= 1


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.new("L", (8, 6), 100), "grey.jpg", (100, 100, 100)),
        (Image.new("I;16", (8, 6), 100 * 256), "deep.png", (100, 100, 100)),
        (Image.new("CMYK", (8, 6), (0, 255, 255, 0)), "print.jpg", (255, 0, 0)),
        (Image.new("RGBA", (8, 6), (0, 0, 255, 0)), "clear.png", (255, 255, 255)),
        (Image.new("RGB", (8, 6), BLUE).quantize(), "palette.png", BLUE),
    ],
)
def test_every_colour_mode_opens_as_it_looks(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    assert open_photograph(tmp_path / name, (16, 12)).getpixel((3, 3)) == pytest.approx(
        expected, abs=2
    )


def test_a_photograph_is_turned_the_way_that_it_was_annotated(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    red_and_blue().save(tmp_path / "a.jpg", exif=exif)
    assert [open_photograph(tmp_path / "a.jpg", size).size for size in ((60, 80), (80, 60))] == [
        (60, 80),
        (80, 60),
    ]


def test_tiny_and_out_of_frame_boxes_keep_a_pixel():
    sizes = [
        region(red_and_blue(), box).size
        for box in ([0.5, 0.5, 0.5, 0.5], [-1, -1, 0.5, 2], [2, 2, 3, 3])
    ]
    assert sizes == [(1, 1), (40, 60), (1, 1)]


def test_each_box_gets_the_features_of_its_own_pixels(album):
    results = [
        {"image_id": n, "category_id": 1, "bbox": BOXES[i], "score": i}
        for n in range(35)
        for i in (0, 1)
    ]
    run_command(*extract(album, write_rows(album / "results.json", [results])))
    run_command(*prepare(album))
    dataset = Dataset(album / "data")
    scenes, first = [dataset.games("test")[-1].scene], np.array([0])
    crops = [Image.new("RGB", (9, 9), colour) for colour in (RED, BLUE)] + [red_and_blue()]
    pixels = np.stack([central_square(crop, 32) for crop in crops])
    red, blue, whole = applied(*load_resnet(str(album / "resnet")), pixels)

    gold = Candidates(scenes, dataset.regions, "").gather(first, 4)  # Box 4 is outside.
    np.testing.assert_allclose(gold["features"][0], [red, blue, blue, red], rtol=2e-3)
    assert gold["class_probabilities"].all()
    found = Detections(scenes, dataset.regions, "detections", 36, "").gather(first, 2)
    np.testing.assert_allclose(found["features"][0], [blue, red], rtol=2e-3)
    np.testing.assert_allclose(
        ImageVectors(scenes, dataset.regions, "").gather(first)[0], whole, rtol=2e-3
    )


def test_extraction_resumes_after_a_bad_photograph_and_refuses_other_settings(album):
    last = album / "images" / "34.png"
    intact = last.read_bytes()
    last.write_bytes(intact[:60])
    assert "34.png: not a readable photograph" in command_error(*extract(album))
    assert "the extraction is unfinished" in command_error(*(flags := prepare(album)))
    written = (album / "features" / "000000.npz").stat().st_mtime_ns
    last.write_bytes(intact)
    run_command(*extract(album))
    assert (album / "features" / "000000.npz").stat().st_mtime_ns == written
    assert run_command(*flags)["features"]["image"]["images"] == 35
    assert "other photographs, boxes or weights" in command_error(
        *extract(album), "--crop_size", 64
    )


def test_a_replaced_photograph_is_extracted_again_and_no_other_shard(album):
    run_command(*extract(album))
    shards = [album / "features" / f"00000{n}.npz" for n in (0, 1)]
    first, features = shards[0].stat().st_mtime_ns, np.load(shards[1])["features"]
    red_and_blue().rotate(180).save(album / "images" / "34.png")
    run_command(*extract(album))
    assert shards[0].stat().st_mtime_ns == first
    red, blue = features[-4:-2]
    np.testing.assert_array_equal(np.load(shards[1])["features"][-4:-2], [blue, red])


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("name", ["{}/frame_0.png", "{}_0.png", "{}\\0.png"])
def test_exports_that_repeat_ids_and_names_keep_their_own_features(album, name, together):
    colours, flags = dict(zip(SPLITS, (RED, BLUE, (9, 200, 9)), strict=True)), []
    for split, colour in colours.items():
        path = album / "photos" / name.format(split).replace("\\", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (160, 120), colour).save(path)
        scenes = write_rows(album / f"{split}.json", [instances([(0, name.format(split))])])
        run_command("generate", "--scenes", scenes, "--out", album / split)
        flags += [f"--{split}", album / split]
    exports = [album / f"{split}.json" for split in SPLITS]
    for number, scenes in enumerate([exports] if together else [[each] for each in exports]):
        model = ["--model", album / "resnet", "--crop_size", 32]
        out = ["--out", album / f"features_{number}"]
        run_command("extract", "--scenes", *scenes, "--images", album / "photos", *model, *out)
        flags += ["--features", out[1]]
    assert run_command("prepare", *flags, "--out", album / "data")["images_in_two_splits"] == {}

    dataset = Dataset(album / "data")
    scenes = [dataset.games(split)[0].scene for split in SPLITS]
    pixels = np.stack([np.full((32, 32, 3), colour, np.uint8) for colour in colours.values()])
    np.testing.assert_allclose(
        ImageVectors(scenes, dataset.regions, "").gather(np.arange(3)),
        applied(*load_resnet(str(album / "resnet")), pixels),
        rtol=2e-3,
    )


def test_two_exports_with_other_photographs_under_one_path_are_refused(album):
    folders = []
    for number, colour in enumerate((RED, BLUE)):
        Image.new("RGB", (160, 120), colour).save(album / "images" / "a.png")
        write_rows(album / "instances.json", [instances([(number, "a.png")])])
        folders.append(album / f"features_{number}")
        run_command(*extract(album), "--out", folders[-1])
    flags = [flag if flag != album / "features" else folders[0] for flag in prepare(album)]
    assert "has a.png with other features" in command_error(*flags, "--features", folders[1])


def test_an_extraction_of_format_1_is_found_only_where_stem_and_id_agree(album):
    run_command(*extract(album))
    for path in (album / "features").glob("*.npz"):
        shard = dict(np.load(path))
        keys = [f"id:{json.loads(key)[0]}" for key in shard["keys"]]
        np.savez(path, **shard | {"keys": keys})
    assert run_command(*(flags := prepare(album)))["features"]["image"]["images"] == 35
    rows = read_rows(album / "games")
    rows[0]["image"]["file_name"] = "0001.png"
    write_rows(album / "games", rows)
    assert "no features for 0001.png" in command_error(*flags, "--out", album / "other")


def test_missing_and_reshaped_photographs_are_named(album):
    red_and_blue().resize((60, 60)).save(album / "images" / "0.png")
    assert "0.png: the photograph is 60 x 60, but was annotated as 80 x 60" in command_error(
        *extract(album)
    )
    (album / "images" / "7.png").unlink()
    assert "1 photographs are missing: 7.png" in command_error(*extract(album))


def test_generate_reads_colours_from_the_pixels(album):
    run_command(
        "generate",
        "--scenes",
        album / "instances.json",
        "--images",
        album / "images",
        "--games_per_image",
        20,
        "--out",
        album / "games",
    )
    answers = {
        (game.target, turn.answer)
        for game in read_games(album / "games")
        for turn in game.turns
        if turn.question.lower() == "is it red?"
    }
    assert answers == {(0, 0), (1, 1), (2, 2), (3, 0)}  # The middle of box 2 lies outside.


@pytest.mark.parametrize(
    "name", ["black", "white", "grey", "red", "orange", "yellow", "green", "blue", "pink"]
)
def test_the_webs_basic_colours_get_their_own_names(name):
    assert main_colour(Image.new("RGB", (4, 4), name)) == name


def test_an_object_with_no_main_colour_has_none():
    assert main_colour(red_and_blue()) == ""
