"""The pod configs on devices that are not here, and what the compiler makes of a mesh."""

import dataclasses
import functools
import math
import re

import jax
import numpy as np
import pytest
from helpers import MODEL, command_error, random_batch, random_params, run_command, stacked

from guesswhat_jax.api.batch_shapes import TYPICAL, assumed_steps
from guesswhat_jax.api.dry_run import plan
from guesswhat_jax.api.settings import load_config, own_copy
from guesswhat_jax.models.layers import Dropout
from guesswhat_jax.play.decoding import Decoding, write_questions
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.tasks.task import bind
from guesswhat_jax.training.mesh import Devices, Share
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.step import Learner, jitted_step
from guesswhat_jax.training.work import activation_bytes, step_flops

TASK = QuestionerTask(dataclasses.replace(MODEL, dropout=0.1))
COLLECTIVE = r"= (.*) (?:all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)\("


def planned(experiment, stage):
    stages = load_config(experiment)
    config, origin = own_copy(stages[stage]), stages[stage].init.run
    return config, *plan(config, 256, planned(experiment, origin)[0] if origin else None)


def placed(shapes, sharding):
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes)


def assert_lowers(function, *arguments):
    exported = jax.export.export(function, platforms=("tpu", "cuda"))(*arguments)
    assert (exported.nr_devices, exported.platforms) == (256, ("tpu", "cuda"))


@pytest.mark.parametrize(
    ("experiment", "stage"),
    [
        *(("spiel_pod", stage) for stage in ("oracle", "spiel", "vqa", "probe")),
        *(("ensembles_pod", f"{name}_glove_visual_spatial") for name in ("vlstm", "lxmert")),
    ],
)
def test_train_steps_lower_for_tpu_and_cuda_on_256_devices(experiment, stage):
    config, learner, inputs = planned(experiment, stage)
    members, devices = config.members, learner.devices
    steps = assumed_steps(config, inputs, TYPICAL, members, config.train.batch_size)
    for objective, (length, batch) in steps.items():
        assert_lowers(
            jitted_step(learner, objective, length, members),
            learner.state_shapes(members),
            placed(batch, devices.sharding("members", "data")),
            *placed((np.uint32(1), np.ones(members, np.float32)), devices.sharding()),
        )


def test_the_play_step_lowers_too():
    config, learner, inputs = planned("spiel_pod", "spiel")
    games, devices = config.inference_batch_size, learner.devices
    length, batch = assumed_steps(config, inputs, TYPICAL, games)["ask"]
    assert_lowers(
        jax.jit(functools.partial(write_questions, learner.task, Decoding("nucleus"), length)),
        placed(learner.state_shapes(1)["params"], devices.sharding()),
        placed(batch | {"key": np.zeros((games, 2), np.uint32)}, devices.sharding("data")),
    )


@functools.cache
def compiled(**mesh):
    learner = Learner(TASK, Optimiser(1.0, 0.01, 0.9, 1e-6, 1), Devices(**mesh))
    batch = placed(stacked(*[random_batch()] * 4), learner.devices.sharding("members", "data"))
    arguments = learner.state_shapes(4), batch, np.uint32(1), np.ones(4, np.float32)
    return jitted_step(learner, "guess", 32, 4).lower(*arguments).compile()


def largest_exchange(program):
    results = re.findall(COLLECTIVE, program.as_text())
    shapes = [shape for result in results for shape in re.findall(r"\[([\d,]*)\]", result)]
    return max(math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes)


def test_members_exchange_their_logged_numbers_and_no_gradient():
    assert largest_exchange(compiled(members=4)) == 4
    assert largest_exchange(compiled(members=1)) >= 4 * MODEL.width**2


def test_fsdp_divides_the_memory_of_each_device():
    whole, split = (
        program.memory_analysis() for program in (compiled(members=1), compiled(fsdp=True))
    )
    assert split.argument_size_in_bytes < 0.3 * whole.argument_size_in_bytes
    assert split.output_size_in_bytes < 0.3 * whole.output_size_in_bytes


def test_a_hosts_share_is_what_its_devices_hold():
    class SecondOfThreeHosts:
        def addressable_devices_indices_map(self, shape):
            return {2: (slice(0, 1), slice(4, 6)), 3: (slice(1, 2), slice(0, 2))}

    members, places = Share(SecondOfThreeHosts(), (2, 6)).places
    assert (members.tolist(), places.tolist()) == ([0, 1], [0, 1, 4, 5])


def test_rematerialising_keeps_less_and_gives_the_same_gradient():
    saving = QuestionerTask(dataclasses.replace(TASK.config, rematerialise=True))
    batch = random_batch()

    @functools.partial(jax.jit, static_argnums=0)
    def gradient(task, params):
        return jax.grad(
            lambda p: task.loss(bind(task, p), "guess", batch, 32, jax.random.key(0)).total
        )(params)

    plain, recomputed = (gradient(task, random_params(TASK)) for task in (TASK, saving))
    for name in plain:
        np.testing.assert_allclose(recomputed[name], plain[name], atol=1e-4)
    kept, less = (activation_bytes(task, "guess", 32, batch) for task in (TASK, saving))
    assert less < kept / 2
    assert step_flops(saving, "guess", 32, batch) > step_flops(TASK, "guess", 32, batch)


def test_dropout_masks_are_independent_and_of_the_right_rate():
    ones, first, second = np.ones((300, 400)), *(Dropout(0.25, jax.random.key(n)) for n in (0, 1))
    masks = np.array([first(ones), first(ones), second(ones)])
    assert np.unique(masks) == pytest.approx([0, 4 / 3])
    assert masks.mean((1, 2)) == pytest.approx(1, abs=0.006)
    shifted = [np.roll(masks[0], 1, axis) for axis in (0, 1)]
    correlations = np.corrcoef(np.reshape([*masks, *shifted], (5, -1)))
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.012)


def test_a_dry_run_plans_memory_and_work_for_a_pod():
    pod = ["experiment", "--config", "spiel_pod", "--config.stages=oracle", "--dry_run"]
    oracle = run_command(*pod, "--devices", 256)["oracle"]
    work, memory = oracle["work_per_device"]["answer"], oracle["memory"]
    assert (oracle["global_batch"], work["examples"]) == (1024, 4)
    assert memory["parameters"] < 4 * oracle["parameters"] / 100 < memory["activations"]
    bert_layers = 12 * 12 * 768**2
    by_rule_of_thumb = 6 * bert_layers * work["examples"] * work["typical_length"]
    assert work["flops_per_step"] == pytest.approx(by_rule_of_thumb, rel=0.1)
    assert "1152 works" in command_error(*pod, "--devices", 384)
