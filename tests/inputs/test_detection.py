import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, command_error, needs, run_command, shared
from PIL import Image
from tiny_networks import LABELS, photograph, write_detr, write_photographs

import guesswhat_jax
from guesswhat_jax.errors import UsageError
from guesswhat_jax.settings.photographs import DETECTOR
from guesswhat_jax.vision import detector as detector_module
from guesswhat_jax.vision.detector import Detector, merged
from input_pipeline.dataset import Dataset
from input_pipeline.features.regions import Detections
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.readers.coco import read_instances
from input_pipeline.records import SPLITS
from input_pipeline.storage import files


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    return write_detr(tmp_path_factory.mktemp("weights") / "detr")


@pytest.fixture
def detect(detr, tmp_path):
    images, out = write_photographs(tmp_path / "photos", 6), tmp_path / "found.json"
    return [
        "detect",
        "--images",
        images,
        "--out",
        out,
        "--model",
        detr,
        "--size=96",
        "--min_score=0",
    ]


def objects_by_file(path):
    scenes = read_instances(path, fewest_objects=0).scenes
    return {s.file_name: (s.width, s.height, [each[1:] for each in s.objects]) for s in scenes}


def assert_matches_transformers(model, size, paths, folder):
    needs("torch")
    command = [sys.executable, "-m", "benchmarks.peer.detr", model, size, folder / "theirs.npz"]
    subprocess.run(list(map(str, command + paths)), check=True, cwd=ROOT)
    theirs, ours = np.load(folder / "theirs.npz"), Detector(str(model), size)
    found = dict(ours.queries_of(enumerate(ours.scaled(open_photograph(p, None)) for p in paths)))
    for place, name in enumerate(("logits", "boxes")):
        assert theirs[name].std(1).min() > 0.005
        np.testing.assert_allclose(
            [found[n][place] for n in range(len(paths))], theirs[name], atol=1e-3, rtol=0
        )


@pytest.mark.slow
def test_padded_batches_match_transformers_on_each_photograph_alone(detr, tmp_path):
    paths = []
    for number, size in enumerate([(120, 90), (123, 90), (90, 131), (97, 97), (701, 130)]):
        photograph(number, size).save(path := tmp_path / f"{number}.png")
        paths.append(path)
    assert_matches_transformers(detr, 96, paths, tmp_path)


@pytest.mark.slow
def test_boxes_and_logits_match_transformers_on_real_weights_and_photographs(tmp_path):
    paths = sorted(shared("coco-photos/images").iterdir())[:1]
    try:
        Detector(DETECTOR, 320)
    except UsageError:
        pytest.skip(f"needs {DETECTOR} from the model hub")
    assert_matches_transformers(DETECTOR, 320, paths, tmp_path)


def test_of_the_boxes_of_one_object_the_surest_is_kept():
    # A dog twice, a cup on it, the cup again as a dog, and a dog that stands apart.
    widths, centres = [0.4, 0.3, 0.28, 0.29, 0.2], [0.3, 0.3, 0.3, 0.3, 0.8]
    boxes = np.array([(x, 0.5, width, 0.5) for x, width in zip(centres, widths, strict=True)])
    logits = np.array([[0, 5, 0], [0, 4, 0], [3, 0, 0], [0, 2, 0], [0, 6, 0]], float)
    found = merged(logits, boxes, np.arange(5)[:, None])
    assert found.distinct == 3 and found.features[:, 0].tolist() == [4, 0, 2, 1, 3]
    np.testing.assert_allclose(found.boxes[0], [0.7, 0.25, 0.9, 0.75])
    assert found.probabilities[0, 1] == pytest.approx(np.exp(6) / (np.exp(6) + 2))


def test_a_folder_as_people_have_it_gives_right_results_or_named_causes(detect, tmp_path):
    folder = tmp_path / "photos"
    (folder / "day 2" / ".thumbnails").mkdir(parents=True)
    photograph(1).save(folder / "day 2" / "holiday 0.png")  # Which is also a copy of holiday 1.
    photograph(1).save(folder / "day 2" / ".thumbnails" / "small.png")
    (exif := Image.Exif())[0x0112] = 6
    photograph(2).transpose(Image.Transpose.ROTATE_90).save(folder / "phone.PNG", exif=exif)
    photograph(3).save(folder / "cut.jpg")
    (folder / "cut.jpg").write_bytes((folder / "cut.jpg").read_bytes()[:900])
    (folder / "gone.jpg").symlink_to(tmp_path / "nowhere")
    for name in ("notes.txt", "notes.jpg"):
        (folder / name).write_text("Not a photograph.")

    counts, found = run_command(*detect), objects_by_file(tmp_path / "found.json")
    causes = {"cut.jpg": "truncated", "gone.jpg": "No such", "notes.jpg": "cannot identify"}
    assert counts["left_out"].keys() == {*causes, "notes.txt"}
    assert all(cause in counts["left_out"][name] for name, cause in causes.items())
    assert counts["photographs"] == len(found) == 8
    assert counts["objects"] == sum(len(objects) for *_, objects in found.values()) > 16
    assert found["day 2/holiday 0.png"] == found["holiday 1.png"] != found["holiday 0.png"]
    assert found["phone.PNG"] == found["holiday 2.png"]
    assert str(tmp_path) not in (tmp_path / "found.json").read_text()


