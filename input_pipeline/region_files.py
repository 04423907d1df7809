"""Region features as detectors publish them: bottom-up and LXMERT TSV files."""

import base64
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from input_pipeline import files
from input_pipeline.errors import InputError, RecordError
from input_pipeline.records import Scene

MAX_REGIONS = 300
VISUAL_GENOME_CLASSES = 1600

_BOTTOM_UP = ("image", "width", "height", "count", "boxes", "features")
_LXMERT = ("image", "height", "width", "class_ids", "class_scores", "attribute_ids",
           "attribute_scores", "count", "boxes", "features")  # fmt: skip
TSV_LAYOUTS = {len(_BOTTOM_UP): "bottom-up TSV", len(_LXMERT): "LXMERT TSV"}


class ImageRegions(NamedTuple):
    origin: str  # File and line, for error messages.
    key: str
    boxes: np.ndarray  # [R, 4] corners, as fractions of the image
    features: np.ndarray  # [R, size]
    class_ids: np.ndarray  # [R, K]: the K classes that the file scores. K may be 0.
    class_scores: np.ndarray  # [R, K]


@dataclasses.dataclass(frozen=True)
class FeatureSource:
    """Features from one detector. Runs compare `name`, since equal shapes prove nothing."""

    name: str
    classes: int
    read: Callable[[], Iterator[ImageRegions]]
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)


def open_feature_files(paths: Sequence[Path], name: str | None = None) -> FeatureSource:
    """Without a `name`, the source is named after the content of its files."""
    first = next(_read_tsv(paths))
    checksums = [files.checksum(path) for path in paths]
    return FeatureSource(
        name=name or f"files-{files.digest(sorted(checksums))[:16]}",
        classes=VISUAL_GENOME_CLASSES if first.class_ids.size else 0,
        read=lambda: _read_tsv(paths),
        checksums={str(path): checksum for path, checksum in zip(paths, checksums, strict=True)},
    )


def image_key(name: str) -> str:
    """One key for 42, "42" and "COCO_val2014_000000000042.jpg"."""
    stem = re.sub(r"(?i)\.(jpe?g|png)$", "", PurePosixPath(name).name)
    numbered = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d{1,12})", stem)
    return f"id:{int(numbered[1])}" if numbered else f"file:{stem}"


def scene_keys(scene: Scene) -> list[str]:
    """Where a scene's features may be filed, in order of preference."""
    if scene.open_images_id:  # Its small image id would find some COCO image.
        return [f"file:{scene.open_images_id}"]
    return [image_key(name) for name in (scene.file_name, scene.image_id) if name]


def _read_tsv(paths: Sequence[Path]) -> Iterator[ImageRegions]:
    """Published files have truncated rows, which do no harm if the image has a whole row too."""
    intact, damaged = set(), dict[str, InputError]()
    for path in paths:
        for line, text in files.read_lines(path):
            columns = text.split("\t")
            key = image_key(columns[0])
            try:
                regions = _parse_row(f"{path}, line {line}", key, columns)
            except RecordError as error:
                if line == 1 and len(columns) < len(_BOTTOM_UP):  # Some other kind of file.
                    raise InputError(path, error, line) from None
                damaged.setdefault(key, InputError(path, error, line))
            else:
                intact.add(key)
                yield regions
    for key, first_fault in damaged.items():
        if key not in intact:
            raise first_fault


def _parse_row(origin: str, key: str, columns: list[str]) -> ImageRegions:
    if len(columns) not in TSV_LAYOUTS:
        raise RecordError(f"{len(columns)} columns, where bottom-up has 6 and LXMERT has 10")
    row = dict(zip(_LXMERT if len(columns) == len(_LXMERT) else _BOTTOM_UP, columns, strict=True))
    if not all(
        row[name].isdecimal() and int(row[name][:9]) for name in ("width", "height", "count")
    ):
        raise RecordError("the image size and the number of boxes must be positive whole numbers")
    width, height, count = (int(row[name][:9]) for name in ("width", "height", "count"))
    if count > MAX_REGIONS:
        raise RecordError(f"{count} regions, and the limit is {MAX_REGIONS}")

    boxes = _array(row, "boxes", "<f4", count, 4) / np.array([width, height] * 2, np.float32)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise RecordError("boxes must be corners x1, y1, x2, y2, but one ends before it starts")
    if "class_ids" not in row:
        class_ids, class_scores = np.zeros((count, 0), int), np.zeros((count, 0))
    else:
        class_ids = _array(row, "class_ids", "<i8", count, 1)
        class_scores = _array(row, "class_scores", "<f4", count, 1)
        if class_ids.min() < 0 or class_ids.max() >= VISUAL_GENOME_CLASSES:
            raise RecordError(f"class ids must be from 0 to {VISUAL_GENOME_CLASSES - 1}")
    features = _array(row, "features", "<f4", count)
    return ImageRegions(origin, key, boxes, features, class_ids, class_scores)


def _array(row: dict[str, str], name: str, dtype: str, count: int, width: int = -1) -> np.ndarray:
    # Python 3 ports of the extractor write the repr of the bytes.
    text = row[name].removeprefix("b'").removesuffix("'")
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), dtype).reshape(count, width)
    except ValueError:
        raise RecordError(f"'{name}' is truncated, or not base64 of {count} rows") from None
    if not values.size or not np.isfinite(values).all():
        raise RecordError(f"'{name}' is empty or has a value that is not finite")
    return values
