"""Adaptive hdf5, as BAN and CTI write it: all regions end to end, with each image's offsets."""

import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import h5py

from input_pipeline.errors import InputError, RecordError
from input_pipeline.features.formats.checks import (
    corners,
    faults_of,
    image_regions,
    require_few_regions,
)
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.image_names import by_label
from input_pipeline.storage import files


class _PlainData(pickle.Unpickler):
    """A pickle runs code only through the names that it looks up, and a plain dict needs none."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


def index_path(path: Path) -> Path:
    """Returns the file beside an hdf5 file that maps its image ids to rows, preferring JSON."""
    for suffix in ("json", "pkl"):
        if (index := path.with_name(f"{path.stem}_imgid2idx.{suffix}")).is_file():
            return index
    raise InputError(path, f"its index, {path.stem}_imgid2idx.pkl or .json, is not beside it")


def read_adaptive(paths: Sequence[Path]) -> Iterator[ImageRegions]:
    """Yields the regions of each image in the files' indices. This layout has no classes."""
    for path in paths:
        index = _read_index(index_path(path))
        with faults_of(path), h5py.File(path) as file:
            offsets, features, boxes = (
                file["pos_boxes"],
                file["image_features"],
                file["spatial_features"],
            )
            for image, row in index.items():
                origin = f"{path}, image {image}"
                with faults_of(origin):
                    start, end = map(int, offsets[row])
                    if not 0 <= start <= end <= len(features):
                        raise RecordError(f"offsets {start} to {end} lie outside the features")
                    require_few_regions(end - start)
                    fractions = corners(boxes[start:end], (1, 1))
                    regions = image_regions(
                        origin, by_label(str(image)), fractions, features[start:end]
                    )
                yield regions


def _read_index(path: Path) -> dict[object, int]:
    if path.suffix == ".json":
        index = files.read_json(path)
    else:
        try:
            with path.open("rb") as file:
                index = _PlainData(file, encoding="latin-1").load()
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise InputError(path, f"not a plain dict, as {error}: save it as .json") from None
    if not isinstance(index, dict) or not all(
        type(row) is int and row >= 0 for row in index.values()
    ):
        raise InputError(path, "expected a row number for each image id")
    return index
