"""Matches photographs with the boxes that games, instances or detection results give them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from input_pipeline.errors import InputError
from input_pipeline.features.formats.checks import MAX_REGIONS
from input_pipeline.image_names import ImageName
from input_pipeline.photographs.folder import photograph_files
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.readers import fields
from input_pipeline.readers.coco import parse_each, read_instances
from input_pipeline.readers.file_kinds import file_kind
from input_pipeline.readers.games import read_games
from input_pipeline.records import Box, Scene
from input_pipeline.storage import files


@dataclasses.dataclass
class Photograph:
    """A photograph's file, with its gold boxes and its detections in pixels.

    `skipped` has annotated boxes outside the image, which show whether it was annotated turned.
    """

    name: ImageName  # With the annotated size, which detection results do not give.
    path: Path
    candidates: list[Box] = dataclasses.field(default_factory=list)
    detections: list[Box] = dataclasses.field(default_factory=list)  # The most confident first.
    skipped: list[Box] = dataclasses.field(default_factory=list)

    def open(self) -> Image.Image:
        """Opens the photograph in RGB, turned the way in which it was annotated."""
        return open_photograph(self.path, self.name.size, self.candidates + self.skipped)


def find_photographs(
    box_files: Sequence[Path], folder: Path, keep_crowds: bool = False
) -> list[Photograph]:
    """Returns the photograph under `folder` of each image in `box_files`, with all its boxes.

    The files may hold games, COCO instances or detection results. Refuses an image whose photograph
    is missing or ambiguous.
    """
    scenes: list[tuple[Scene, list[Box], Path]] = []
    results: dict[str, tuple[list[tuple[float, Box]], Path]] = {}
    for path in box_files:
        if (kind := file_kind(path)) == "detection_results":
            for image_id, score, box in read_detection_results(path):
                results.setdefault(image_id, ([], path))[0].append((score, box))
        elif kind == "coco_instances":
            instances = read_instances(path, keep_crowds=keep_crowds)
            outside = instances.boxes_outside
            scenes += [(s, outside.get(s.image_id, []), path) for s in instances.playable(path)]
        else:
            scenes += [(game.scene, [], path) for game in read_games(path)]

    unlisted = results.keys() - {scene.image_id for scene, _, _ in scenes}
    others = [ImageName(image_id) for image_id in results if image_id in unlisted]
    paths = photograph_files(folder, [scene.image for scene, _, _ in scenes] + others)
    by_path: dict[Path, Photograph] = {}
    by_id = {name.id: {paths[name]} for name in others}
    for scene, skipped, origin in scenes:
        path = paths[scene.image]
        photograph = by_path.setdefault(path, Photograph(scene.image, path))
        if photograph.name.size != scene.image.size:
            raise InputError(origin, f"{scene.image} is given two sizes")
        photograph.candidates += [
            c.box for c in scene.objects if c.box not in photograph.candidates
        ]
        photograph.skipped += skipped
        by_id.setdefault(scene.image_id, set()).add(path)
    for image_id, (scored, origin) in results.items():
        path, *namesakes = sorted(by_id[image_id])
        if namesakes:
            cause = f"image {image_id} could be {path} or {namesakes[0]}"
            raise InputError(origin, f"{cause}: extract each export apart")
        scored.sort(key=lambda detection: -detection[0])
        photograph = by_path.setdefault(path, Photograph(ImageName(image_id), path))
        photograph.detections = [box for _, box in scored[:MAX_REGIONS]]
    return list(by_path.values())


def read_detection_results(path: Path) -> list[tuple[str, float, Box]]:
    """Reads the image id, score and box of each detection in a COCO results file."""

    def parse(record: Any) -> tuple[str, float, Box]:
        return (
            fields.identifier(record, "image_id"),
            fields.number(record, "score"),
            fields.box(record),
        )

    return parse_each(path, {"results": files.read_json(path)}, "results", parse)
