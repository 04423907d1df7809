"""How far a task's gradients in bfloat16 are from those in float32."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp

from benchmarks.speed.work import Step
from guesswhat_jax.models.mixed_precision import MATMUL_PRECISIONS
from guesswhat_jax.tasks.task import Params, bind

# A softmax ignores what is added to all its scores, so these gradients are only rounding noise.
_ZERO_BY_CONSTRUCTION = ("key.bias", "guesser.output.bias")


class Errors(NamedTuple):
    """By parameter, the length of the difference as a share of the float32 gradient's length."""

    plain: dict[str, float]
    # Rounding moves a few of a head's ReLUs across zero, in any library, and each of those changes
    # the gradient of all below it. Here float32 is given the ReLUs that were on in bfloat16.
    with_the_same_relus: dict[str, float]


def gradient_errors(task: Any, params: Params, step: Step) -> Errors:
    """`params` and the step's batch are one member's."""
    compared = jax.jit(functools.partial(_errors, task, step.objective, step.length))
    return Errors(*(
        {
            name: float(difference / length)
            for name, (difference, length) in each.items()
            if length and not name.endswith(_ZERO_BY_CONSTRUCTION)
        }
        for each in jax.device_get(compared(params, step.batch))
    ))  # fmt: skip


def _errors(task: Any, objective: str, length: int, params: Params, batch: Any) -> Any:
    def gradient(dtype: str, relus: Iterator[Any] | None = None) -> tuple[Params, list[Any]]:
        """With each ReLU's own choice of units, or else with the next of `relus`."""
        typed = dataclasses.replace(task, config=dataclasses.replace(task.config, dtype=dtype))
        chosen: list[jax.Array] = []

        def relu(x: jax.Array) -> jax.Array:
            chosen.append(next(relus)(x > 0) if relus else x > 0)
            return jnp.where(chosen[-1], x, 0)

        def loss(params: Params) -> tuple[jax.Array, list[jax.Array]]:
            model = bind(typed, params)
            return typed.loss(model, objective, batch, length, jax.random.key(0)).total, chosen

        with (
            mock.patch("jax.nn.relu", relu),
            # The ReLUs could not be collected from inside its branches.
            mock.patch("guesswhat_jax.models.guesser.spares_repeats", return_value=False),
            jax.default_matmul_precision(MATMUL_PRECISIONS[dtype]),
        ):
            return jax.grad(loss, has_aux=True)(params)

    rounded, on = gradient("bfloat16")

    def lengths(same_relus: jax.Array) -> dict[str, tuple[jax.Array, jax.Array]]:
        relus = (functools.partial(jnp.where, same_relus, units) for units in on)
        exact, _ = gradient("float32", relus)
        return {n: (jnp.linalg.norm(rounded[n] - g), jnp.linalg.norm(g)) for n, g in exact.items()}

    both = jax.lax.map(lengths, jnp.array([False, True]))  # So that float32 compiles only once.
    return [jax.tree.map(lambda pair, row=row: pair[row], both) for row in range(2)]