@pytest.mark.slow
def test_a_photograph_of_100_megapixels_gets_boxes_in_its_own_pixels(detect, tmp_path):
    large = photograph(0).resize((11_600, 8_700), Image.Resampling.NEAREST)
    large.save(tmp_path / "photos" / "large.jpg", quality=50)
    assert not run_command(*detect)["left_out"]
    width, height, objects = objects_by_file(tmp_path / "found.json")["large.jpg"]
    assert (width, height) == large.size and max(box[2] for _, _, box, _ in objects) > 1000


def test_it_resumes_and_looks_again_only_at_what_has_changed(detect, tmp_path, monkeypatch):
    looked, room = [], [5]

    def counting(*queries):
        if len(looked) == room[0]:
            raise KeyboardInterrupt
        looked.append(1)
        return merged(*queries)

    monkeypatch.setattr(detector_module, "merged", counting)
    with pytest.raises(AssertionError):
        run_command(*detect)
    assert not (tmp_path / "found.json").exists()
    room[0] = 100
    run_command(*detect)
    before = objects_by_file(tmp_path / "found.json")
    assert len(looked) == 6

    photograph(2).save(tmp_path / "photos" / "holiday 0.png", compress_level=1)
    run_command(*detect)
    assert objects_by_file(tmp_path / "found.json") == before | {
        "holiday 0.png": before["holiday 2.png"]
    }
    strict = run_command(*detect, "--min_score=1")
    assert len(looked) == 7 and strict["photographs_with_under_2_objects"] == 6


def test_it_refuses_a_file_that_it_did_not_write_and_a_folder_without_photographs(detect, tmp_path):
    run_command(*detect)
    edited = (out := tmp_path / "found.json").read_text().replace("cup", "mug")
    out.write_text(edited)
    assert "would be overwritten" in command_error(*detect) and out.read_text() == edited
    elsewhere = [*detect, "--out", tmp_path / "other.json", "--images", tmp_path / "empty"]
    (tmp_path / "empty").mkdir()
    assert "has no photographs" in command_error(*elsewhere)
    (tmp_path / "empty" / "a.jpg").write_text("Not a photograph.")
    assert "a.jpg: not a readable photograph" in command_error(*elsewhere)
    assert "min_score" in command_error(*detect, "--min_score=80")


def test_a_scene_from_python_has_the_objects_that_the_command_finds(detect, detr, tmp_path):
    run_command(*detect, "--out", tmp_path / "found.json.gz")
    path = tmp_path / "photos" / "holiday 3.png"
    game = guesswhat_jax.scene(path, model=detr, size=96, min_score=0)
    found = objects_by_file(tmp_path / "found.json.gz")[path.name][2]
    assert [(o["category"], tuple(o["bbox"])) for o in game["objects"]] == [
        each[::2] for each in found
    ]
    assert json.dumps(game) and game["object_id"] == game["objects"][0]["id"]

    cup = {"category": "cup", "bbox": [1, 2, 30, 40]}
    fractions = [cup | {"bbox": [0.1, 0.1, 0.2, 0.2]}] * 2
    for objects, cause in (([cup], "2 objects"), ([cup, {}], "category"), (fractions, "pixels")):
        with pytest.raises(ValueError, match=cause):
            guesswhat_jax.scene(path, objects)


def test_a_detector_writes_its_boxes_classes_and_features_as_detections(detect, detr, tmp_path):
    run_command(*detect)
    given = "--scenes", tmp_path / "found.json"
    run_command(
        "extract",
        *given,
        *detect[1:3],
        "--model",
        detr,
        "--size=96",
        "--out",
        tmp_path / "features",
    )
    run_command("generate", *given, "--out", tmp_path / "games")
    splits = [f"--{split}={tmp_path / 'games'}" for split in SPLITS]
    run_command("prepare", *splits, "--features", tmp_path / "features", "--out", tmp_path / "data")

    dataset = Dataset(tmp_path / "data")
    scene = dataset.games("test")[-1].scene
    seen = Detections([scene], dataset.regions, "detections", 36, "").gather(np.array([0]), 12)
    count, annotations = len(scene.objects), files.read_json(tmp_path / "found.json")["annotations"]
    classes = seen["class_probabilities"][0, :count]
    assert seen["features"].shape == (1, 12, 16) and seen["present"].all()
    assert [LABELS[n] for n in classes.argmax(1)] == scene.labels
    np.testing.assert_allclose(
        classes.max(1), [a["score"] for a in annotations[-count:]], atol=1e-3
    )
    corners = [each.box[:2] for each in scene.objects]
    np.testing.assert_allclose(seen["boxes"][0, :count, :2] * (120, 90), corners, atol=0.01)
