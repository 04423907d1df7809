"""A prepared dataset: a manifest, the games in TFDS form, and the feature stores."""

import functools
from pathlib import Path
from typing import Any

from input_pipeline import files
from input_pipeline.errors import InputError
from input_pipeline.feature_store import FeatureStore
from input_pipeline.records import Game
from input_pipeline.regions import RegionSource

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class Dataset:
    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).is_file():
            raise InputError(folder, "not a prepared dataset: make one with `guesswhat prepare`")
        self.folder = folder
        self.manifest: dict[str, Any] = files.read_json(folder / MANIFEST)
        if (version := self.manifest.get("format_version")) != FORMAT_VERSION:
            raise InputError(folder, f"format version {version} needs a newer guesswhat-jax")
        self.fingerprint: str = self.manifest["fingerprint"]

    @functools.cached_property
    def regions(self) -> RegionSource:
        stores = {
            role: FeatureStore(self.folder / "features" / role, entry)
            for role, entry in self.manifest["features"].items()
        }
        return RegionSource(self.manifest["labels"], stores)

    def games(self, split: str) -> list[Game]:
        return _read_split(self.folder.resolve(), split, self.manifest["splits"][split]["checksum"])


def games_checksum(games: list[Game]) -> str:
    """Of the content, so that it is the same for every layout and encoding of a file."""
    return files.digest([files.digest(_content(game)) for game in games])


def _content(game: Game) -> list[object]:
    scene = game.scene
    objects = [candidate[:4] for candidate in scene.objects]
    size = scene.width, scene.height
    return [game.id, game.status, game.target, game.turns, scene.identity, size, objects]


@functools.lru_cache(maxsize=3)  # The stages of an experiment read the same splits.
def _read_split(folder: Path, split: str, checksum: str) -> list[Game]:
    from input_pipeline import tfds_games  # Importing TensorFlow takes seconds.

    games = tfds_games.read_split(folder, split)
    if games_checksum(games) != checksum:
        raise InputError(folder, f"the {split} games differ from the manifest: prepare them again")
    return games
