"""A NumPy archive per image, as py-bottom-up-attention writes them."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.errors import RecordError, some_of
from input_pipeline.features.formats.checks import (
    corners,
    faults_of,
    image_regions,
    without_background,
)
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.image_names import by_label, zero_shot_id
from input_pipeline.storage import files

_ZERO_SHOT_SPLITS = ("nd_valid", "nd_test", "od_valid", "od_test")
_NEEDED = ("img_w", "img_h", "boxes", "features")


def read_npz(paths: Sequence[Path]) -> Iterator[ImageRegions]:
    """Yields the regions in each archive, whose file name says which image it is of."""
    for path, label in _labels(paths).items():
        with faults_of(path):
            regions = _read(path, label)
        yield regions


def _labels(paths: Sequence[Path]) -> dict[Path, str]:
    """A file's stem, after as many of its folders as tell it from other files of that name."""
    namesakes: dict[str, list[Path]] = {}
    labels = {}
    for path in paths:
        zero_shot = path.parent.name in _ZERO_SHOT_SPLITS and path.stem.isdecimal()
        labels[path] = zero_shot_id(path.stem) if zero_shot else path.stem
        namesakes.setdefault(labels[path], []).append(path)
    for group in namesakes.values():
        if group[1:] and len(set(map(files.checksum, group))) > 1:
            parts = {path: path.absolute().with_suffix("").parts for path in group}
            for depth in range(2, max(map(len, parts.values())) + 1):
                labels |= {path: "/".join(each[-depth:]) for path, each in parts.items()}
                if len({labels[path] for path in group}) == len(group):
                    break
    return labels


def _read(path: Path, label: str) -> ImageRegions:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > files.MAX_LINE_BYTES:
            raise RecordError(f"it unpacks to over {files.MAX_LINE_BYTES // files.MEBIBYTE} MiB")
    with np.load(path, allow_pickle=False) as arrays:
        if not arrays.keys() >= set(_NEEDED):
            raise RecordError(f"expected {', '.join(_NEEDED)}, but found {some_of(arrays, 12)}")
        size = float(arrays["img_w"].item()), float(arrays["img_h"].item())
        scores = arrays.get("objects_conf", np.zeros(0))  # One number per region names no class.
        classes = without_background(scores, first=False) if scores.ndim == 2 else None
        boxes = corners(arrays["boxes"], size)
        return image_regions(str(path), by_label(label, size), boxes, arrays["features"], classes)
