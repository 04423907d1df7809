"""A detector's findings as the objects of a game or of a COCO instances file."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.vision.detector import Found
from input_pipeline.records import label
from input_pipeline.scripted.lexicon import coco_supercategories

Object = dict[str, Any]


def as_objects(found: Found, size: tuple[int, int], labels: Sequence[str]) -> list[Object]:
    """Returns the distinct objects, surest first, with their boxes in pixels of that size."""
    objects = []
    corners = (found.boxes[: found.distinct].astype(float) * (size * 2)).round(2)
    for box, probabilities in zip(corners, found.probabilities, strict=False):
        width, height = np.round(box[2:] - box[:2], 2).tolist()
        if width and height:
            objects.append({
                "category": labels[number := int(probabilities.argmax())],
                "category_id": number,
                "bbox": [*box[:2].tolist(), width, height],
                "area": round(width * height, 2),
                "score": round(float(probabilities[number]), 4),
            })  # fmt: skip
    return objects


def require_score(min_score: float) -> None:
    """Refuses a threshold that is no probability."""
    if not 0 <= min_score <= 1:
        raise UsageError("min_score must be from 0 to 1")


def sure_ones(objects: Sequence[Object], min_score: float) -> list[Object]:
    """Returns the objects whose score is at least `min_score`."""
    return [each for each in objects if each["score"] >= min_score]


def categories(labels: Sequence[str], used: Collection[int]) -> list[dict[str, Any]]:
    """Returns the labels that are COCO's or are used. DETR has some that it never predicts."""
    coco = coco_supercategories()
    return [
        {"id": number, "name": name, "supercategory": coco.get(label(name), "")}
        for number, name in enumerate(labels)
        if number in used or label(name) in coco
    ]
