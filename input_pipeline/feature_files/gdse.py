"""GDSE's ResNet features: an h5 file of whole images, and one of each game's crops."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from input_pipeline import files
from input_pipeline.errors import InputError, RecordError
from input_pipeline.feature_files.checks import faults_of, image_regions, per_region
from input_pipeline.feature_files.source import ImageRegions, image_key, scene_keys
from input_pipeline.records import Box, Game

SPLITS = ("train", "val", "test")
_WHOLE_IMAGE = np.array([[0, 0, 1, 1]], np.float32)


def map_path(path: Path, given: Sequence[Path], of_images: bool) -> Path:
    """The JSON map of rows: the one given, or else the one beside the h5 file."""
    beside = path.with_name(f"{path.stem}2id.json")
    fitting = [p for p in given if ('2id"' in files.read_start(p, 100)) == of_images]
    if len(fitting) == 1:
        return fitting[0]
    if fitting or not beside.is_file():
        raise InputError(path, "give exactly one JSON map of its rows with it")
    return beside


def read_images(path: Path, map_file: Path) -> Iterator[ImageRegions]:
    maps = files.read_json(map_file)
    with faults_of(path), h5py.File(path) as file:
        for split in (name for name in SPLITS if f"{name}2id" in maps):
            features = file[f"{split}_img_features"]
            for name, row in _rows(map_file, maps[f"{split}2id"], len(features)).items():
                origin = f"{path}, image {name}"
                with faults_of(origin):
                    regions = image_regions(
                        origin, image_key(name), _WHOLE_IMAGE, features[row : row + 1]
                    )
                yield regions


def read_crops(path: Path, map_file: Path, games: Sequence[Game]) -> Iterator[ImageRegions]:
    """Slot i of a game's row is object i in the games file, so the boxes come from there."""
    with faults_of(path), h5py.File(path) as file:
        crops = file["objects_features"]
        rows = _rows(map_file, files.read_json(map_file), len(crops))
        for key, its_games in _by_image(games, rows, map_file).items():
            found: dict[Box, np.ndarray] = {}
            for game in its_games:
                origin, boxes = f"{path}, game {game.id}", [c.box for c in game.scene.objects]
                if not found.keys() >= set(boxes):
                    with faults_of(origin):
                        found = (
                            dict(zip(boxes, _slots(crops, rows[game.id], len(boxes)), strict=True))
                            | found
                        )
            pixels = np.array(list(found))
            pixels[:, 2:] += pixels[:, :2]
            fractions = pixels / ((game.scene.width, game.scene.height) * 2)
            yield image_regions(origin, key, fractions, np.stack(list(found.values())))


def _slots(crops: Any, row: int, objects: int) -> np.ndarray:
    slots = per_region(crops[row], "crops")
    filled = int(np.flatnonzero(slots.any(1)).max(initial=-1)) + 1
    if filled != objects:
        raise RecordError(f"{filled} crops for {objects} objects: the games file is another one")
    return slots[:objects]


def _by_image(
    games: Sequence[Game], rows: Mapping[str, int], map_file: Path
) -> dict[str, list[Game]]:
    by_id: dict[str, Game] = {}
    by_image: dict[str, list[Game]] = {}
    for game in games:
        if by_id.setdefault(game.id, game).scene != game.scene:
            raise InputError(map_file, f"it goes by game id, and two splits have a game {game.id}")
        if game.id in rows:
            by_image.setdefault(scene_keys(game.scene)[0], []).append(game)
    return by_image


def _rows(path: Path, rows: Any, count: int) -> dict[str, int]:
    if not isinstance(rows, dict) or not all(
        type(row) is int and 0 <= row < count for row in rows.values()
    ):
        raise InputError(path, f"expected a row from 0 to {count - 1} for each name")
    return rows
