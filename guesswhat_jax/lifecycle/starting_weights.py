"""The parameters that a run does not start at random."""

import logging

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.pretrained.hub import Loaded
from guesswhat_jax.settings.config import flatten
from guesswhat_jax.stages.stage import Stage, open_stage
from guesswhat_jax.tasks.task import parameter_shapes, require_shapes
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.locations import location
from input_pipeline.storage import files

logger = logging.getLogger(__name__)


def check_starting_weights(stage: Stage) -> None:
    """Refuses a checkpoint or an `init.run` of another model, naming all that differs."""
    stage.pretrained()
    if stage.config.init.run:
        origin = open_stage(location(stage.config.init.run))
        theirs = flatten(origin.config.model)
        if faults := [
            f"model.{key} is {ours}, but {theirs[key]}"
            for key, ours in flatten(stage.config.model).items()
            if ours != theirs.get(key, ours)
            and not (key in stage.free_to_differ or key.endswith("dropout"))
        ]:
            raise UsageError(f"{'; '.join(faults)} in {origin.folder}")


def starting_params(stage: Stage) -> dict[str, np.ndarray]:
    """Returns what every member starts from, and writes down what is unused and what is fresh."""
    origin = stage.config.init.run and open_stage(location(stage.config.init.run))
    given, unused = Loaded(stage.inherited(origin)) if origin else stage.pretrained()
    if not given:
        return {}
    shapes = parameter_shapes(stage.task)
    unused, fresh = [*unused, *sorted(given.keys() - shapes)], sorted(shapes.keys() - given)
    given = {name: values for name, values in given.items() if name in shapes}
    require_shapes(stage.task, given, "the starting point")
    report = {"unused": unused, "fresh": fresh}
    on_first_host(files.write_json)(stage.folder / "starting_point.json", report)
    counts = f"{len(given)} tensors loaded, {len(fresh)} fresh, {len(unused)} unused"
    logger.info("%s: %s: see starting_point.json", stage.folder.name, counts)
    return given
