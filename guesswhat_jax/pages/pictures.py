"""A game as a page draws it, and its photograph if there is one."""

import io
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from input_pipeline.errors import some_of
from input_pipeline.photographs.folder import photograph_files
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.records import ANSWERS, Game, Scene

logger = logging.getLogger(__name__)


class Album:
    """The photographs that a folder holds of some scenes. Without a folder, it is empty."""

    def __init__(self, folder: Path | None, scenes: Iterable[Scene]) -> None:
        """Matches all the scenes at once, so that a file which two could mean goes to neither."""
        names = [scene.image for scene in scenes]
        self._paths = photograph_files(folder, names, all_needed=False) if folder else {}
        if folder and (missing := dict.fromkeys(n for n in names if n not in self._paths)):
            logger.warning("%s has no photograph that is surely of %s", folder, some_of(missing))

    def path(self, scene: Scene) -> Path | None:
        """Returns the file of a scene's photograph, or None if there is none."""
        return self._paths.get(scene.image)

    def jpeg(self, scene: Scene, longest_side: int) -> bytes | None:
        """Returns a scene's photograph as a JPEG within `longest_side` pixels, or None without one.

        It is always encoded anew, so that nothing but pixels leaves the folder.
        """
        if not (path := self.path(scene)):
            return None
        boxes, encoded = [candidate.box for candidate in scene.objects], io.BytesIO()
        photograph = open_photograph(path, scene.image.size, boxes)
        photograph.thumbnail((longest_side, longest_side))
        photograph.save(encoded, "JPEG", quality=75)
        return encoded.getvalue()


def picture_key(scene: Scene) -> str:
    """Returns the key that a page finds a scene's picture by: its image's name and its size."""
    return f"{scene.image}, {scene.width:g} x {scene.height:g}"


def drawable(game: Game) -> dict[str, Any]:
    """Returns a game as the JSON-ready values that a page's script draws."""
    scene = game.scene
    return {
        "id": game.id,
        "image": picture_key(scene),
        "width": scene.width,
        "height": scene.height,
        "objects": [
            {"id": c.id, "label": c.category, "box": [round(x, 3) for x in c.box]}
            | ({"colour": c.colour} if c.colour else {})
            for c in scene.objects
        ],
        "turns": [(turn.question, ANSWERS[turn.answer]) for turn in game.turns],
        "target": game.target,
        "guess": game.guess,
    }
