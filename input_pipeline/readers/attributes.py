"""The attributes of games' targets: CompGuessWhat?!'s own, or those of their categories."""

import functools
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from input_pipeline.errors import InputError, some_of
from input_pipeline.records import Game, label
from input_pipeline.storage import files

_LOCATIONS = ("bottom_image", "right_image", "left_image", "top_image", "center")


class Attributes(Protocol):
    """A source of true-or-false attribute labels for the targets of games."""

    names: list[str]
    sets: dict[str, list[int]]  # The columns that are scored together. The first selects a probe.

    def of_target(self, game: Game, split: str) -> np.ndarray | None:
        """Returns a flag for each of `names`, or None if the game's target has no labels."""
        ...


def open_attributes(path: Path) -> Attributes:
    """Opens a folder as CompGuessWhat?!'s attributes, or a JSON file as those of categories."""
    return _CompGuessWhat(path) if path.is_dir() else _ByCategory(path)


def label_targets(
    attributes: Attributes, games: Sequence[Game], split: str
) -> tuple[list[Game], np.ndarray]:
    """Returns the games whose target has labels, and those labels [games, attributes]."""
    rows = [attributes.of_target(game, split) for game in games]
    kept = [game for game, row in zip(games, rows, strict=True) if row is not None]
    return kept, np.array([row for row in rows if row is not None], bool)


class _CompGuessWhat:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        abstract, situated = (
            _names(folder / f"{kind}_attribute_names.json") for kind in ("abstract", "situated")
        )
        if missing := [name for name in _LOCATIONS if name not in situated]:
            raise InputError(folder, f"the situated attributes lack {some_of(missing)}")
        self._widths, self.names = (len(abstract), len(situated)), abstract + situated
        columns = list(range(len(self.names)))
        self.sets = {
            "AS": columns,
            "A": columns[: len(abstract)],
            "SO": columns[len(abstract) :],
            "L": [
                column for column in columns[len(abstract) :] if self.names[column] in _LOCATIONS
            ],
        }
        self._image = functools.lru_cache(maxsize=64)(self._read_image)

    def of_target(self, game: Game, split: str) -> np.ndarray | None:
        path = self._folder / split / Path(f"{game.scene.image_id}.npz").name
        return self._image(path).get(game.scene.objects[game.target].id)

    def _read_image(self, path: Path) -> dict[str, np.ndarray]:
        if not path.exists():  # CompGuessWhat?! covers only the images that are in Visual Genome.
            return {}
        try:
            with np.load(path) as arrays:
                ids = arrays["object2id" if "object2id" in arrays else "objects2ids"]
                parts = [arrays[f"{kind}_attributes"] for kind in ("abstract", "situated")]
        except (KeyError, ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(path, f"not an attribute file: {error}") from None
        if [part.shape for part in parts] != [(len(ids), width) for width in self._widths]:
            raise InputError(path, f"expected {len(ids)} rows of {self._widths} attributes")
        keys = [key if isinstance(key, str) else str(int(key)) for key in ids.tolist()]
        return {key: row > 0 for key, row in zip(keys, np.hstack(parts), strict=True)}


class _ByCategory:
    """A JSON object of each category's attributes. Locations come from the target's box."""

    def __init__(self, path: Path) -> None:
        document = files.read_json(path)
        if not isinstance(document, dict) or not all(map(_is_list_of_text, document.values())):
            raise InputError(
                path, "expected an object that gives each category a list of attributes"
            )
        own = sorted({name for names in document.values() for name in names})
        if not own:
            raise InputError(path, "no category has any attribute")
        self._rows = {label(key): np.isin(own, names) for key, names in document.items() if names}
        self.names = [*own, *_LOCATIONS]
        columns = list(range(len(self.names)))
        self.sets = {
            "category_attributes": columns[: len(own)],
            "box_location": columns[len(own) :],
        }

    def of_target(self, game: Game, split: str) -> np.ndarray | None:
        target = game.scene.objects[game.target]
        if (row := self._rows.get(label(target.category))) is None:
            return None
        left, top, width, height = target.box
        x, y = 3 * (left + width / 2) / game.scene.width, 3 * (top + height / 2) / game.scene.height
        outer_thirds = [y > 2, x > 2, x < 1, y < 1]
        return np.append(row, [*outer_thirds, not any(outer_thirds)])


def _names(path: Path) -> list[str]:
    if not _is_list_of_text(names := files.read_json(path)):
        raise InputError(path, "expected a list of attribute names")
    return names


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
