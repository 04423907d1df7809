"""The parameters that a run does not start at random."""

from pathlib import Path

import numpy as np

from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.pretrained.bert import check_bert, load_bert
from guesswhat_jax.tasks.task import parameter_shapes


def check_starting_point(run: Run) -> None:
    if run.config.init.bert:
        check_bert(run.config.init.bert, run.model)
    if run.config.init.run:
        origin = Run.open(Path(run.config.init.run))
        for key in sorted(set(run.config.model) - {"size", "dropout", "max_regions"}):
            if (theirs := origin.config.model[key]) != (ours := run.config.model[key]):
                raise UsageError(f"model.{key} is {ours}, but {theirs} in {origin.folder}")


def starting_params(run: Run) -> dict[str, np.ndarray]:
    """Every member starts from them. An ensemble given as init.run lends its first member."""
    init, given = run.config.init, {}
    if init.bert:
        given = load_bert(init.bert, run.model, run.tokenizer.pieces)
    if init.run:
        members = Run.open(Path(init.run)).predictor().params
        given = {name: np.asarray(values)[0] for name, values in members.items()}
    shapes = parameter_shapes(run.task)
    given = {name: values for name, values in given.items() if name in shapes}
    for name, values in given.items():
        if values.shape != shapes[name].shape:
            raise UsageError(f"{name} must be {shapes[name].shape}, but is given as {values.shape}")
    return given
