"""A NumPy archive per image, as py-bottom-up-attention writes them."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from input_pipeline import files
from input_pipeline.errors import RecordError
from input_pipeline.feature_files.checks import (
    corners,
    faults_of,
    image_regions,
    without_background,
)
from input_pipeline.feature_files.source import ImageRegions, image_key, zero_shot_key

_ZERO_SHOT_SPLITS = ("nd_valid", "nd_test", "od_valid", "od_test")


def read_npz(paths: Sequence[Path]) -> Iterator[ImageRegions]:
    for path in paths:
        with faults_of(path):
            regions = _read(path)
        yield regions


def _read(path: Path) -> ImageRegions:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > files.MAX_LINE_BYTES:
            raise RecordError(f"it unpacks to over {files.MAX_LINE_BYTES // files.MEBIBYTE} MiB")
    key = image_key(path.stem)
    if path.parent.name in _ZERO_SHOT_SPLITS and key.startswith("id:"):  # These are not COCO's ids.
        key = zero_shot_key(path.stem)
    with np.load(path, allow_pickle=False) as arrays:
        size = float(arrays["img_w"].item()), float(arrays["img_h"].item())
        scores = arrays.get("objects_conf", np.zeros(0))  # One number per region names no class.
        classes = without_background(scores, first=False) if scores.ndim == 2 else None
        return image_regions(
            str(path), key, corners(arrays["boxes"], size), arrays["features"], classes, size
        )
