"""Picks a config's recipe, and builds what the trainer takes."""

from collections.abc import Mapping
from typing import Any

import jax
from ml_collections import ConfigDict

from guesswhat_jax.api import guesser_recipe, vlp_recipe
from guesswhat_jax.api.recipe import Inputs, Recipe, named_in
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.step import Learner


def recipe_of(config: ConfigDict) -> Recipe:
    recipes: dict[str, Recipe] = {"guesser": guesser_recipe}
    return recipes.get(config.task, vlp_recipe)


def resolve(config: ConfigDict, origin: ConfigDict | None) -> None:
    """In place. `origin` is the config of the run that this one starts or resumes from."""
    if origin and recipe_of(origin) is not recipe_of(config):
        raise UsageError(f"a {config.task} cannot start from the run of a {origin.task}")
    if config.train.precision == "auto":
        config.train.precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    if config.train.length_buckets is None:
        config.train.length_buckets = 12 if config.model.get("encoder", "").endswith("lstm") else 4
    if config.train.get("proportions", "") is None:
        config.train.proportions = "examples"
    inherited: Mapping[str, Any] | None = origin.model if origin else None
    recipe_of(config).resolve(config, inherited)


def member_groups(config: ConfigDict) -> list[range]:
    """The seeds of the members that train together."""
    seeds = range(config.seed, config.seed + config.members)
    size = config.members_at_once or config.members
    return [seeds[first : first + size] for first in range(0, len(seeds), size)]


def build_learner(config: ConfigDict, inputs: Inputs, imagined: int | None = None) -> Learner:
    """For the devices that are here, or else for an `imagined` number of them."""
    train = config.train
    devices = Devices(**config.mesh, count=imagined or jax.device_count(), imagined=bool(imagined))
    for seeds in member_groups(config):
        devices.check(len(seeds), train.batch_size, train.accumulation)
    task = recipe_of(config).build_task(config, inputs, training=True)
    frozen = ("encoder.",) if train.freeze_encoder else ()
    return Learner(task, Optimiser(**named_in(Optimiser, train)), devices, frozen, train.precision)
