"""Scores `guesswhat detect` against annotations, and times it beside transformers' DETR.

python -m benchmarks.detection IMAGES INSTANCES OUT

It writes OUT/instances.json, of only the photographs that INSTANCES has.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from guesswhat_jax.api.detection import detect
from guesswhat_jax.commands.allocator import allocate_in_the_calling_thread, reuse_freed_memory
from guesswhat_jax.settings.photographs import DETECTOR, DETECTOR_SIZE
from guesswhat_jax.vision.detector import open_detector
from input_pipeline.features.store import intersection_over_union
from input_pipeline.photographs.folder import photograph_files
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.readers.coco import read_instances
from input_pipeline.records import Scene

_SAME_OBJECT, _TIMED = 0.5, 24


def matches(found: Scene, annotated: Scene) -> int:
    """In the order found, each takes the free object of its label that overlaps it most."""
    if not found.objects:
        return 0
    overlaps = intersection_over_union(_corners(found)[:, None], _corners(annotated))
    overlaps *= np.array(found.labels)[:, None] == np.array(annotated.labels)
    count = 0
    for row in overlaps:
        if row.max() >= _SAME_OBJECT:
            overlaps[:, row.argmax()], count = 0, count + 1
    return count


def _corners(scene: Scene) -> np.ndarray:
    boxes = np.array([each.box for each in scene.objects]) / ((scene.width, scene.height) * 2)
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)


def print_scores(annotated: Sequence[Scene], images: Path, out: Path, size: int) -> None:
    """The default threshold comes last, and so is that of the file which is left."""
    print("| Least score | Precision | Recall | Under 2 objects |\n|---|---|---|---|")
    for options in (*({"min_score": s} for s in (0.5, 0.7, 0.8, 0.9, 0.95)), {}):
        counts = detect(images, out, DETECTOR, size, **options)
        found = {s.image.unsized: s for s in read_instances(out, fewest_objects=0).scenes}
        hits = sum(matches(found[scene.image.unsized], scene) for scene in annotated)
        precision, recall = hits / counts["objects"], hits / sum(len(s.objects) for s in annotated)
        few = counts["photographs_with_under_2_objects"]
        print(f"| {options.get('min_score', 'default')} | {precision:.1%} | {recall:.1%} | {few} |")


def print_rates(paths: Sequence[Path], scratch: Path, size: int) -> None:
    """Both sides open and scale the photographs, and are timed on their second pass."""
    detector = open_detector(DETECTOR, size)
    for _ in range(2):
        start = time.perf_counter()
        list(
            detector.detect((path, detector.scaled(open_photograph(path, None))) for path in paths)
        )
    ours = len(paths) / (time.perf_counter() - start)
    arguments = DETECTOR, size, scratch / "peer.npz", *paths, *paths
    subprocess.run([sys.executable, "-m", "benchmarks.peer.detr", *map(str, arguments)], check=True)
    theirs = len(paths) / np.load(scratch / "peer.npz")["seconds"][len(paths) :].sum()
    print(f"Photographs a second: {ours:.2f}, and PyTorch's {theirs:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("images", "instances", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--size", type=int, default=DETECTOR_SIZE)
    parser.add_argument("--timed", type=int, default=_TIMED, help="how many photographs to time")
    flags = parser.parse_args()
    reuse_freed_memory()
    allocate_in_the_calling_thread()
    scenes = read_instances(flags.instances).scenes
    paths = list(photograph_files(flags.images, [scene.image for scene in scenes]).values())
    (links := flags.out / "photographs").mkdir(parents=True, exist_ok=True)
    for path in paths:
        (links / path.name).unlink(missing_ok=True)
        (links / path.name).symlink_to(path.resolve())
    print_scores(scenes, links, flags.out / "instances.json", flags.size)
    if flags.timed:
        print_rates(paths[: flags.timed], flags.out, flags.size)
