"""Writes the features of photographs: a ResNet's of their boxes, or a detector's own regions."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from guesswhat_jax.errors import UsageError
from guesswhat_jax.runs.folder_lock import only_writer
from guesswhat_jax.settings.photographs import DETECTOR_SIZE
from guesswhat_jax.vision.extractors import open_extractor
from input_pipeline.errors import InputError
from input_pipeline.features.formats import extracted
from input_pipeline.photographs.boxes import find_photographs
from input_pipeline.storage import files


def extract(
    scenes: Sequence[Path],
    images: Path,
    out: Path,
    model: str,
    crop_size: int,
    size: int = DETECTOR_SIZE,
    keep_crowds: bool = False,
) -> dict[str, Any]:
    """Does only what `out` lacks or has from older photographs. Returns its description."""
    photographs = find_photographs(scenes, images, keep_crowds)
    if not photographs:
        raise InputError(scenes[0], "no image has boxes to extract")
    extractor, boxes = open_extractor(model, crop_size, size), Counter[str]()
    for photograph in photographs:
        boxes.update(extractor.counts(photograph))
    each = extracted.PHOTOGRAPHS_PER_SHARD
    shards = [photographs[n : n + each] for n in range(0, len(photographs), each)]
    findable = str(Path(model).resolve()) if Path(model).exists() else model
    recipe = {"model": findable, "crop_size": crop_size, "size": size, "source": extractor.source}
    description = {
        "format_version": extracted.FORMAT_VERSION,
        "source": extractor.source,
        "model": model,
        "shards": len(shards),
        "boxes": dict(boxes),
        "classes": extractor.classes,
        "recipes": dict.fromkeys(extractor.repeatable, recipe),
        "inputs": files.digest([[p.name, p.candidates, p.detections] for p in photographs]),
    }
    with only_writer(out):
        _claim(out, description)
        checksums = [files.digest([files.checksum(p.path) for p in shard]) for shard in shards]
        paths = [extracted.shard_path(out, number) for number in range(len(shards))]
        unwritten = [n for n, path in enumerate(paths) if extracted.made_from(path) != checksums[n]]
        for number in unwritten:  # So that an interruption leaves no stale shard to be prepared.
            paths[number].unlink(missing_ok=True)
        left = sum(len(shards[number]) for number in unwritten)
        with tqdm(
            total=len(photographs), initial=len(photographs) - left, unit=" photographs"
        ) as bar:
            for number in unwritten:
                found = [(role, regions) for _, role, regions in extractor.regions(shards[number])]
                extracted.write_shard(paths[number], found, checksums[number])
                bar.update(len(shards[number]))
    return description


def _claim(out: Path, description: dict[str, Any]) -> None:
    if extracted.is_extraction(out):
        earlier = files.read_json(out / extracted.DESCRIPTION)
        if earlier["format_version"] != extracted.FORMAT_VERSION:
            raise UsageError(f"{out} is from another release: extract into a new folder")
        if any(earlier.get(key) != description[key] for key in ("source", "inputs")):
            raise UsageError(f"{out} holds features of other photographs, boxes or weights")
    elif any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError(out, "this already exists: remove it, or choose another folder")
    else:
        files.write_json(out / extracted.DESCRIPTION, description)
