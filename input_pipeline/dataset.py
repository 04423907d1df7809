"""A prepared dataset: a manifest, the games in TFDS form, and the feature stores."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import InputError
from input_pipeline.features.regions import RegionSource
from input_pipeline.features.store import FeatureStore
from input_pipeline.locations import is_remote
from input_pipeline.records import SPLITS, Game, Scene
from input_pipeline.storage import files, tfds_games
from input_pipeline.storage.staging import staged

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


class Dataset:
    """A prepared dataset on a disk or in a bucket.

    A remote one is copied to this host, and checked, when its games or features are first used.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).exists():
            raise InputError(folder, "not a prepared dataset: make one with `guesswhat prepare`")
        self.folder = folder
        self.manifest: dict[str, Any] = files.read_json(folder / MANIFEST)
        if not isinstance(self.manifest, dict) or "format_version" not in self.manifest:
            raise InputError(folder, f"its {MANIFEST} is not one that `guesswhat prepare` wrote")
        if (version := self.manifest["format_version"]) not in (1, FORMAT_VERSION):
            raise InputError(folder, f"format version {version} needs a newer guesswhat-jax")
        self.fingerprint: str = self.manifest["fingerprint"]

    @functools.cached_property
    def regions(self) -> RegionSource:
        """The dataset's category labels and feature stores."""
        return RegionSource(self.manifest["labels"], self._stores(self._local))

    def games(self, split: str) -> list[Game]:
        """Returns the games of a split, and refuses them if they differ from the manifest.

        The list is cached and shared between callers, so it must not be changed.
        """
        return self._games(self._local, split)

    def questions(self, split: str) -> Iterator[str]:
        """Yields the text of every question in a split."""
        return (turn.question for game in self.games(split) for turn in game.turns)

    def _games(self, folder: Path, split: str) -> list[Game]:
        checksum = self.manifest["splits"][split]["checksum"]
        return _read_split(folder, split, checksum, self.manifest["format_version"])

    @functools.cached_property
    def _local(self) -> Path:
        if is_remote(self.folder):
            return staged(self.folder, files.digest(self.manifest)[:16], self._verify)
        return self.folder.resolve()

    def _stores(self, folder: Path) -> dict[str, FeatureStore]:
        def scenes() -> Iterator[Scene]:
            return (game.scene for split in SPLITS for game in self._games(folder, split))

        return {
            role: FeatureStore(folder / "features" / role, entry, scenes)
            for role, entry in self.manifest["features"].items()
        }

    def _verify(self, copy: Path) -> None:
        try:
            for split in SPLITS:
                self._games(copy, split)
            for role, store in self._stores(copy).items():
                if store.checksum() != self.manifest["features"][role]["checksum"]:
                    raise InputError(copy, f"the {role} differ from the manifest")
        except InputError as error:
            raise InputError(self.folder, f"upload it again, as it is damaged: {error}") from None


def games_checksum(games: list[Game], version: int = FORMAT_VERSION) -> str:
    """Returns a checksum of the games' content, the same for every file layout and encoding."""
    return files.digest([files.digest(_content(game, version)) for game in games])


def _content(game: Game, version: int) -> list[object]:
    scene = game.scene
    objects = [candidate[:4] for candidate in scene.objects]
    size = scene.width, scene.height
    content = [game.id, game.status, game.target, game.turns, scene.listed_id, size, objects]
    is_its_id = not scene.image.path and scene.image.id == scene.image_id
    return content if version == 1 or is_its_id else [*content, str(scene.image)]


@functools.lru_cache(maxsize=3)  # The stages of an experiment read the same splits.
def _read_split(folder: Path, split: str, checksum: str, version: int) -> list[Game]:
    games = tfds_games.read_split(folder, split)
    if games_checksum(games, version) != checksum:
        raise InputError(folder, f"the {split} games differ from the manifest: prepare them again")
    return games
