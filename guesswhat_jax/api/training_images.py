"""The images and targets that a run has learnt from, so that a score can count them."""

import contextlib
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from guesswhat_jax.api.runs import Run, is_run
from guesswhat_jax.api.selection import training_games
from guesswhat_jax.api.spiel_rounds import read_round, round_path
from guesswhat_jax.api.spiel_scenes import playable_scenes
from guesswhat_jax.api.vqa_questions import split_questions
from guesswhat_jax.errors import UsageError
from guesswhat_jax.gameplay.spiel import Experience
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.features.store_index import stored_name
from input_pipeline.image_names import ImageIndex, ImageName, distinct
from input_pipeline.locations import location
from input_pipeline.records import Game, Scene
from input_pipeline.storage import files

FILE, ROUND_SUFFIX = "training_images.json.gz", ".images.gz"

Seen = dict[ImageName, set[str]]  # The ids of each image's objects that have been targets.


def overlap(run: Run, games: Sequence[Game], data: Path | None) -> dict[str, int] | None:
    """How much of `games` the run has learnt from. None if that can no longer be told."""
    try:
        seen = _of_run(run, data)
    except (UsageError, InputError):
        return None
    index, images = ImageIndex(seen), dict.fromkeys(game.scene.image for game in games)
    found = {
        image: [seen[index.names[place]] for place in index.fitting(image)] for image in images
    }
    counted = distinct(images)
    return {
        "images": sum(bool(found[image]) for image in counted),
        "of_images": len(counted),
        "games": sum(bool(found[game.scene.image]) for game in games),
        "targets": sum(
            any(game.scene.objects[game.target].id in each for each in found[game.scene.image])
            for game in games
        ),
        "of_games": len(games),
    }


def given(run: Run, dataset: Dataset) -> Seen:
    """Its own data, and all that the run that it starts from has learnt from."""
    config = run.config
    if config.task == "vqa":
        questions = split_questions(run.path("tdiuc"), "train", config.validation_share)
        own: Seen = {ImageName(q.image_id): set() for q in questions}
    else:
        own = _targets((game.scene, game.target) for game in training_games(config, dataset)[0])
    if config.init.run and is_run(folder := location(config.init.run)):
        with contextlib.suppress(UsageError, InputError):  # An older run whose data is gone.
            if (origin := Run.open(folder)).is_known_as(run.record["inputs"]["init.run"]):
                return _joined([own, _of_run(origin, None)])
    return own


def played(scenes: Sequence[Scene], games: Experience) -> Seen:
    return _targets(zip((scenes[n] for n in games.scenes), games.targets.tolist(), strict=True))


def write(path: Path, seen: Seen) -> None:
    files.write_json_lines(path, [[(name, sorted(ids)) for name, ids in seen.items()]])


def _of_run(run: Run, data: Path | None) -> Seen:
    """Runs of format 1 lack these files, so theirs is worked out again from their data."""

    def dataset() -> Dataset:
        if data and Dataset(data).fingerprint == run.record["data"]:
            return Dataset(data)
        return run.dataset()

    parts = [_read(path) if (path := run.folder / FILE).exists() else given(run, dataset())]
    scenes: list[Scene] = []
    for number in range(1, (run.spiel_round or 0) + 1) if run.config.task == "spiel" else ():
        if (path := round_path(run, number, ROUND_SUFFIX)).exists():
            parts.append(_read(path))
        else:
            scenes = scenes or playable_scenes(run, dataset())[0]
            parts.append(played(scenes, read_round(run, number)))
    return _joined(parts)


def _read(path: Path) -> Seen:
    return {stored_name(name): set(ids) for name, ids in files.read_json(path)}


def _targets(games: Iterable[tuple[Scene, int]]) -> Seen:
    return _joined({scene.image: {scene.objects[target].id}} for scene, target in games)


def _joined(parts: Iterable[Seen]) -> Seen:
    seen: Seen = {}
    for name, ids in chain.from_iterable(part.items() for part in parts):
        seen.setdefault(name, set()).update(ids)
    return seen
