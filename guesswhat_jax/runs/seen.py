"""Lists of the images that a run has learnt from, with the objects that were targets in them."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from input_pipeline.features.store_index import stored_name
from input_pipeline.image_names import ImageName
from input_pipeline.records import Scene
from input_pipeline.storage import files

Seen = dict[ImageName, set[str]]


def targets_of(games: Iterable[tuple[Scene, int]]) -> Seen:
    """Lists some games, each given as its scene and the place of its target."""
    return joined({scene.image: {scene.objects[target].id}} for scene, target in games)


def joined(parts: Iterable[Seen]) -> Seen:
    """Returns all that any of the lists holds."""
    seen: Seen = {}
    for name, ids in chain.from_iterable(part.items() for part in parts):
        seen.setdefault(name, set()).update(ids)
    return seen


def write_seen(path: Path, seen: Seen) -> None:
    """Stores a list in a run's folder."""
    files.write_json_lines(path, [[(name, sorted(ids)) for name, ids in seen.items()]])


def read_seen(path: Path) -> Seen:
    """Reads what `write_seen` stored."""
    return {stored_name(name): set(ids) for name, ids in files.read_json(path)}
