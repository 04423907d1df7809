"""Writes scripted games for a COCO instances file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from guesswhat_jax.errors import UsageError
from input_pipeline.coco import read_instances
from input_pipeline.errors import InputError
from input_pipeline.games import write_games
from input_pipeline.photo_boxes import find_photographs
from input_pipeline.photographs import open_photograph
from input_pipeline.pixel_colours import with_colours
from input_pipeline.records import Game
from input_pipeline.scripted.games import scripted_games


def generate(
    scenes: Path,
    out: Path,
    games_per_image: int = 2,
    seed: int = 0,
    phrasings: str = "all",
    images: Path | None = None,
) -> dict[str, Any]:
    """With a folder of `images`, colours are read from their pixels."""
    if games_per_image < 1:
        raise UsageError("--games_per_image must be at least 1")
    if out.exists() and not (out.is_file() and out.stat().st_size == 0):
        # It may hold the only copy of real games.
        raise InputError(out, "this already exists: remove it, or choose another name")
    instances = read_instances(scenes)
    if not instances.scenes:
        raise InputError(scenes, "no image has the two or more boxes that a game needs")
    if images:
        photographs = tqdm(find_photographs([scenes], images), "colours", disable=None, leave=False)
        instances.scenes[:] = [
            with_colours(scene, open_photograph(photograph.path, photograph.annotated_size))
            for scene, photograph in zip(instances.scenes, photographs, strict=True)
        ]
    statuses = Counter[str]()

    def counted() -> Iterator[Game]:
        games = scripted_games(instances, games_per_image, seed, phrasings)
        total = len(instances.scenes) * games_per_image
        for game in tqdm(games, out.name, total, unit=" games", disable=None, leave=False):
            statuses[game.status] += 1
            yield game

    write_games(out, counted())
    return {
        "games": statuses.total(),
        "images": len(instances.scenes),
        "statuses": dict(statuses),
        "skipped": instances.skipped,
    }
