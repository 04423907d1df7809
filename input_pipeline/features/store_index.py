"""Names the image that each row of a feature store belongs to."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Any

from input_pipeline.errors import InputError
from input_pipeline.image_names import ImageIndex, ImageName, by_label
from input_pipeline.records import Scene


def claimed(rows: Sequence[ImageName], scenes: Iterable[Scene], origin: str) -> list[ImageName]:
    """Returns the rows' names, with the full names of the dataset's own images filled in.

    Then an image of another export that has the same id cannot find them. Refuses an ambiguous
    match.
    """
    places, doubts = ImageIndex(rows).match([scene.image for scene in scenes])
    if doubt := next(iter(doubts.values()), None):
        raise InputError(origin, f"{doubt}. File features under the file_name of their image")
    names = list(rows)
    for name, place in reversed(places.items()):  # The first name of an image is kept.
        row = rows[place]
        fuller = row if row.collection or (row.path and row.id and not name.path) else name
        names[place] = fuller._replace(size=name.size or row.size)
    return names


def searchable(names: Sequence[ImageName]) -> ImageIndex:
    """Returns an index of a store's image names.

    A spare row's number can stand for a file only where the dataset's own images have files.
    """
    return ImageIndex(names, trust_numbers=any(n.path and n.id.isdecimal() for n in names))


def key(name: ImageName) -> str:
    """Returns the text that stands for an image in the store's checksum."""
    return f"file:{name.path}" if name.path else f"id:{name.id}"


def stored_name(fields: Sequence[Any]) -> ImageName:
    """Rebuilds an image name from the list that JSON holds it as."""
    name = ImageName(*fields)
    return name._replace(size=name.size and (name.size[0], name.size[1]))


def names_of_format_1(keys: Sequence[str], scenes: Iterable[Scene]) -> list[tuple[ImageName, int]]:
    """Returns each image name with its row, for a store of format 1.

    Its rows were filed by bare id or stem, and keep the scenes that they had.
    """
    rows = {each: row for row, each in enumerate(keys)}
    found = {}
    for scene in scenes:
        options = [_old_key(name) for name in (scene.file_name, scene.image_id) if name]
        if scene.open_images_id:
            options = [f"file:{scene.open_images_id}", scene.image.id]
        if (row := next((rows[each] for each in options if each in rows), None)) is not None:
            found[scene.image] = row
    taken = set(found.values())
    spare = (
        (by_label(re.sub("^(id|file):", "", each)), row)
        for each, row in rows.items()
        if row not in taken
    )
    return [*found.items(), *spare]


def _old_key(name: str) -> str:
    stem = re.sub(r"(?i)\.(jpe?g|png)$", "", PurePosixPath(name).name)
    numbered = re.fullmatch(r"(?:COCO_[a-z]+\d{4}_)?(\d{1,12})", stem)
    return f"id:{int(numbered[1])}" if numbered else f"file:{stem}"
