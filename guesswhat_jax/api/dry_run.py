"""The size of a stage, without training it."""

import math
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from guesswhat_jax.api.building import build_learner, member_groups, resolve
from guesswhat_jax.api.recipe import Inputs
from guesswhat_jax.api.run_setup import new_run
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import check_stage, own_copy
from input_pipeline.dataset import Dataset
from input_pipeline.wordpiece import SPECIAL_TOKENS


def dry_run(config: ConfigDict) -> dict[str, Any]:
    check_stage(config)
    config = own_copy(config)
    inputs = _resolved_inputs(config)
    state = build_learner(config, inputs).state_shapes(len(member_groups(config)[0]))
    memory = dict.fromkeys(
        ("parameters", "gradients", "best_parameters"), _bytes_per_device(state["params"])
    )
    memory["optimiser"] = _bytes_per_device(state["optimiser"])
    return {
        "parameters": sum(math.prod(leaf.shape[1:]) for leaf in state["params"].values()),
        "members": config.members,
        "devices": jax.device_count(),
        "inputs": {name: getattr(inputs, name) for name in config.assumed},
        "memory": {
            "unit": "bytes per device, without activations",
            **memory,
            "total": sum(memory.values()),
        },
    }


def _resolved_inputs(config: ConfigDict) -> Inputs:
    """From the data, or else from the run to start from, or else as `config.assumed` has them."""
    if config.data:
        return new_run(config, Dataset(Path(config.data)), Path()).inputs
    if config.init.run:
        origin = Run.open(Path(config.init.run))
        resolve(config, origin.config)
        return origin.inputs
    if config.task == "spiel":
        config.model.size = config.model.size or "base"
    resolve(config, None)
    return Inputs(**config.assumed, special_ids={name: n for n, name in enumerate(SPECIAL_TOKENS)})


def _bytes_per_device(shapes: Any) -> int:
    return sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(shapes)
    )
