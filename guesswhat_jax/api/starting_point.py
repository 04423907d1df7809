"""The parameters that a run does not start at random."""

import logging

import numpy as np

from guesswhat_jax.api.building import recipe_of
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import flatten
from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.task import parameter_shapes, require_shapes
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.locations import location
from input_pipeline.storage import files

logger = logging.getLogger(__name__)

_WORDS = "encoder.words.embedding"
_FREE_TO_DIFFER = ("size", "max_regions", "max_tokens", "part_width", "glove_size")


def check_starting_point(run: Run) -> None:
    recipe_of(run.config).check_pretrained(run.config, run.task)
    if run.config.init.run:
        origin = Run.open(location(run.config.init.run))
        theirs = flatten(origin.config.model)
        for key, ours in flatten(run.config.model).items():
            if ours != theirs[key] and key not in _FREE_TO_DIFFER and not key.endswith("dropout"):
                raise UsageError(f"model.{key} is {ours}, but {theirs[key]} in {origin.folder}")


def starting_params(run: Run) -> dict[str, np.ndarray]:
    """Every member starts from them. Writes down what was left unused and what starts fresh."""
    if run.config.init.run:
        given, unused = _lent(Run.open(location(run.config.init.run)), run), list[str]()
    else:
        given, left = recipe_of(run.config).pretrained_params(run.config, run.task, run.tokenizer)
        unused = list(left)
    if not given:
        return {}
    shapes = parameter_shapes(run.task)
    report = {
        "unused": unused + sorted(given.keys() - shapes.keys()),
        "fresh": sorted(shapes.keys() - given.keys()),
    }
    given = {name: values for name, values in given.items() if name in shapes}
    require_shapes(run.task, given, "the starting point")
    on_first_host(files.write_json)(run.folder / "starting_point.json", report)
    counts = len(given), len(report["fresh"]), len(report["unused"])
    logger.info(
        "%s: %d tensors loaded, %d fresh, %d unused: see starting_point.json",
        run.folder.name,
        *counts,
    )
    return given


def _lent(origin: Run, run: Run) -> dict[str, np.ndarray]:
    """An ensemble lends its first member. Only a Questioner inherits heads."""
    prefix = "" if run.record["starts_trained"] else "encoder."
    members = origin.predictor().params
    given = {name: np.asarray(each)[0] for name, each in members.items() if name.startswith(prefix)}
    if added := run.tokenizer.size - origin.tokenizer.size:
        shape = added, run.model.width
        fresh = np.random.default_rng(0).normal(0, run.model.init_scale, shape).astype(np.float32)
        known, special = np.split(given[_WORDS], [origin.tokenizer.size])
        given[_WORDS] = np.concatenate([known, fresh, special])
    return given
