"""Matches photographs with the boxes that games, instances or detection results give them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipeline import fields, files
from input_pipeline.coco import parse_each, read_instances
from input_pipeline.errors import InputError, some_of
from input_pipeline.feature_files.checks import MAX_REGIONS
from input_pipeline.feature_files.source import image_key, scene_keys
from input_pipeline.file_kinds import file_kind
from input_pipeline.games import read_games
from input_pipeline.records import Box, Scene

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


@dataclasses.dataclass
class Photograph:
    key: str
    path: Path
    annotated_size: tuple[float, float] | None = None  # Detection results do not give one.
    candidates: list[Box] = dataclasses.field(default_factory=list)
    detections: list[Box] = dataclasses.field(default_factory=list)  # The most confident first.


def find_photographs(box_files: Sequence[Path], folder: Path) -> list[Photograph]:
    scenes: list[tuple[Scene, Path]] = []
    detections: dict[str, list[tuple[float, Box]]] = {}
    for path in box_files:
        if (kind := file_kind(path)) == "detection_results":
            for image_id, score, box in read_detection_results(path):
                detections.setdefault(image_id, []).append((score, box))
        elif kind == "coco_instances":
            scenes += [(scene, path) for scene in read_instances(path).scenes]
        else:
            scenes += [(game.scene, path) for game in read_games(path)]

    finder, by_image = PhotographFinder(folder), dict[str, Photograph]()
    for scene, path in scenes:
        keys, size = scene_keys(scene), (scene.width, scene.height)
        new = Photograph(keys[0], finder.find(scene.file_name, keys), size)
        photograph = by_image.setdefault(scene.identity, new)
        if (photograph.path, photograph.annotated_size) != (new.path, size):
            raise InputError(path, f"image {scene.image_id} is given two files or sizes")
        photograph.candidates += [
            c.box for c in scene.objects if c.box not in photograph.candidates
        ]
    for image_id, scored in detections.items():
        if image_id not in by_image:
            by_image[image_id] = Photograph(
                image_key(image_id), finder.find("", [image_key(image_id)])
            )
        scored.sort(key=lambda detection: -detection[0])
        by_image[image_id].detections = [box for _, box in scored[:MAX_REGIONS]]
    if finder.missing:
        raise InputError(
            folder, f"{len(finder.missing)} photographs are missing: {some_of(finder.missing)}"
        )
    keys_seen: dict[str, Path] = {}
    for photograph in by_image.values():
        if keys_seen.setdefault(photograph.key, photograph.path) != photograph.path:
            raise InputError(photograph.path, f"its name is too like {keys_seen[photograph.key]}")
    return list(by_image.values())


def read_detection_results(path: Path) -> list[tuple[str, float, Box]]:
    def parse(record: Any) -> tuple[str, float, Box]:
        return (
            fields.identifier(record, "image_id"),
            fields.number(record, "score"),
            fields.box(record),
        )

    return parse_each(path, {"results": files.read_json(path)}, "results", parse)


class PhotographFinder:
    """Looks only among the files under its folder, whatever path an annotation names."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(folder, "not a folder of photographs")
        inner = [path for path in folder.iterdir() if path.is_symlink() and path.is_dir()]
        found = {
            p for top in (folder, *inner) for p in top.rglob("*") if p.suffix.lower() in _SUFFIXES
        }
        self._folder, self.paths = folder, found
        self._by_key: dict[str, list[Path]] = {}
        for path in sorted(found):
            self._by_key.setdefault(image_key(path.stem), []).append(path)
        self.missing: dict[str, None] = {}

    def find(self, file_name: str, keys: list[str]) -> Path:
        if (named := self._folder / file_name) in self.paths:
            return named
        # Where a file is named, another file that merely has the image's number will not do.
        key = image_key(Path(file_name).stem) if file_name else keys[0]
        matches = self._by_key.get(key, [])
        if len(matches) > 1:
            raise InputError(self._folder, f"{file_name or key} could be any of {some_of(matches)}")
        if not matches:
            self.missing[file_name or key] = None
        return matches[0] if matches else named
