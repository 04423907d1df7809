"""The size and cost of a stage, without training it."""

import math
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from guesswhat_jax.errors import UsageError
from guesswhat_jax.lifecycle.assumed import LONG, TYPICAL, assumed_run, assumed_steps
from guesswhat_jax.lifecycle.planning import resolve_without_data
from guesswhat_jax.lifecycle.starting import build_learner, new_run
from guesswhat_jax.plugins import STAGES
from guesswhat_jax.settings.experiment import checked_stages
from guesswhat_jax.settings.stage import COMMON, checked_copy
from guesswhat_jax.stages.stage import Stage
from guesswhat_jax.training.step import Learner
from guesswhat_jax.training.work import activation_bytes, step_flops
from input_pipeline.dataset import Dataset
from input_pipeline.locations import location


def dry_run(config: ConfigDict, devices: int | None = None) -> dict[str, Any]:
    """Plans for this host's devices, or else for that many accelerators, with a step's cost."""
    return _describe(plan(checked_copy(config), devices), devices)


def dry_run_experiment(config: ConfigDict, devices: int | None = None) -> dict[str, Any]:
    """Plans each stage, on the sizes that its `assumed` gives."""
    stages = checked_stages(config)
    planned = {name: plan(s, devices, stages.get(s.init.run)) for name, s in stages.items()}
    return {name: _describe(stage, devices) for name, stage in planned.items()}


def plan(config: ConfigDict, devices: int | None, earlier: ConfigDict | None = None) -> Stage:
    """Resolves `config` in place. `earlier` is the stage that it starts from, not yet trained.

    The inputs are the data's, or else those of the run to start from, or else `config.assumed`.
    """
    if devices is not None and devices < 1:
        raise UsageError("--devices must be at least 1")
    if devices and config.train.precision == "auto":
        config.train.precision = "bfloat16"
    if config.data:
        return new_run(config, Dataset(location(config.data)), Path())
    origin = resolve_without_data(config, earlier)
    if earlier and config.assumed.words == COMMON["assumed.words"].default:
        config.assumed.words = earlier.assumed.words
    STAGES.find(config.task).assume(config)
    return assumed_run(config, origin)


def _describe(stage: Stage, devices: int | None) -> dict[str, Any]:
    config, record, learner = stage.config, stage.run.record, build_learner(stage, devices)
    members = len(stage.run.groups[stage.folder])
    state = learner.state_shapes(members)
    weights = _bytes_per_device(state["params"])
    memory = dict.fromkeys(("parameters", "gradients", "best_parameters"), weights)
    memory["optimiser"] = _bytes_per_device(state["optimiser"])
    counts = {key: len(record[key]) for key in ("labels", "outputs")}
    described = {
        "parameters": sum(math.prod(leaf.shape[1:]) for leaf in state["params"].values()),
        "members": config.members,
        "devices": learner.devices.count,
        "global_batch": config.train.batch_size,
        "learning_rate": config.train.learning_rate,
        "inputs": {"words": stage.run.tokenizer.size, **record["sizes"], **counts},
    }
    unit = "bytes per device, without activations"
    if devices:
        described["work_per_device"], memory["activations"] = _step_costs(stage, learner, members)
        unit = "bytes per device, with the activations of a batch of long dialogues"
    return described | {"memory": {"unit": unit, **memory, "total": sum(memory.values())}}


def _step_costs(stage: Stage, learner: Learner, members: int) -> tuple[dict, int]:
    task, devices, train = learner.task, learner.devices, stage.config.train
    members, examples = members // devices.members, train.batch_size // devices.data
    work = {
        objective: {
            "examples": members * examples,
            "typical_length": length,
            "flops_per_step": members * step_flops(task, objective, length, batch),
        }
        for objective, (length, batch) in assumed_steps(stage, TYPICAL, examples).items()
    }
    longest = assumed_steps(stage, LONG, examples // train.accumulation)
    return work, members * max(activation_bytes(task, o, *step) for o, step in longest.items())


def _bytes_per_device(shapes: Any) -> int:
    return sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(shapes)
    )
