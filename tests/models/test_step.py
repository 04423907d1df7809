import dataclasses
import functools

import jax
import numpy as np
import optax
import pytest
from helpers import MODEL, random_batch, stacked

from guesswhat_jax.errors import UsageError
from guesswhat_jax.tasks.questioner import QuestionerTask
from guesswhat_jax.tasks.task import bind
from guesswhat_jax.training import step as step_module
from guesswhat_jax.training.mesh import Devices
from guesswhat_jax.training.optimiser import Optimiser
from guesswhat_jax.training.step import Learner

# Clipping is active. A large epsilon keeps Adam from blowing rounding errors up into whole steps.
ADAMW = Optimiser(clip_norm=0.1, weight_decay=0.1, beta2=0.9, epsilon=1e-3, accumulation=1)
PLAIN = QuestionerTask(dataclasses.replace(MODEL, layers=1))
WITH_DROPOUT = QuestionerTask(dataclasses.replace(MODEL, layers=1, dropout=0.2))
ONE_DEVICE = Devices(count=1)
RATE, LENGTH = 0.01, 40


def trained(learner, seeds, steps=2):
    state = learner.initialise(seeds, {})
    for step in range(steps):
        batch = stacked(*(random_batch(seed=10 * seed + step) for seed in seeds))
        batch = learner.devices.member_batches(len(seeds), 8).put(batch)
        state, measured = learner.step(state, "ask", LENGTH, batch, step, np.full(len(seeds), RATE))
        assert (np.asarray(measured["gradient_norm"]) > ADAMW.clip_norm).all()
    return state["params"]


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=2e-6, rtol=0, err_msg=name)


def member(params, index):
    return {name: np.asarray(values)[index] for name, values in params.items()}


@pytest.fixture(scope="module")
def two_members():
    return trained(Learner(WITH_DROPOUT, ADAMW, ONE_DEVICE), [3, 4])


@pytest.mark.parametrize("devices", [{}, {"fsdp": True}, {"members": 2, "fsdp": True}], ids=str)
def test_a_four_device_step_equals_a_one_device_step(two_members, devices):
    params = trained(Learner(WITH_DROPOUT, ADAMW, Devices(count=4, **devices)), [3, 4])
    assert_same(params, two_members)
    kernel = params["encoder.layers.0.query.kernel"]
    assert len(kernel.sharding.device_set) == 4
    assert kernel.addressable_shards[0].data.size == kernel.size // (4 if devices else 1)


def test_a_member_equals_the_solo_run_of_its_seed(two_members):
    solo = trained(Learner(WITH_DROPOUT, ADAMW, ONE_DEVICE), [4])
    assert_same(member(two_members, 1), member(solo, 0))


def test_members_that_take_turns_on_a_cpu_equal_those_under_vmap(two_members, monkeypatch):
    monkeypatch.setattr(step_module, "_FILLS_A_CACHE", 0)
    monkeypatch.setattr(
        step_module, "jitted_gradient", functools.cache(step_module.jitted_gradient.__wrapped__)
    )
    assert_same(trained(Learner(WITH_DROPOUT, ADAMW, ONE_DEVICE), [3, 4]), two_members)


@pytest.mark.parametrize("accumulation", [1, 4])
def test_steps_equal_optaxs_adamw_on_the_whole_batch(accumulation):
    learner = Learner(PLAIN, dataclasses.replace(ADAMW, accumulation=accumulation), ONE_DEVICE)
    params = member(learner.initialise([3], {})["params"], 0)
    decayed = {name: name.endswith(("kernel", "embedding")) for name in params}
    reference = optax.chain(
        optax.clip_by_global_norm(0.1),
        optax.adamw(RATE, b2=0.9, eps=1e-3, weight_decay=0.1, mask=decayed),
    )

    @jax.jit
    def update(params, moments, batch):
        def mean_loss(params):
            total, weight = PLAIN.loss(bind(PLAIN, params), "ask", batch, LENGTH, jax.random.key(0))
            return total / weight

        updates, moments = reference.update(jax.grad(mean_loss)(params), moments, params)
        return optax.apply_updates(params, updates), moments

    moments = reference.init(params)
    for step in range(2):
        params, moments = update(params, moments, random_batch(seed=30 + step))
    assert_same(member(trained(learner, [3]), 0), params)


@pytest.mark.slow
def test_mixed_precision_keeps_float32_parameters():
    task = QuestionerTask(
        dataclasses.replace(PLAIN.config, dtype="bfloat16"), generator_loss="random_masking"
    )
    params = trained(Learner(task, ADAMW, ONE_DEVICE), [3])
    assert all(
        values.dtype == np.float32 and np.isfinite(values).all() for values in params.values()
    )


def test_a_mesh_that_does_not_divide_is_refused_with_one_that_does():
    with pytest.raises(UsageError, match=r"mesh\.members=2 works"):
        Devices(members=3, count=4).check(members=6, batch_size=8, accumulation=1)
    with pytest.raises(UsageError, match="16 works"):
        Devices(count=4).check(members=1, batch_size=12, accumulation=2)
