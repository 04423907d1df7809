"""Leaves out of a dataset the regions and images that nothing will use."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from input_pipeline.errors import InputError
from input_pipeline.features.formats.source import FeatureSource
from input_pipeline.image_names import ImageIndex
from input_pipeline.readers import tdiuc
from input_pipeline.readers.coco import read_instances
from input_pipeline.readers.file_kinds import file_kind
from input_pipeline.readers.games import read_games
from input_pipeline.records import Scene


@dataclasses.dataclass(frozen=True)
class Trimming:
    """Limits on the regions and images that a dataset stores. By default it keeps everything."""

    max_regions: int | None = None  # Of an image's detections. Gold boxes are never cut.
    only_images_of: Sequence[Path] | None = None  # Beside the games' own images.

    def other_scenes(self) -> list[Scene]:
        """Reads the scenes of `only_images_of`, whose images are kept as well as the games' own."""
        return [scene for path in self.only_images_of or () for scene in _scenes_of(path)]

    def applied(
        self, sources: Mapping[str, FeatureSource], scenes: Sequence[Scene]
    ) -> dict[str, FeatureSource]:
        """Returns the sources, keyed by role, with the limits applied.

        If `only_images_of` is set, only the images of `scenes` are kept.
        """
        trimmed = dict(sources)
        if self.max_regions and "detections" in trimmed:
            trimmed["detections"] = trimmed["detections"].capped(self.max_regions)
        if self.only_images_of is None:
            return trimmed
        wanted = ImageIndex(dict.fromkeys(scene.image for scene in scenes))
        return {role: source.of_images(wanted) for role, source in trimmed.items()}


def _scenes_of(path: Path) -> list[Scene]:
    if path.is_dir():
        return [scene for scenes in tdiuc.read_images(path).values() for scene in scenes]
    kind = file_kind(path)
    if kind == "games":
        return [game.scene for game in read_games(path)]
    if kind == "coco_instances":
        return read_instances(path, 0).scenes
    raise InputError(path, "not a games file, a COCO instances file or a TDIUC folder")
