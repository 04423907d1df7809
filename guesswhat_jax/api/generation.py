"""Writes scripted games for a COCO instances file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from guesswhat_jax.errors import UsageError
from input_pipeline.errors import InputError, some_of
from input_pipeline.photographs.colours import with_colours
from input_pipeline.photographs.folder import photograph_files
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.readers.coco import Instances, read_instances
from input_pipeline.readers.games import write_games
from input_pipeline.records import Game, Scene, label
from input_pipeline.scripted.games import scripted_games


def generate(
    scenes: Path,
    out: Path,
    games_per_image: int = 2,
    seed: int = 0,
    phrasings: str = "all",
    images: Path | None = None,
    unseen: Sequence[str] = (),
    images_with: str | None = None,
    keep_crowds: bool = False,
) -> dict[str, Any]:
    """Writes scripted games for a COCO instances file, and returns their counts.

    With a folder of `images`, colours are read from their pixels. `images_with` keeps the images in
    which "none", "some" or "only" `unseen` categories occur.
    """
    if games_per_image < 1:
        raise UsageError("--games_per_image must be at least 1")
    if out.exists() and (out.is_dir() or out.stat().st_size):
        # It may hold the only copy of real games.
        raise InputError(out, "this already exists: remove it, or choose another name")
    instances = read_instances(scenes, keep_crowds=keep_crowds)
    if unseen or images_with:
        _keep_by_unseen(instances, scenes, unseen, images_with)
    instances.playable(scenes)
    if images:
        _add_colours(instances, images)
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


def _keep_by_unseen(
    instances: Instances, path: Path, unseen: Sequence[str], images_with: str | None
) -> None:
    if not (unseen and images_with):
        raise UsageError("--unseen and --images_with go together")
    novel = set(map(label, unseen))
    if unknown := sorted(novel - instances.supercategories.keys()):
        raise InputError(path, f"it has no category {some_of(unknown)}")

    def kind(scene: Scene) -> str:
        flags = [label(candidate.category) in novel for candidate in scene.objects]
        return "only" if all(flags) else "some" if any(flags) else "none"

    kept = [scene for scene in instances.scenes if kind(scene) == images_with]
    instances.skipped["images_of_the_other_kinds"] = len(instances.scenes) - len(kept)
    instances.scenes[:] = kept


def _add_colours(instances: Instances, images: Path) -> None:
    paths = photograph_files(images, [scene.image for scene in instances.scenes])
    for number, scene in enumerate(tqdm(instances.scenes, "colours", disable=None, leave=False)):
        boxes = [c.box for c in scene.objects] + instances.boxes_outside.get(scene.image_id, [])
        photograph = open_photograph(paths[scene.image], scene.image.size, boxes)
        instances.scenes[number] = with_colours(scene, photograph)
