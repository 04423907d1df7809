"""The parameters that a run does not start at random."""

from pathlib import Path

import numpy as np

from guesswhat_jax.api.building import recipe_of
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import flatten
from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.task import parameter_shapes, require_shapes

_FREE_TO_DIFFER = ("size", "max_regions", "max_tokens", "part_width", "glove_size")


def check_starting_point(run: Run) -> None:
    recipe_of(run.config).check_pretrained(run.config, run.task)
    if run.config.init.run:
        origin = Run.open(Path(run.config.init.run))
        theirs = flatten(origin.config.model)
        for key, ours in flatten(run.config.model).items():
            if ours != theirs[key] and key not in _FREE_TO_DIFFER and not key.endswith("dropout"):
                raise UsageError(f"model.{key} is {ours}, but {theirs[key]} in {origin.folder}")


def starts_trained(run: Run) -> bool:
    """Whether every part of the model, heads included, comes from init.run."""
    if not run.config.init.run or run.config.task == "guesser":
        return False
    return Run.open(Path(run.config.init.run)).is_oracle == run.is_oracle


def starting_params(run: Run) -> dict[str, np.ndarray]:
    """Every member starts from them. An ensemble given as init.run lends its first member."""
    given = recipe_of(run.config).pretrained_params(run.config, run.task, run.tokenizer)
    if run.config.init.run:
        members = Run.open(Path(run.config.init.run)).predictor().params
        lent = "encoder." if run.config.task == "guesser" else ""  # Its members must still differ.
        given = {
            name: np.asarray(each)[0] for name, each in members.items() if name.startswith(lent)
        }
    shapes = parameter_shapes(run.task)
    given = {name: values for name, values in given.items() if name in shapes}
    require_shapes(run.task, given, "the starting point")
    return given
