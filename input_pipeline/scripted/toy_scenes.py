"""Built-in scenes of coloured things, and a pretend detector that sees their colours."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from input_pipeline.features.formats.source import FeatureSource, ImageRegions
from input_pipeline.records import Scene

_CATEGORIES = {"dog": "animal", "cat": "animal", "bird": "animal", "car": "vehicle",
               "bus": "vehicle", "boat": "vehicle", "chair": "furniture", "couch": "furniture",
               "cup": "kitchen", "bottle": "kitchen"}  # fmt: skip
_COLOURS = ("white", "black", "red", "blue", "green", "brown")
_WIDTH, _HEIGHT = 640, 480
_FEATURE_SIZE = 32


def toy_instances(image_ids: range, seed: int) -> dict[str, Any]:
    """Returns a COCO instances document of random scenes.

    Colours are in each annotation's `attributes`.
    """
    annotations = []
    for image_id in image_ids:
        rng = np.random.default_rng([seed, image_id])
        kinds = rng.choice(len(_CATEGORIES), size=3, replace=False)
        cells = rng.permutation(12)[: rng.integers(3, 8)]  # Of a 4 x 3 grid, to limit overlap.
        for number, cell in enumerate(cells):
            size = rng.uniform(50, 150, 2)
            corner = np.array([cell % 4, cell // 4]) * 160 + rng.random(2) * (160 - size)
            annotations.append({
                "id": image_id * 10 + number,
                "image_id": image_id,
                "category_id": int(rng.choice(kinds)) + 1,
                "bbox": np.concatenate([corner, size]).round(1).tolist(),
                "attributes": {"color": _COLOURS[rng.integers(len(_COLOURS))]},
            })  # fmt: skip
    return {
        "images": [{"id": image_id, "width": _WIDTH, "height": _HEIGHT} for image_id in image_ids],
        "annotations": annotations,
        "categories": [
            {"id": index + 1, "name": name, "supercategory": parent}
            for index, (name, parent) in enumerate(_CATEGORIES.items())
        ],
    }


def toy_detector(scenes: Sequence[Scene]) -> FeatureSource:
    """Returns a pretend detector for built-in scenes, whose features encode each object's colour.

    It finds every object a little off, adds false alarms, and lists them in its own order.
    """
    looks = np.random.default_rng(0).normal(size=(len(_COLOURS) + 1, _FEATURE_SIZE))

    def detect(scene: Scene) -> ImageRegions:
        rng = np.random.default_rng([1, int(scene.image_id)])
        alarms = rng.integers(1, 3)
        found = np.array([candidate.box for candidate in scene.objects])
        found += rng.normal(0, 0.05, found.shape) * np.tile(found[:, 2:], 2)
        boxes = np.concatenate([found, rng.uniform(20, [400, 300, 200, 150], (alarms, 4))])
        boxes[:, 2:] += boxes[:, :2]
        colours = [_COLOURS.index(c.colour) for c in scene.objects] + [len(_COLOURS)] * alarms
        classes = [c.category_id - 1 for c in scene.objects] + [len(_CATEGORIES)] * alarms
        order = rng.permutation(len(boxes))
        return ImageRegions(
            origin="built-in scenes",
            name=scene.image._replace(collection="built-in"),
            boxes=np.clip(boxes / ((_WIDTH, _HEIGHT) * 2), 0, 1)[order],
            features=(looks[colours] + rng.normal(0, 0.3, (len(boxes), _FEATURE_SIZE)))[order],
            class_ids=np.array(classes)[order, None],
            class_scores=rng.uniform(0.7, 1, (len(boxes), 1)),
        )

    def read() -> Iterator[ImageRegions]:
        return map(detect, scenes)

    return FeatureSource("the built-in detector", len(_CATEGORIES) + 1, read)
