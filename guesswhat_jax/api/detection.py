"""Writes a COCO instances file of the objects that a detector finds in a folder of photographs."""

import gzip
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs.folder_lock import only_writer
from guesswhat_jax.runs.outputs import Outputs, json_with
from guesswhat_jax.settings.photographs import DETECTOR, DETECTOR_SIZE, MIN_SCORE
from guesswhat_jax.vision.detector import Detector, open_detector
from guesswhat_jax.vision.objects import as_objects, categories, require_score, sure_ones
from input_pipeline.errors import InputError
from input_pipeline.image_names import SUFFIXES, ImageName, by_path
from input_pipeline.photographs.folder import files_under
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.prefetch import thread_count, through_threads
from input_pipeline.storage import files

logger = logging.getLogger(__name__)

_LARGEST_PHOTOGRAPH = 2**30  # In bytes, while it is being decoded and turned.


def detect(
    images: Path,
    out: Path,
    model: str = DETECTOR,
    size: int = DETECTOR_SIZE,
    min_score: float = MIN_SCORE,
) -> dict[str, Any]:
    """Looks only at the photographs that it has not seen before, and returns its counts.

    A file that it cannot read is left out, and named with the cause.
    """
    require_score(min_score)
    skipped: dict[Path, str] = {}
    paths = _photographs(images, skipped)
    # Each photograph's detections are kept here by its checksum, which is how it resumes.
    kept = out.with_name(f".{out.name}.detections")
    outputs = Outputs(out.parent, f"{kept.name}/written.json", tuple)
    outputs.require_free([out.name])
    detector = open_detector(model, size)
    with only_writer(kept):
        found = _found(paths, detector, kept, skipped)
        left_out = {path.relative_to(images).as_posix(): skipped[path] for path in sorted(skipped)}
        if not found:
            raise InputError(paths[0], f"{skipped[paths[0]]}, and no other can be read either")
        document = _instances(images, found, detector, min_score)
        document["info"] |= {"left_out": left_out}
        text = files.as_json_lines([document])
        outputs.replace({out.name: gzip.compress(text, mtime=0) if out.suffix == ".gz" else text})
    counts = [len(sure_ones(each["objects"], min_score)) for each in found.values()]
    return {
        "photographs": len(found),
        "objects": sum(counts),
        "photographs_with_under_2_objects": sum(count < 2 for count in counts),
        "left_out": left_out,
    }


def _photographs(folder: Path, skipped: dict[Path, str]) -> list[Path]:
    """Hidden files are no one's photographs, and are passed over without a word."""
    by_name: dict[ImageName, Path] = {}
    for path in files_under(folder):
        inner = path.relative_to(folder)
        if any(part.startswith(".") for part in inner.parts):
            continue
        if path.suffix.lower() not in SUFFIXES:
            skipped[path] = f"its name does not end in one of {' '.join(SUFFIXES)}"
        elif (first := by_name.setdefault(by_path(inner.as_posix()), path)) != path:
            skipped[path] = f"its name means the same image as {first.relative_to(folder)}"
    if not by_name:
        raise UsageError(f"{folder} has no photographs that end in one of {' '.join(SUFFIXES)}")
    return list(by_name.values())


def _found(
    paths: list[Path], detector: Detector, kept: Path, skipped: dict[Path, str]
) -> dict[Path, dict[str, Any]]:
    """Each readable photograph's size and objects, whatever their scores."""
    found: dict[Path, dict[str, Any]] = {}

    def look(path: Path) -> tuple[Any, np.ndarray] | None:
        try:
            place = kept / f"{files.digest([detector.source, files.checksum(path)])[:32]}.json"
            if earlier := json_with(place, "size", "objects"):
                found[path] = earlier
                return None
            image = open_photograph(path, None)
            return (path, place, image.size), detector.scaled(image)
        except (InputError, OSError) as error:
            cause = error.cause if isinstance(error, InputError) else error.strerror
            skipped[path] = str(cause).replace(str(path), path.name)
            logger.warning("leaving out %s: %s", path, skipped[path])
            return None

    looked = through_threads(look, paths, thread_count(_LARGEST_PHOTOGRAPH))
    new: Iterator[Any] = filter(None, tqdm(looked, total=len(paths), unit=" photographs"))
    for (path, place, size), its in detector.detect(new):
        found[path] = {"size": size, "objects": as_objects(its, size, detector.labels)}
        files.write_json_lines(place, [found[path]])
    return {path: found[path] for path in paths if path in found}


def _instances(
    folder: Path, found: Mapping[Path, dict[str, Any]], detector: Detector, min_score: float
) -> dict[str, Any]:
    images, annotations = [], list[dict[str, Any]]()
    for number, (path, its) in enumerate(found.items(), start=1):
        name, (width, height) = path.relative_to(folder).as_posix(), its["size"]
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for each in sure_ones(its["objects"], min_score):
            own = {key: each[key] for key in ("category_id", "bbox", "area", "score")}
            annotations.append({"id": len(annotations) + 1, "image_id": number, "iscrowd": 0} | own)
    return {
        "info": {"detector": detector.source, "min_score": min_score},
        "images": images,
        "annotations": annotations,
        "categories": categories(detector.labels, {each["category_id"] for each in annotations}),
    }
