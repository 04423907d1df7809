"""COCO instances files, read as scenes that a game can be played on."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from input_pipeline import fields, files
from input_pipeline.box_convention import wrong_convention
from input_pipeline.errors import InputError, RecordError
from input_pipeline.records import MAX_OBJECTS, Candidate, Scene, label

_Parsed = TypeVar("_Parsed")


@dataclasses.dataclass(frozen=True)
class Instances:
    scenes: list[Scene]
    supercategories: dict[str, str]  # By label. Empty text where the file gives none.
    skipped: dict[str, int]  # What cannot be played on, counted by reason.


def read_instances(path: Path, fewest_objects: int = 2) -> Instances:
    document = files.read_json(path)
    categories = by_id(path, document, "categories", _category)
    images = by_id(path, document, "images", _empty_scene)
    objects: dict[str, list[Candidate]] = {image_id: [] for image_id in images}
    skipped = Counter[str]()

    def add_annotation(record: Any) -> None:
        image_id = fields.identifier(record, "image_id")
        category_id = fields.whole_number(record, "category_id")
        if image_id not in images:
            raise RecordError(f"image {image_id} is not in 'images'")
        if str(category_id) not in categories:
            raise RecordError(f"category {category_id} is not in 'categories'")
        box = fields.box(record)
        if record.get("iscrowd") in (1, "1"):
            skipped["crowd_boxes"] += 1
        elif min(box[2:]) == 0:
            skipped["empty_boxes"] += 1
        else:
            name, _ = categories[str(category_id)]
            colour = label(fields.optional_text(record.get("attributes"), "color"))
            candidate = Candidate(fields.identifier(record, "id"), name, category_id, box, colour)
            if any(other.id == candidate.id for other in objects[image_id][:MAX_OBJECTS]):
                raise RecordError(f"id {candidate.id} is used twice in image {image_id}")
            objects[image_id].append(candidate)

    parse_each(path, document, "annotations", add_annotation)
    scenes = []
    for image_id, found in objects.items():
        if len(found) < fewest_objects:
            skipped[f"images_with_under_{fewest_objects}_objects"] += 1
        elif len(found) > MAX_OBJECTS:
            skipped[f"images_with_over_{MAX_OBJECTS}_objects"] += 1
        else:
            scenes.append(dataclasses.replace(images[image_id], objects=tuple(found)))
    if fault := wrong_convention(scenes):
        raise InputError(path, f"image {scenes[fault[0]].image_id}: {fault[1]}")
    supercategories = {label(name): label(parent) for name, parent in categories.values()}
    return Instances(scenes, supercategories, dict(skipped))


def parse_each(
    path: Path, document: Any, section: str, parse: Callable[[Any], _Parsed]
) -> list[_Parsed]:
    try:
        records = fields.items(document, section)
    except RecordError as error:
        raise InputError(path, f"not the kind of file that was expected: {error}") from None
    parsed = []
    for index, record in enumerate(records):
        try:
            parsed.append(parse(record))
        except RecordError as error:
            # These files are usually one line, so the position in the list is what helps.
            raise InputError(path, f"{section}[{index}]: {error}") from None
    return parsed


def by_id(
    path: Path, document: Any, section: str, parse: Callable[[Any], _Parsed], name: str = "id"
) -> dict[str, _Parsed]:
    parsed: dict[str, _Parsed] = {}

    def add(record: Any) -> None:
        key = fields.identifier(record, name)
        if key in parsed:
            raise RecordError(f"{name} {key} is used twice")
        parsed[key] = parse(record)

    parse_each(path, document, section, add)
    return parsed


def _category(record: Any) -> tuple[str, str]:
    name = fields.text(record, "name")
    if not label(name):
        raise RecordError("'name' is empty")
    return name, fields.optional_text(record, "supercategory")


def _empty_scene(record: Any) -> Scene:
    return Scene(
        image_id=fields.identifier(record, "id"),
        width=fields.size(record, "width"),
        height=fields.size(record, "height"),
        objects=(),
        file_name=fields.optional_text(record, "file_name"),
    )
