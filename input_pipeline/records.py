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
    """An object in a scene, which may be a game's target."""

    id: str
    category: str
    category_id: int
    box: Box
    colour: str = ""


class Turn(NamedTuple):
    """One question and its answer."""

    question: str
    answer: int  # An index into ANSWERS.


@dataclasses.dataclass(frozen=True, slots=True)
class Scene:
    """An image's names and size, with the candidate objects in it.

    A size of 1 by 1 means that the true size is unknown and the boxes are fractions.
    """

    image_id: str
    width: float
    height: float
    objects: tuple[Candidate, ...]
    file_name: str = ""
    open_images_id: str = ""
    photograph: str = ""  # The path to make its features from. No file holds or may name one.

    @property
    def image(self) -> ImageName:
        """The name by which features and photographs are matched to this scene."""
        return _image(self.image_id, self.file_name, self.open_images_id, self.width, self.height)

    @property
    def listed_id(self) -> str:
        """The image's id as its file lists it, for seeds and checksums.

        It does not tell images of different files apart.
        """
        return f"open-images:{self.open_images_id}" if self.open_images_id else self.image_id

    @property
    def labels(self) -> list[str]:
        """The normalised category name of each object."""
        return [label(candidate.category) for candidate in self.objects]


@dataclasses.dataclass(frozen=True, slots=True)
class Game:
    """One game on a scene: its target, its dialogue and its outcome."""

    id: str
    scene: Scene
    target: int  # An index into the scene's objects.
    turns: tuple[Turn, ...] = ()
    status: str = "incomplete"
    guess: int | None = None

    def ended_by(self, guess: int) -> "Game":
        """Returns a copy that ends with a guess of this object index, as a success or a failure."""
        status = "success" if guess == self.target else "failure"
        return dataclasses.replace(self, guess=guess, status=status)


def written_id(identifier: str) -> int | str:
    """Returns an id as files hold it: a number wherever that loses nothing, or else text.

    Inside the project, ids are always text.
    """
    digits = identifier.isascii() and identifier.isdigit() and len(identifier) < 20
    return int(identifier) if digits and str(int(identifier)) == identifier else identifier


def label(category: str) -> str:
    """Returns a category's name in lower case, with single spaces between its words.

    Categories match by name: files number them differently, and novel ones all have id 0.
    """
    return " ".join(category.replace("_", " ").casefold().split())


@functools.lru_cache(maxsize=2**18)
def _image(image_id: str, file_name: str, open_images_id: str, *sides: float) -> ImageName:
    width, height = sides
    size = None if width == height == 1 else (width, height)  # Of scenes in fractions.
    if open_images_id:
        return ImageName(zero_shot_id(image_id), open_images_id, size)
    return by_path(file_name, image_id, size)
