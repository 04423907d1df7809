"""The size and cost of a stage, without training it."""

import math
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from guesswhat_jax.api.batch_shapes import LONG, TYPICAL, assumed_steps
from guesswhat_jax.api.building import build_learner, member_groups, resolve
from guesswhat_jax.api.recipe import Inputs
from guesswhat_jax.api.run_setup import new_run
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import check_experiment, check_stage, own_copy
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.step import Learner
from guesswhat_jax.training.work import activation_bytes, step_flops
from input_pipeline.dataset import Dataset
from input_pipeline.locations import location
from input_pipeline.text.wordpiece import SPECIAL_TOKENS


def dry_run(config: ConfigDict, devices: int | None = None) -> dict[str, Any]:
    """For this host's devices, or else for that many accelerators, with the cost of a step."""
    check_stage(config)
    config = own_copy(config)
    return _describe(config, *plan(config, devices))


def dry_run_experiment(config: ConfigDict, devices: int | None = None) -> dict[str, Any]:
    """By stage, on the sizes that each one's `assumed` gives."""
    check_experiment(config)
    stages, described = {name: own_copy(config[name]) for name in config.stages}, {}
    for name, stage in stages.items():
        described[name] = _describe(stage, *plan(stage, devices, stages.get(stage.init.run)))
    return described


def plan(
    config: ConfigDict, devices: int | None, origin: ConfigDict | None = None
) -> tuple[Learner, Inputs]:
    """Resolves `config` in place. `origin` is the stage that it starts from, not yet trained."""
    if devices is not None and devices < 1:
        raise UsageError("--devices must be at least 1")
    if devices and config.train.precision == "auto":
        config.train.precision = "bfloat16"
    inputs = _resolved_inputs(config, origin)
    return build_learner(config, inputs, devices), inputs


def _describe(config: ConfigDict, learner: Learner, inputs: Inputs) -> dict[str, Any]:
    members = len(member_groups(config)[0])
    state = learner.state_shapes(members)
    memory = dict.fromkeys(
        ("parameters", "gradients", "best_parameters"), _bytes_per_device(state["params"])
    )
    memory["optimiser"] = _bytes_per_device(state["optimiser"])
    described = {
        "parameters": sum(math.prod(leaf.shape[1:]) for leaf in state["params"].values()),
        "members": config.members,
        "devices": learner.devices.count,
        "global_batch": config.train.batch_size,
        "learning_rate": config.train.learning_rate,
        "inputs": {name: getattr(inputs, name) for name in config.assumed},
    }
    unit = "bytes per device, without activations"
    if learner.devices.imagined:
        described["work_per_device"], memory["activations"] = _step_costs(config, learner, inputs)
        unit = "bytes per device, with the activations of a batch of long dialogues"
    return described | {"memory": {"unit": unit, **memory, "total": sum(memory.values())}}


def _step_costs(config: ConfigDict, learner: Learner, inputs: Inputs) -> tuple[dict, int]:
    task, devices = learner.task, learner.devices
    members = len(member_groups(config)[0]) // devices.members
    examples = config.train.batch_size // devices.data
    work = {
        objective: {
            "examples": members * examples,
            "typical_length": step.length,
            "flops_per_step": members * step_flops(task, objective, *step),
        }
        for objective, step in assumed_steps(config, inputs, TYPICAL, examples).items()
    }
    longest = assumed_steps(config, inputs, LONG, examples // config.train.accumulation)
    return work, members * max(activation_bytes(task, o, *step) for o, step in longest.items())


def _resolved_inputs(config: ConfigDict, origin: ConfigDict | None) -> Inputs:
    """From the data, or else from the run to start from, or else as `config.assumed` has them."""
    if config.data:
        return new_run(config, Dataset(location(config.data)), Path()).inputs
    if config.init.run and not origin:
        run = Run.open(location(config.init.run))
        resolve(config, run.config)
        return run.inputs
    if config.task == "spiel" and not origin:
        config.model.size = config.model.size or "base"
    resolve(config, origin)
    return Inputs(**config.assumed, special_ids={name: n for n, name in enumerate(SPECIAL_TOKENS)})


def _bytes_per_device(shapes: Any) -> int:
    return sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(shapes)
    )
