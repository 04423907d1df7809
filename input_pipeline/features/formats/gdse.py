"""GDSE's ResNet features: an h5 file of whole images, and one or two of each game's crops."""

import contextlib
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from input_pipeline.errors import InputError, RecordError
from input_pipeline.features.formats.checks import faults_of, image_regions, per_region
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.image_names import ImageName, by_label
from input_pipeline.records import Box, Game
from input_pipeline.storage import files

SPLITS = ("train", "val", "test")
CROPS = ("objects_features", "objects_features_test")
_WHOLE_IMAGE = np.array([[0, 0, 1, 1]], np.float32)


class _Row(NamedTuple):
    """Where a game's crops are."""

    path: Path
    crops: Any
    number: int


def image_map(path: Path, given: Sequence[Path]) -> Path:
    """Returns the path of the JSON map from file names to the rows of `path`.

    It is among those `given`, or else beside the h5 file.
    """
    return _only_map(path, [map_file for map_file in given if _maps_images(map_file)])


def crop_maps(paths: Sequence[Path], given: Sequence[Path]) -> dict[Path, Path]:
    """Returns the path of each h5 file's JSON map from game ids to rows.

    There may be several files, since some forks keep the test games apart.
    """
    maps = [map_file for map_file in given if not _maps_images(map_file)]
    if not paths[1:]:
        return {paths[0]: _only_map(paths[0], maps)}
    mapped = {}
    for path in paths:
        with faults_of(path), h5py.File(path) as file:
            last_row = len(_crops(file)) - 1
        fitting = [m for m in maps if _last_row(m) == last_row]
        if fitting[1:]:
            fitting = [m for m in fitting if ("test" in m.name) == ("test" in path.name)]
        mapped[path] = _only_map(path, fitting)
    if len(set(mapped.values())) < len(paths):
        raise InputError(paths[-1], "give a JSON map of its own rows with it")
    return mapped


def read_images(path: Path, map_file: Path) -> Iterator[ImageRegions]:
    """Yields each image's features as a single region that covers the whole image."""
    maps = files.read_json(map_file)
    with faults_of(path), h5py.File(path) as file:
        for split in (name for name in SPLITS if f"{name}2id" in maps):
            features = file[f"{split}_img_features"]
            for name, row in _rows(map_file, maps[f"{split}2id"], len(features)).items():
                origin = f"{path}, image {name}"
                with faults_of(origin):
                    regions = image_regions(
                        origin, by_label(name), _WHOLE_IMAGE, features[row : row + 1]
                    )
                yield regions


def read_crops(maps: Mapping[Path, Path], games: Sequence[Game]) -> Iterator[ImageRegions]:
    """Yields the crops of each image's objects, for those games that the maps list.

    Slot i of a game's row is object i in the games file, so the boxes come from there.
    """
    with contextlib.ExitStack() as stack:
        rows: dict[str, _Row] = {}
        for path, map_file in maps.items():
            with faults_of(path):
                crops = _crops(stack.enter_context(h5py.File(path)))
            for game_id, number in _rows(map_file, files.read_json(map_file), len(crops)).items():
                rows.setdefault(game_id, _Row(path, crops, number))
        for image, its_games in _by_image(games, rows, map_file).items():
            yield _image_crops(image, its_games, rows)


def _image_crops(image: ImageName, games: Sequence[Game], rows: Mapping[str, _Row]) -> ImageRegions:
    found: dict[Box, np.ndarray] = {}
    for game in games:
        origin, boxes = f"{rows[game.id].path}, game {game.id}", [c.box for c in game.scene.objects]
        if not found.keys() >= set(boxes):
            with faults_of(origin):
                found = dict(zip(boxes, _slots(rows[game.id], len(boxes)), strict=True)) | found
    pixels = np.array(list(found))
    pixels[:, 2:] += pixels[:, :2]
    fractions = pixels / ((game.scene.width, game.scene.height) * 2)
    with faults_of(origin):
        return image_regions(origin, image, fractions, np.stack(list(found.values())))


def _crops(file: h5py.File) -> Any:
    return file[next(name for name in CROPS if name in file)]


def _slots(row: _Row, objects: int) -> np.ndarray:
    slots = per_region(row.crops[row.number], "crops")
    filled = int(np.flatnonzero(slots.any(1)).max(initial=-1)) + 1
    if filled != objects:
        raise RecordError(f"{filled} crops for {objects} objects: the games file is another one")
    return slots[:objects]


def _by_image(
    games: Sequence[Game], known: Container[str], map_file: Path
) -> dict[ImageName, list[Game]]:
    by_id: dict[str, Game] = {}
    by_image: dict[ImageName, list[Game]] = {}
    for game in games:
        if by_id.setdefault(game.id, game).scene != game.scene:
            raise InputError(map_file, f"it goes by game id, and two splits have a game {game.id}")
        if game.id in known:
            by_image.setdefault(game.scene.image, []).append(game)
    return by_image


def _last_row(map_file: Path) -> int:
    return max(_rows(map_file, files.read_json(map_file)).values(), default=-1)


def _maps_images(map_file: Path) -> bool:
    return '2id"' in files.read_start(map_file, 100)


def _only_map(path: Path, fitting: Sequence[Path]) -> Path:
    """The one given, or else the one beside the h5 file."""
    beside = path.with_name(f"{path.stem}2id.json")
    if len(fitting) == 1:
        return fitting[0]
    if fitting or not beside.is_file():
        raise InputError(path, "give exactly one JSON map of its rows with it")
    return beside


def _rows(path: Path, rows: Any, count: int = sys.maxsize) -> dict[str, int]:
    if not isinstance(rows, dict) or not all(
        type(row) is int and row >= 0 for row in rows.values()
    ):
        raise InputError(path, "expected a row number for each name")
    if (last := max(rows.values(), default=0)) >= count:
        raise InputError(path, f"it names row {last}, but the features have {count} rows")
    return rows
