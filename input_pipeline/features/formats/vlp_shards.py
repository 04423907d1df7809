"""VLP's h5 shards: features, classes and boxes in files of their own, with an array per image."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from input_pipeline.errors import InputError, RecordError, some_of
from input_pipeline.features.formats.checks import (
    corners,
    faults_of,
    image_regions,
    per_region,
    without_background,
)
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.image_names import ImageIndex, by_label

SHARD_NAME = re.compile(r"(?P<prefix>.*)_(?P<kind>feat|cls|bbox)(?P<number>\w{3})?\.h5")
_BOX_COLUMNS = 6  # Corners, the best class, and the detector's confidence.


def is_vlp_file(path: Path) -> bool:
    """Returns whether a file is one of VLP's shards or its merged file of boxes.

    A shard is known by its name. The merged file of boxes has many names, but one shape.
    """
    if SHARD_NAME.fullmatch(path.name):
        return True
    if path.suffix != ".h5":
        return False
    with faults_of(path), h5py.File(path) as file:
        shapes = [getattr(file[name], "shape", ()) for name in islice(file, 10)]
    return {shape[1:] for shape in shapes} == {(_BOX_COLUMNS,)}


def read_vlp_shards(paths: Sequence[Path], known: ImageIndex) -> Iterator[ImageRegions]:
    """Yields each image's regions, joined from its features, classes and boxes.

    The files lack image sizes. Unless an image is `known`, its boxes' reach stands in.
    """
    for features_path, classes_path, boxes_paths in _matched(paths):
        with faults_of(features_path):
            features = h5py.File(features_path)
        with faults_of(classes_path):
            classes = h5py.File(classes_path)
        boxes = []
        for path in boxes_paths:
            with faults_of(path):
                boxes.append(h5py.File(path))
        for name in features:
            origin, image = f"{features_path}, image {name}", by_label(name)
            fitting = known.fitting(image)
            size = known.names[max(fitting, key=fitting.__getitem__)].size if fitting else None
            with faults_of(origin):
                its_boxes = next((file[name] for file in boxes if name in file), None)
                if its_boxes is None or name not in classes:
                    lacking = classes_path if its_boxes else some_of(boxes_paths)
                    raise InputError(origin, f"it is not in {lacking}")
                scores = without_background(classes[name], first=True)
                columns = per_region(its_boxes, "boxes")
                regions = image_regions(
                    origin, image, corners(columns, size), features[name], scores
                )
                if columns.shape[1] == _BOX_COLUMNS:
                    regions = regions._replace(confidences=_confidences(columns))
            yield regions


def _confidences(columns: np.ndarray) -> np.ndarray:
    if not 0 <= columns[:, -1].min() <= columns[:, -1].max() <= 1:
        raise RecordError("the sixth column of its boxes must be a confidence, from 0 to 1")
    return columns[:, -1:]


def _matched(paths: Sequence[Path]) -> list[tuple[Path, Path, list[Path]]]:
    """Each features shard, its classes shard, and its boxes shard or else the merged box files."""
    shards: dict[tuple[str, str], dict[str, Path]] = {}
    merged = []
    for path in paths:
        name = SHARD_NAME.fullmatch(path.name)
        if not name or (name["kind"] == "bbox" and not name["number"]):
            merged.append(path)
        elif (
            shards.setdefault((name["prefix"], name["number"] or ""), {}).setdefault(
                name["kind"], path
            )
            != path
        ):
            raise InputError(path, "a shard of this name is given twice")
    needed = ("feat", "cls") if merged else ("feat", "cls", "bbox")
    missing = [
        f"{prefix}_{kind}{number}.h5"
        for (prefix, number), found in shards.items()
        for kind in needed
        if kind not in found
    ]
    if missing or not shards:
        raise InputError(
            paths[0].parent, f"shards are missing: {some_of(missing) or 'all but the boxes'}"
        )
    return [
        (found["feat"], found["cls"], [found["bbox"]] if "bbox" in found else merged)
        for found in shards.values()
    ]
