"""Checked scenes and games, the same whichever file layout they came from."""

import dataclasses
import functools
from typing import NamedTuple

from input_pipeline.image_names import ImageName, by_path, zero_shot_id

ANSWERS = ("Yes", "No", "N/A")
STATUSES = ("success", "failure", "incomplete")
SPLITS = ("train", "valid", "test")
MAX_OBJECTS = 200

Box = tuple[float, float, float, float]  # x, y, width, height in pixels


class Candidate(NamedTuple):
    id: str
    category: str
    category_id: int
    box: Box
    colour: str = ""


class Turn(NamedTuple):
    question: str
    answer: int  # An index into ANSWERS.


@dataclasses.dataclass(frozen=True, slots=True)
class Scene:
    image_id: str
    width: float
    height: float
    objects: tuple[Candidate, ...]
    file_name: str = ""
    open_images_id: str = ""

    @property
    def image(self) -> ImageName:
        return _image(self.image_id, self.file_name, self.open_images_id, self.width, self.height)

    @property
    def listed_id(self) -> str:
        """For seeds and checksums. It does not tell images of different files apart."""
        return f"open-images:{self.open_images_id}" if self.open_images_id else self.image_id

    @property
    def labels(self) -> list[str]:
        return [label(candidate.category) for candidate in self.objects]


@dataclasses.dataclass(frozen=True, slots=True)
class Game:
    id: str
    scene: Scene
    target: int  # An index into the scene's objects.
    turns: tuple[Turn, ...] = ()
    status: str = "incomplete"
    guess: int | None = None

    def ended_by(self, guess: int) -> "Game":
        status = "success" if guess == self.target else "failure"
        return dataclasses.replace(self, guess=guess, status=status)


def written_id(identifier: str) -> int | str:
    """Ids are text inside the project, and numbers in files wherever that loses nothing."""
    digits = identifier.isascii() and identifier.isdigit() and len(identifier) < 20
    return int(identifier) if digits and str(int(identifier)) == identifier else identifier


def label(category: str) -> str:
    """Categories match by name: files number them differently, and novel ones all have id 0."""
    return " ".join(category.replace("_", " ").casefold().split())


@functools.lru_cache(maxsize=2**18)
def _image(image_id: str, file_name: str, open_images_id: str, *sides: float) -> ImageName:
    width, height = sides
    size = None if width == height == 1 else (width, height)  # Of scenes in fractions.
    if open_images_id:
        return ImageName(zero_shot_id(image_id), open_images_id, size)
    return by_path(file_name, image_id, size)
