"""Compiles a pod config's steps for this process's devices, and prints what the devices exchange.

Arguments: the experiment, the stage, and any overrides.
"""

import dataclasses
import json
import re
import sys

import jax
import numpy as np

from guesswhat_jax.api.dry_run import plan
from guesswhat_jax.api.settings import load_config
from guesswhat_jax.gameplay.decoding import Decoding, write_questions
from guesswhat_jax.lifecycle.assumed import TYPICAL, assumed_steps
from guesswhat_jax.lifecycle.starting import build_learner
from guesswhat_jax.models.batches import PAIR_LABELS, PAIR_SLOTS
from guesswhat_jax.settings.config import own_copy
from guesswhat_jax.tasks.task import Loss
from guesswhat_jax.training.step import jitted_gradient, jitted_update

_MOVES = r"= (\S+|\(.*?\)) (?:all-gather|all-to-all|collective-permute)(?:-start)?\("


def planned(stages, name, devices):
    config, origin = own_copy(stages[name]), stages[name].init.run
    stage = plan(config, devices, planned(stages, origin, devices)[0].config if origin else None)
    return stage, build_learner(stage, devices)


def placed(shapes, sharding):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes)


def step_programs(learner, objective, length, members, batch):
    """The jitted gradient and update, each with its arguments."""
    devices, state = learner.devices, learner.state_shapes(members)
    number, rates = placed((np.uint32(1), np.ones(members, np.float32)), devices.sharding())
    batch = placed(batch, devices.sharding("members", "data"))
    gradient = jitted_gradient(learner, objective, length, members)
    loss = placed(Loss(rates, rates), devices.sharding("members"))
    return {
        objective: (gradient, state["params"], state["seed"], batch, number),
        "update": (
            jitted_update(learner, members),
            state,
            learner.trained(state["params"]),
            loss,
            rates,
        ),
    }


def train_steps(stage, learner):
    """By name, each jitted function and its arguments. Transformers get their batches in pairs."""
    leading, programs = (stage.config.members, stage.config.train.batch_size), {}
    for objective, (length, batch) in assumed_steps(stage, TYPICAL, *leading).items():
        batch |= dict.fromkeys((PAIR_SLOTS, PAIR_LABELS), np.zeros((*leading, length), bool))
        programs |= step_programs(learner, objective, length, leading[0], batch)
    return programs


def play_step(stage, learner):
    games, devices = stage.config.inference_batch_size, learner.devices
    length, batch = assumed_steps(stage, TYPICAL, games)["ask"]
    return (
        jax.jit(lambda *given: write_questions(learner.task, Decoding("nucleus"), length, *given)),
        placed(learner.state_shapes(1)["params"], devices.sharding()),
        placed(batch | {"key": np.zeros((games, 2), np.uint32)}, devices.sharding("data")),
    )


def moved_shapes(program):
    """Of the arrays that a compiled program's devices fetch from each other, sums aside."""
    found = re.findall(r"\[([\d,]+)\]", " ".join(re.findall(_MOVES, program.as_text())))
    return {tuple(map(int, shape.split(","))) for shape in found}


if __name__ == "__main__":
    experiment, name, *overrides = sys.argv[1:]
    stage, learner = planned(load_config(experiment, overrides), name, jax.device_count())
    real = dataclasses.replace(learner.devices, abstract=False)
    given = stage, dataclasses.replace(learner, devices=real)
    steps = train_steps(*given) | ({"play": play_step(*given)} if stage.asks else {})
    moved = {
        name: sorted(moved_shapes(step.lower(*arguments).compile()))
        for name, (step, *arguments) in steps.items()
    }
    print(json.dumps({"devices": real.mesh.size, "moved": moved}))
