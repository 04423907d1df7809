"""What an experiment makes of a folder of photographs: their objects, three splits and features."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.api.detection import detect
from guesswhat_jax.api.extraction import extract
from guesswhat_jax.errors import UsageError
from input_pipeline.features.formats.opening import open_features
from input_pipeline.features.formats.source import FeatureSource
from input_pipeline.image_names import SUFFIXES
from input_pipeline.locations import is_remote, local
from input_pipeline.photographs.folder import files_under, photograph_files
from input_pipeline.readers import fields
from input_pipeline.readers.coco import read_instances
from input_pipeline.storage import files

logger = logging.getLogger(__name__)

FEATURES = "features"
_HELD_OUT = 0.15  # The share of the photographs for validation, and again for testing.


def photographs_of(config: ConfigDict) -> Path | None:
    """Returns the folder of an experiment's photographs, if it starts from one."""
    if config.source == "photos" and not config.images:
        raise UsageError("give a folder of photographs: --config.images=DIR")
    return local(config.images) if config.source == "photos" else None


def described(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """Returns all that the scenes and their features depend on."""
    folder = local(config.images)
    if is_remote(workdir) or workdir.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"the workdir must be on this machine, and outside {folder}")
    paths = (path for path in files_under(folder) if path.suffix.lower() in SUFFIXES)
    content = [(p.relative_to(folder).as_posix(), p.is_file() and files.checksum(p)) for p in paths]
    objects = files.checksum(local(config.scenes)) if config.scenes else config.detector.to_dict()
    return {
        "scenes": objects,
        "images": files.digest(content),
        "features": config.features.to_dict(),
    }


def write_splits(config: ConfigDict, splits: Mapping[str, Path]) -> None:
    """Writes an instances file for each split. Copies of one photograph stay together."""
    folder, whole = local(config.images), local(config.scenes)
    if not config.scenes:
        logger.info("finding the objects in %s", folder)
        whole, given = splits["train"].with_name("instances.json"), config.detector
        counts = detect(folder, whole, str(local(given.model)), given.size, given.min_score)
        few, left_out = counts["photographs_with_under_2_objects"], len(counts["left_out"])
        logger.info("%d have under 2 objects, and %s names %d files left out", few, whole, left_out)
    scenes = read_instances(whole, keep_crowds=config.keep_crowds).playable(whole)
    paths = photograph_files(folder, [scene.image for scene in scenes])
    places = {
        s.image_id: files.digest([config.seed, files.checksum(paths[s.image])]) for s in scenes
    }
    order = sorted(set(places.values()))
    if len(order) < len(splits):
        raise UsageError(
            f"three splits need 3 photographs with 2 objects, and there are {len(order)}"
        )
    held = max(round(_HELD_OUT * len(order)), 1)
    parts = {"valid": order[:held], "test": order[held : 2 * held], "train": order[2 * held :]}
    document = files.read_json(whole)
    for split, part in parts.items():
        chosen = set(part)
        ids = {image_id for image_id, place in places.items() if place in chosen}
        kept = {
            section: [each for each in document[section] if fields.identifier(each, key) in ids]
            for section, key in (("images", "id"), ("annotations", "image_id"))
        }
        files.write_json_lines(splits[split], [kept | {"categories": document["categories"]}])


def extracted_features(config: ConfigDict, splits: Mapping[str, Path]) -> dict[str, FeatureSource]:
    """Extracts the features of all three splits beside their files, and opens them."""
    logger.info("extracting features")
    out, given = splits["train"].with_name(FEATURES), config.features
    network = str(local(given.model)), given.crop_size, config.detector.size
    extract([*splits.values()], local(config.images), out, *network, config.keep_crowds)
    return open_features([out])
