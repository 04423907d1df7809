"""Games as a TFDS dataset, which `tfds.load("guesswhat_games", data_dir=...)` opens.

Neither TFDS nor TensorFlow takes part, so a dataset is the same wherever it was prepared.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError
from input_pipeline.records import ANSWERS, Candidate, Game, Scene, Turn
from input_pipeline.storage import files, tfrecords

NAME = "guesswhat_games"
VERSION = "1.0.0"

_SINGLE_TEXTS = ("id", "status", "image_id", "file_name", "open_images_id")
_FEATURES: dict[str, tuple[str, list[int]]] = {  # Type and shape. -1 is any length.
    **{name: ("string", []) for name in _SINGLE_TEXTS},
    **{name: ("string", [-1]) for name in ("object_ids", "categories", "questions", "answers")},
    "colours": ("string", [-1]),  # Only pages show them, and format 1 has none.
    "target_index": ("int64", []),
    "category_ids": ("int64", [-1]),
    "image_size": ("float64", [2]),
    "boxes": ("float64", [-1, 4]),
}
_SIZE, _BOX = struct.Struct("<2d"), struct.Struct("<4d")  # An Example's own floats are float32.
_GAMES_PER_SHARD = 8192  # Bounds the memory that reading and writing take.


def write_splits(folder: Path, splits: Mapping[str, Sequence[Game]]) -> None:
    """Writes the games of each split as TFRecord shards, with the metadata that TFDS needs.

    Games' guesses are not stored.
    """
    folder = folder / NAME / VERSION
    folder.mkdir(parents=True)
    described = {
        "name": NAME,
        "version": VERSION,
        "description": "GuessWhat?! games. Boxes are x, y, width, height in pixels.",
        "fileFormat": "tfrecord",
        "disableShuffling": True,
        "splits": [_write_split(folder, split, games) for split, games in splits.items()],
    }
    files.write_json(folder / "dataset_info.json", described)
    files.write_json(folder / "features.json", _described_features())


def read_split(folder: Path, split: str) -> list[Game]:
    """Reads a split's games in the order in which they were written, and refuses damaged shards."""
    scenes: dict[Scene, Scene] = {}
    games: list[Game] = []
    for shard in sorted((folder / NAME / VERSION).glob(f"{NAME}-{split}.tfrecord-*[0-9]")):
        try:
            games += (_game(example, scenes) for example in tfrecords.read_examples(shard))
        except ValueError as error:
            raise InputError(shard, f"{error}: copy or prepare the dataset again") from None
    return games


def _write_split(folder: Path, split: str, games: Sequence[Game]) -> dict[str, Any]:
    shards = [games[n : n + _GAMES_PER_SHARD] for n in range(0, len(games), _GAMES_PER_SHARD)]
    size = 0
    for number, shard in enumerate(shards):
        path = folder / f"{NAME}-{split}.tfrecord-{number:05}-of-{len(shards):05}"
        size += tfrecords.write_examples(path, map(_example, shard))
    return {
        "name": split,
        "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
        "numBytes": size,
        "shardLengths": list(map(len, shards)),
    }


def _described_features() -> dict[str, Any]:
    package = "tensorflow_datasets.core.features"
    tensors = {
        name: {
            "pythonClassName": f"{package}.tensor_feature.Tensor",
            "tensor": {
                "dtype": dtype,
                "shape": {"dimensions": shape},
                "encoding": "bytes" if dtype == "float64" else "none",
            },
        }
        for name, (dtype, shape) in _FEATURES.items()
    }
    return {
        "pythonClassName": f"{package}.features_dict.FeaturesDict",
        "featuresDict": {"features": tensors},
    }


def _example(game: Game) -> dict[str, list[Any]]:
    scene, objects = game.scene, game.scene.objects
    has_colours = any(candidate.colour for candidate in objects)
    texts = game.id, game.status, scene.image_id, scene.file_name, scene.open_images_id
    return {name: [text.encode()] for name, text in zip(_SINGLE_TEXTS, texts, strict=True)} | {
        "object_ids": [candidate.id.encode() for candidate in objects],
        "categories": [candidate.category.encode() for candidate in objects],
        "colours": [candidate.colour.encode() for candidate in objects if has_colours],
        "questions": [turn.question.encode() for turn in game.turns],
        "answers": [ANSWERS[turn.answer].encode() for turn in game.turns],
        "target_index": [game.target],
        "category_ids": [candidate.category_id for candidate in objects],
        "image_size": [_SIZE.pack(scene.width, scene.height)],
        "boxes": [b"".join(_BOX.pack(*candidate.box) for candidate in objects)],
    }


def _game(example: Mapping[str, Sequence[Any]], scenes: dict[Scene, Scene]) -> Game:
    """Games on one scene share it, through `scenes`."""

    def texts(name: str) -> Iterable[str]:
        return map(bytes.decode, example[name])

    game_id, status, image_id, file_name, open_images_id = chain(*map(texts, _SINGLE_TEXTS))
    boxes = _BOX.iter_unpack(example["boxes"][0])
    columns = texts("object_ids"), texts("categories"), example["category_ids"], boxes
    objects = map(Candidate, *columns, texts("colours") if example.get("colours") else repeat(""))
    width, height = _SIZE.unpack(example["image_size"][0])
    scene = Scene(image_id, width, height, tuple(objects), file_name, open_images_id)
    turns = tuple(map(Turn, texts("questions"), map(ANSWERS.index, texts("answers"))))
    return Game(game_id, scenes.setdefault(scene, scene), example["target_index"][0], turns, status)
