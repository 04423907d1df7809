"""Checked scenes and games, the same whichever file layout they came from."""

import dataclasses
from typing import NamedTuple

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
    def identity(self) -> str:
        """Tells images apart across files. Zero-shot games reuse small numbers as image ids."""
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
