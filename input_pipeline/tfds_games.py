"""Games as a TFDS dataset, which `tfds.load("guesswhat_games", data_dir=...)` opens."""

import contextlib
import io
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from input_pipeline.errors import InputError
from input_pipeline.records import ANSWERS, Candidate, Game, Scene, Turn
from input_pipeline.tensorflow_setup import tf

NAME = "guesswhat_games"
VERSION = "1.0.0"

# TFDS warns of its own deprecated calls, and of the empty folder that it has just made.
logging.getLogger("absl").addFilter(lambda record: "tensorflow_datasets" not in record.pathname)


def write_splits(folder: Path, splits: Mapping[str, Sequence[Game]]) -> None:
    def rows(dtype: Any) -> Any:
        return tfds.features.Tensor(shape=(None,), dtype=dtype)

    def exact(*shape: int | None) -> Any:  # tf.Example would round float64 to float32.
        return tfds.features.Tensor(shape=shape, dtype=np.float64, encoding="bytes")

    features = tfds.features.FeaturesDict({
        **dict.fromkeys(("id", "status", "image_id", "file_name", "open_images_id"), np.str_),
        **{name: rows(np.str_) for name in ("object_ids", "categories", "questions", "answers")},
        "target_index": np.int64,
        "category_ids": rows(np.int64),
        "image_size": exact(2),
        "boxes": exact(None, 4),
    })  # fmt: skip
    tfds.display_progress_bar(sys.stderr.isatty())
    with contextlib.redirect_stdout(io.StringIO()):  # Commands keep stdout for their JSON.
        tfds.dataset_builders.store_as_tfds_dataset(
            name=NAME,
            version=VERSION,
            features=features,
            split_datasets={split: _examples(games) for split, games in splits.items()},
            data_dir=folder,
            description="GuessWhat?! games. Boxes are x, y, width, height in pixels.",
            disable_shuffling=True,
            download_config=tfds.download.DownloadConfig(try_download_gcs=False),
        )


def read_split(folder: Path, split: str) -> list[Game]:
    builder = tfds.builder_from_directory(folder / NAME / VERSION)
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    dataset = builder.as_dataset(split, shuffle_files=False, read_config=in_order)
    scenes: dict[Scene, Scene] = {}
    games = []
    try:
        for batch in dataset.ragged_batch(4096):
            columns = {name: _to_lists(values) for name, values in batch.items()}
            for values in zip(*columns.values(), strict=True):
                games.append(_game(dict(zip(columns, values, strict=True)), scenes))
    except tf.errors.OpError as error:
        raise InputError(folder, f"the {split} games cannot be read: prepare them again") from error
    return games


def _examples(games: Sequence[Game]) -> Iterator[tuple[int, dict[str, Any]]]:
    for index, game in enumerate(games):
        scene = game.scene
        yield (
            index,
            {
                "id": game.id,
                "status": game.status,
                "image_id": scene.image_id,
                "file_name": scene.file_name,
                "open_images_id": scene.open_images_id,
                "image_size": np.array([scene.width, scene.height], np.float64),
                "target_index": game.target,
                "object_ids": _texts([candidate.id for candidate in scene.objects]),
                "categories": _texts([candidate.category for candidate in scene.objects]),
                "category_ids": np.array(
                    [candidate.category_id for candidate in scene.objects], np.int64
                ),
                "boxes": np.array([candidate.box for candidate in scene.objects], np.float64),
                "questions": _texts([turn.question for turn in game.turns]),
                "answers": _texts([ANSWERS[turn.answer] for turn in game.turns]),
            },
        )


def _texts(values: list[str]) -> np.ndarray:
    return np.array(values, object)


def _to_lists(values: Any) -> list[Any]:
    ragged = isinstance(values, tf.RaggedTensor)
    flat = (values.flat_values if ragged else values).numpy().tolist()
    if values.dtype == tf.string:
        flat = [text.decode() for text in flat]
    if not ragged:
        return flat
    ends = values.row_splits.numpy().tolist()
    return [flat[start:end] for start, end in pairwise(ends)]


def _game(row: dict[str, Any], scenes: dict[Scene, Scene]) -> Game:
    boxes = map(tuple, row["boxes"])
    objects = tuple(
        map(Candidate, row["object_ids"], row["categories"], row["category_ids"], boxes)
    )
    width, height = row["image_size"]
    scene = Scene(row["image_id"], width, height, objects, row["file_name"], row["open_images_id"])
    turns = tuple(map(Turn, row["questions"], map(ANSWERS.index, row["answers"])))

    return Game(
        row["id"], scenes.setdefault(scene, scene), row["target_index"], turns, row["status"]
    )
