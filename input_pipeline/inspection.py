"""Reads all of a file, and reports what it holds."""

from collections import Counter
from pathlib import Path
from typing import Any

from input_pipeline.dataset import MANIFEST, Dataset
from input_pipeline.errors import InputError
from input_pipeline.features.formats import extracted
from input_pipeline.features.formats.opening import BINARY, PICKLED, open_features, sort_by_layout
from input_pipeline.features.formats.source import FeatureSource
from input_pipeline.features.formats.vlp_shards import is_vlp_file
from input_pipeline.photographs.boxes import read_detection_results
from input_pipeline.prepare import summarise
from input_pipeline.readers import tdiuc
from input_pipeline.readers.coco import read_instances
from input_pipeline.readers.file_kinds import file_kind
from input_pipeline.readers.games import read_games


def inspect(path: Path) -> dict[str, Any]:
    """Reads a file or folder of any known kind, and returns its kind and a summary of it.

    A prepared dataset or an extraction is summarised from its own description, and GDSE's crops are
    only listed.
    """
    if (path / extracted.DESCRIPTION).exists():
        return {"kind": "extracted_features", **extracted.describe(path)}
    if (path / MANIFEST).exists():
        return {"kind": "prepared_dataset", **Dataset(path).manifest}
    if path.is_dir() or path.suffix in BINARY + PICKLED:
        return {"kind": "region_features", **_region_features(path)}
    readers = {
        "games": _games,
        "coco_instances": _instances,
        "detection_results": _detection_results,
        "region_features": _region_features,
        "tdiuc_questions": _tdiuc_questions,
        "tdiuc_annotations": _tdiuc_annotations,
    }
    kind = file_kind(path)
    return {"kind": kind, **readers[kind](path)}


def _games(path: Path) -> dict[str, Any]:
    return summarise(read_games(path))


def _tdiuc_questions(path: Path) -> dict[str, Any]:
    images = [image_id for _, image_id in tdiuc.read_questions(path).values()]
    return {"questions": len(images), "images": len(set(images))}


def _tdiuc_annotations(path: Path) -> dict[str, Any]:
    _, types, answers = zip(*tdiuc.read_annotations(path).values(), strict=True)
    return {"questions": len(types), "answers": len(set(answers)), "types": dict(Counter(types))}


def _detection_results(path: Path) -> dict[str, Any]:
    images = [image_id for image_id, _, _ in read_detection_results(path)]
    return {"images": len(set(images)), "boxes": len(images)}


def _instances(path: Path) -> dict[str, Any]:
    instances = read_instances(path)
    return {
        "images": len(instances.scenes),
        "objects": sum(len(scene.objects) for scene in instances.scenes),
        "categories": len(instances.supercategories),
        "skipped": instances.skipped,
    }


def _region_features(path: Path) -> dict[str, Any]:
    if path.is_file() and is_vlp_file(path):  # A shard means nothing without its fellows.
        path = path.parent
    layouts = sort_by_layout([path])
    if crops := layouts.pop("GDSE crops", None):
        return {
            "layout": "GDSE crops",
            "files": list(map(str, crops)),
            "checked": "only by prepare",
        }
    ((layout, paths), *others) = layouts.items()
    if others:
        raise InputError(path, f"it mixes {' and '.join(layouts)}: inspect each alone")
    (source,) = open_features(paths).values()
    return {"layout": layout, **_described(source)}


def _described(source: FeatureSource) -> dict[str, Any]:
    shapes = {image.name: image.features.shape for image in source.read()}
    counts = [regions for regions, _ in shapes.values()]
    return {
        "images": len(shapes),
        "fewest_regions": min(counts),
        "most_regions": max(counts),
        "feature_sizes": sorted({size for _, size in shapes.values()}),
        "classes": source.classes,
        "source": source.name,
    }
