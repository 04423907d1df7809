"""The prepared dataset of an experiment: the user's own, or one of scripted games."""

import functools
import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.api.generation import generate
from guesswhat_jax.errors import UsageError
from guesswhat_jax.experiments import photos
from guesswhat_jax.runs.outputs import json_with
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.dataset import MANIFEST, Dataset
from input_pipeline.locations import is_remote, local, location, remove_folder
from input_pipeline.prepare import prepare
from input_pipeline.readers.coco import read_instances
from input_pipeline.records import SPLITS
from input_pipeline.scripted.toy_questions import write_toy_questions
from input_pipeline.scripted.toy_scenes import toy_detector, toy_instances
from input_pipeline.storage import files

logger = logging.getLogger(__name__)

HELD_OUT = Path("games", "held_out_phrasings.jsonl.gz")  # On the validation scenes.
TOY_QUESTIONS = Path("games", "questions")
_RECIPE = Path("games", "recipe.json")


def dataset_folder(config: ConfigDict, workdir: Path) -> Path:
    """Returns where the experiment's dataset is, or will be made."""
    if config.source == "data" and not config.data:
        raise UsageError("give a prepared dataset: --config.data=DATA")
    return location(config.data) if config.source == "data" else workdir / "data"


def supplied(config: ConfigDict, workdir: Path) -> dict[str, str]:
    """Returns the other inputs that the experiment makes, for any stage that was not given them."""
    return {"tdiuc": str(workdir / TOY_QUESTIONS)} if config.source == "built_in" else {}


def experiment_dataset(config: ConfigDict, workdir: Path) -> Dataset:
    """Opens its dataset, after making it if it is of scripted games."""
    if config.source != "data":
        _make_scripted_dataset(config, workdir)
    return Dataset(dataset_folder(config, workdir))


@on_first_host
def _make_scripted_dataset(config: ConfigDict, workdir: Path) -> None:
    built_in, images = config.source == "built_in", photos.photographs_of(config)
    scenes = {split: workdir / "games" / f"instances_{split}.json" for split in SPLITS}
    recipe = {"seed": config.seed, "games_per_image": config.games_per_image.to_dict()}
    if images:
        recipe |= photos.described(config, workdir)
    elif built_in:
        recipe["scenes"] = config.images.to_dict()
    else:
        scenes = _find_scenes(config.scenes)
        recipe["scenes"] = [files.checksum(path) for path in scenes.values()]
    if keep_crowds := config.get("keep_crowds", False):
        recipe["keep_crowds"] = True
    if _is_made(workdir, recipe):
        return

    if images and _features_are_stale(workdir, recipe):
        remove_folder(workdir / "games" / photos.FEATURES)
    files.write_json(workdir / _RECIPE, recipe)
    if built_in:
        _write_built_in(config, scenes)
    if images:
        photos.write_splits(config, scenes)
    logger.info("writing scripted games")
    games = {split: workdir / "games" / f"{split}.jsonl.gz" for split in SPLITS}
    for path in (*games.values(), workdir / HELD_OUT):
        path.unlink(missing_ok=True)  # Of a start that did not get as far as the dataset.
    if is_remote(workdir):
        remove_folder(workdir / "data")  # An upload that was cut short.
    write_games = functools.partial(
        generate, seed=config.seed, images=images, keep_crowds=keep_crowds
    )
    for split in SPLITS:
        write_games(scenes[split], games[split], config.games_per_image[split], phrasings="train")
    write_games(scenes["valid"], workdir / HELD_OUT, 1, phrasings="held_out")
    features = photos.extracted_features(config, scenes) if images else {}
    if built_in:
        by_split = {split: read_instances(path).scenes for split, path in scenes.items()}
        features["detections"] = toy_detector([s for part in by_split.values() for s in part])
        for split in ("train", "test"):
            write_toy_questions(workdir / TOY_QUESTIONS, split, by_split[split])
    logger.info("preparing the dataset")
    prepare(games, lambda _: features, workdir / "data")
    files.write_json(workdir / _RECIPE, recipe | {"written": _written(workdir)})


def _is_made(workdir: Path, recipe: dict[str, Any]) -> bool:
    """Refuses a folder whose games are the user's, were made another way, or have been changed."""
    if not (made := json_with(workdir / _RECIPE, "seed", "games_per_image", "scenes")):
        for name in ("games", "data"):
            if any((workdir / name).glob("[!.]*")):
                raise UsageError(
                    f"{workdir} is not an experiment, and its {name} would be overwritten"
                )
        return False
    written, has_data = made.pop("written", {}), (workdir / "data" / MANIFEST).exists()
    changed = [key for key in made | recipe if made.get(key) != recipe.get(key)]
    if changed and (written or has_data):
        raise UsageError(
            f"{workdir} was started with other {' and '.join(changed)}: use a new folder"
        )
    now = _written(workdir) if has_data and written else {}
    for key, path in (("data", workdir / "data" / MANIFEST), ("held_out", workdir / HELD_OUT)):
        if key in now and key in written and written[key] != now[key]:
            raise UsageError(f"{path} has changed: remove {workdir / 'data'} to make it again")
    return has_data


def _features_are_stale(workdir: Path, recipe: dict[str, Any]) -> bool:
    """A start that made no dataset may be followed by one on other photographs or settings."""
    earlier = json_with(workdir / _RECIPE) or {}
    return any(earlier.get(key) != recipe[key] for key in recipe.keys() - {"games_per_image"})


def _written(workdir: Path) -> dict[str, object]:
    """Of what the experiment makes for itself, and that no stage keeps a checksum of."""
    held_out = workdir / HELD_OUT
    return {
        "data": Dataset(workdir / "data").fingerprint,
        "held_out": held_out.exists() and files.checksum(held_out),
    }


def _find_scenes(folder: str) -> dict[str, Path]:
    if not folder:
        raise UsageError("give a folder of COCO instances files: --config.scenes=DIR")
    return {s: files.plain_or_gzipped(local(folder) / f"instances_{s}.json") for s in SPLITS}


def _write_built_in(config: ConfigDict, scenes: dict[str, Path]) -> None:
    first = 0
    for split, path in scenes.items():
        image_ids = range(first, first := first + config.images[split])
        files.write_json_lines(path, [toy_instances(image_ids, config.seed)])
