"""Makes a game of one photograph."""

from collections.abc import Mapping, Sequence
from typing import Any

from guesswhat_jax.errors import UsageError, callers_mistakes
from guesswhat_jax.settings.photographs import DETECTOR, DETECTOR_SIZE, MIN_SCORE
from guesswhat_jax.vision.detector import open_detector
from guesswhat_jax.vision.objects import as_objects, require_score, sure_ones
from input_pipeline.errors import RecordError
from input_pipeline.locations import AnyPath, local
from input_pipeline.photographs.pixels import open_photograph
from input_pipeline.readers.box_convention import wrong_convention
from input_pipeline.readers.games import parse_scene
from input_pipeline.storage import files


@callers_mistakes()
def scene(
    photograph: AnyPath,
    objects: Sequence[Mapping[str, Any]] | None = None,
    *,
    model: AnyPath = DETECTOR,
    size: int = DETECTOR_SIZE,
    min_score: float = MIN_SCORE,
) -> dict[str, Any]:
    """Returns a game without questions, whose target is its first object.

    `objects` are dicts of a `category` and a `bbox`: left, top, width and height, in pixels of the
    upright photograph. Without them a detector finds the objects, and lists the surest first.
    """
    path = local(photograph).absolute()
    image = open_photograph(path, None)
    if objects is None:
        require_score(min_score)
        detector = open_detector(str(local(model)), size)
        ((_, found),) = detector.detect([(path, detector.scaled(image))])
        objects = sure_ones(as_objects(found, image.size, detector.labels), min_score)
    if not isinstance(objects, list | tuple) or not all(isinstance(o, Mapping) for o in objects):
        raise UsageError("objects must be a list of dicts, each with a category and a bbox")
    if len(objects) < 2:
        raise UsageError(
            f"a game needs 2 objects, and {path} has {len(objects)}: list them, or lower min_score"
        )
    numbered = [{"id": n, "category_id": 0, **each} for n, each in enumerate(objects, start=1)]
    name = files.checksum(path)[:16]  # So that it cannot be taken for a namesake in a dataset.
    sides = {"width": image.width, "height": image.height}
    game = {
        "image": {"id": name, "file_name": path.name, **sides, "photograph": str(path)},
        "objects": numbered,
        "object_id": numbered[0]["id"],
        "qas": [],
    }
    try:
        if fault := wrong_convention([parse_scene(game)]):
            raise RecordError(fault[1])
    except RecordError as error:
        raise UsageError(f"the objects of {path}: {error}") from None
    return game
