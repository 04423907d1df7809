"""Tells what kind of file this is, reads all of it, and reports what it holds."""

import json
import re
from pathlib import Path
from typing import Any

from input_pipeline import files
from input_pipeline.coco import read_instances
from input_pipeline.dataset import Dataset
from input_pipeline.errors import InputError
from input_pipeline.games import read_games
from input_pipeline.prepare import summarise
from input_pipeline.region_files import open_feature_files


def inspect(path: Path) -> dict[str, Any]:
    if path.is_dir():
        return {"kind": "prepared_dataset", **Dataset(path).manifest}
    start = files.read_start(path).lstrip()
    if re.match(r"[^\t\n{]+\t", start):
        return _region_features(path)
    if not start.startswith("{"):
        line, _ = next(files.read_lines(path))
        raise InputError(path, "not JSON lines of games, COCO instances or a feature TSV", line)
    if _is_instances(start):
        return _instances(path)
    return {"kind": "games", **summarise(read_games(path))}


def _is_instances(start: str) -> bool:
    if re.search(r'"(qas|objects|object_id|target_id|status)"\s*:', start):
        return False
    try:
        return "annotations" in json.loads(start.partition("\n")[0])
    except (ValueError, RecursionError):  # The document goes on past the first line.
        return True


def _instances(path: Path) -> dict[str, Any]:
    instances = read_instances(path)
    return {
        "kind": "coco_instances",
        "images": len(instances.scenes),
        "objects": sum(len(scene.objects) for scene in instances.scenes),
        "categories": len(instances.supercategories),
        "skipped": instances.skipped,
    }


def _region_features(path: Path) -> dict[str, Any]:
    source = open_feature_files([path])
    shapes = {image.key: image.features.shape for image in source.read()}
    counts = [regions for regions, _ in shapes.values()]
    return {
        "kind": "region_features",
        "images": len(shapes),
        "fewest_regions": min(counts),
        "most_regions": max(counts),
        "feature_sizes": sorted({size for _, size in shapes.values()}),
        "classes": source.classes,
        "source": source.name,
    }
