"""A game as a page draws it, and its photograph if there is one."""

import io
from pathlib import Path
from typing import Any

from input_pipeline.feature_files.source import scene_keys
from input_pipeline.photo_boxes import PhotographFinder
from input_pipeline.photographs import open_photograph
from input_pipeline.records import ANSWERS, Game, Scene


class Album:
    def __init__(self, folder: Path | None) -> None:
        self._finder = PhotographFinder(folder) if folder else None

    def path(self, scene: Scene) -> Path | None:
        if not self._finder:
            return None
        found = self._finder.find(scene.file_name, scene_keys(scene))
        return found if found in self._finder.paths else None

    def jpeg(self, scene: Scene, longest_side: int) -> bytes | None:
        """Always encoded anew, so that nothing but pixels leaves the folder."""
        if not (path := self.path(scene)):
            return None
        photograph, encoded = open_photograph(path, (scene.width, scene.height)), io.BytesIO()
        photograph.thumbnail((longest_side, longest_side))
        photograph.save(encoded, "JPEG", quality=75)
        return encoded.getvalue()


def drawable(game: Game) -> dict[str, Any]:
    scene = game.scene
    return {
        "id": game.id,
        "image": scene.identity,
        "width": scene.width,
        "height": scene.height,
        "objects": [
            {"label": c.category, "box": [round(x, 3) for x in c.box]} for c in scene.objects
        ],
        "turns": [(turn.question, ANSWERS[turn.answer]) for turn in game.turns],
        "target": game.target,
        "guess": game.guess,
    }
