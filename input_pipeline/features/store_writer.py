"""Streams a source of features into a store."""

import contextlib
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from input_pipeline.errors import InputError
from input_pipeline.features import store_index
from input_pipeline.features.formats.source import FeatureSource, ImageRegions
from input_pipeline.features.store import DTYPES, INDEX
from input_pipeline.image_names import ImageName
from input_pipeline.records import Scene
from input_pipeline.storage import files


def write_store(
    folder: Path, source: FeatureSource, scenes: Iterable[Scene] = ()
) -> dict[str, Any]:
    """Writes a store into the new `folder`, and returns its entry for the manifest.

    `scenes` are the dataset's own. A repeated image is stored once, and refused if its rows differ.
    """
    folder.mkdir(parents=True)
    rows: dict[ImageName, tuple[ImageName, range]] = {}
    widths: dict[str, int] = {}
    repeated, total, content = 0, 0, hashlib.sha256()
    with contextlib.ExitStack() as stack:
        output = functools.cache(lambda name: stack.enter_context((folder / name).open("wb")))
        for image in tqdm(source.read(), desc=folder.name, unit=" images", disable=None):
            if earlier := rows.get(key := image.name.unsized):
                for name in widths:
                    output(name).flush()
                _require_the_same(image, *earlier, folder, widths)
                repeated += 1
                continue
            rows[key] = image.name, range(total, total := total + len(image.boxes))
            for name, values in _checked_arrays(image, widths).items():
                raw = values.astype(DTYPES[name]).tobytes()
                output(name).write(raw)
                content.update(raw)
    origin = next(iter(source.checksums), source.name)
    if not rows:
        raise InputError(origin, "it has none of these images")
    names = store_index.claimed([name for name, _ in rows.values()], scenes, origin)
    counts = [len(regions) for _, regions in rows.values()]
    files.write_json_lines(folder / INDEX, [{"widths": widths, "images": names, "regions": counts}])
    keys = map(store_index.key, names)
    return {
        "source": source.name,
        "feature_size": widths["features"],
        "classes": source.classes,
        "images": len(rows),
        "repeated_rows": repeated,
        "checksum": files.digest([list(zip(keys, counts, strict=True)), content.hexdigest()]),
        "files": source.checksums,
        "only_successful_games": source.only_successful_games,
        "recipe": source.recipe,
    }


def _checked_arrays(image: ImageRegions, widths: dict[str, int]) -> dict[str, np.ndarray]:
    """The first image fills `widths` in."""
    if np.abs(image.features).max() > np.finfo(np.float16).max:
        raise InputError(image.origin, "a feature is too large for half precision")
    arrays = {name: each for name in DTYPES if (each := getattr(image, name)) is not None}
    if widths and arrays.keys() != widths.keys():
        raise InputError(image.origin, "only some of the images have confidences")
    for name, values in arrays.items():
        if widths.setdefault(name, values.shape[1]) != values.shape[1]:
            cause = f"'{name}' has {values.shape[1]} values per region, not {widths[name]}"
            raise InputError(image.origin, f"{cause} as in earlier rows")
    return arrays


def _require_the_same(
    image: ImageRegions, first: ImageName, regions: range, folder: Path, widths: dict[str, int]
) -> None:
    """Published files repeat some images. Two passes of one network may differ by rounding."""
    if image.name.size != first.size:
        cause = f"an earlier row has {first} with another size: it is another image"
        raise InputError(image.origin, cause)
    for name in ("boxes", "features"):
        dtype, width, values = np.dtype(DTYPES[name]), widths[name], getattr(image, name)
        offset = regions.start * width * dtype.itemsize
        stored = np.fromfile(folder / name, dtype, len(regions) * width, offset=offset)
        if stored.size != values.size or not np.allclose(stored, values.ravel(), 1e-2, 1e-3):
            raise InputError(
                image.origin,
                f"an earlier row has {first} with other {name}. If they are two images, give each "
                "a path of its own, in the annotations too",
            )
