"""Bottom-up and LXMERT TSV files: a row per image, with arrays in base64."""

import base64
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.errors import InputError, RecordError
from input_pipeline.features.formats.checks import (
    VISUAL_GENOME_CLASSES,
    corners,
    image_regions,
    require_few_regions,
)
from input_pipeline.features.formats.number_types import other_type
from input_pipeline.features.formats.source import ImageRegions
from input_pipeline.image_names import ImageName, by_label
from input_pipeline.storage import files

_BOTTOM_UP = ("image", "width", "height", "count", "boxes", "features")
_LXMERT = ("image", "height", "width", "class_ids", "class_scores", "attribute_ids",
           "attribute_scores", "count", "boxes", "features")  # fmt: skip


def read_tsv(paths: Sequence[Path]) -> Iterator[ImageRegions]:
    """Yields the regions in each whole row of the files.

    Published files have truncated rows, which do no harm if the image has a whole row too. An image
    that has none is refused once all the files have been read.
    """
    intact, damaged = set(), dict[ImageName, InputError]()
    for path in paths:
        rows = ((line, text.split("\t")) for line, text in files.read_lines(path))
        for number, (line, columns) in enumerate(row for row in rows if not _is_header(row[1])):
            key = by_label(columns[0])
            if not number and (found := other_type(_start_of(columns[-1]))):
                raise InputError(path, f"the features must be float32, but look like {found}", line)
            try:
                regions = _parse_row(f"{path}, line {line}", columns)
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


def _is_header(columns: list[str]) -> bool:
    """Joined files have one in the middle too."""
    known = len(columns) in (len(_BOTTOM_UP), len(_LXMERT))
    return known and all(re.fullmatch(r"\D+", column) for column in columns[1:3])


def _start_of(encoded: str) -> bytes:
    start = re.match(r"[A-Za-z0-9+/]*", encoded[:8194].removeprefix("b'"))
    return base64.b64decode(start[0][: len(start[0]) // 4 * 4]) if start else b""


def _parse_row(origin: str, columns: list[str]) -> ImageRegions:
    if len(columns) not in (len(_BOTTOM_UP), len(_LXMERT)):
        raise RecordError(f"{len(columns)} columns, where bottom-up has 6 and LXMERT has 10")
    row = dict(zip(_LXMERT if len(columns) == len(_LXMERT) else _BOTTOM_UP, columns, strict=True))
    if not all(
        row[name].isdecimal() and int(row[name][:9]) for name in ("width", "height", "count")
    ):
        raise RecordError("the image size and the number of boxes must be positive whole numbers")
    width, height, count = (int(row[name][:9]) for name in ("width", "height", "count"))
    require_few_regions(count)
    boxes = corners(_array(row, "boxes", "<f4", count), (width, height))
    features = _array(row, "features", "<f4", count)
    image = by_label(row["image"], (width, height))
    if "class_ids" not in row:
        return image_regions(origin, image, boxes, features)
    class_ids = _array(row, "class_ids", "<i8", count, 1)
    class_scores = _array(row, "class_scores", "<f4", count, 1)
    if class_ids.min() < 0 or class_ids.max() >= VISUAL_GENOME_CLASSES:
        raise RecordError(f"class ids must be from 0 to {VISUAL_GENOME_CLASSES - 1}")
    return ImageRegions(origin, image, boxes, features, class_ids, class_scores)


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
