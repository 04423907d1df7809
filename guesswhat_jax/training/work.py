"""What a training step costs, read from its trace, without compiling it."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from guesswhat_jax.tasks.task import Params, Task, bind, parameter_shapes

LARGE = 20_000_000  # Parameters. Running such a model soon costs more than compiling it.


def step_flops(task: Task, objective: str, length: int, batch: Mapping[str, Any]) -> int:
    """Returns the operations in the matmuls of one member's loss and gradient.

    A multiply-add counts as two.
    """
    gradient = jax.grad(functools.partial(_loss, task, objective, length))
    return matmul_flops(jax.make_jaxpr(gradient)(parameter_shapes(task), batch).jaxpr)


def activation_bytes(task: Task, objective: str, length: int, batch: Mapping[str, Any]) -> int:
    """Returns the bytes that one member's forward pass keeps for the gradient.

    It assumes that the compiler recomputes none of them. Parameters and inputs do not count.
    """

    def kept(params: Params, batch: Any) -> Any:
        return jax.vjp(lambda params: _loss(task, objective, length, params, batch), params)[1]

    trace = jax.make_jaxpr(kept)(parameter_shapes(task), batch).jaxpr
    made = {id(value): value.aval for value in trace.outvars}
    for given in trace.invars:
        made.pop(id(given), None)
    return sum(_bytes(array) for array in made.values())


def _loss(task: Task, objective: str, length: int, params: Params, batch: Any) -> jax.Array:
    return task.loss(bind(task, params), objective, batch, length, jax.random.key(0)).total


def _bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def matmul_flops(trace: Jaxpr) -> int:
    """Returns the operations in a trace's matmuls, at two for a multiply-add.

    Nested traces count once, except that the body of a scan counts for every iteration. Of two
    branches the cheaper counts, since the other is the rare case.
    """
    total = 0
    for step in trace.eqns:
        if step.primitive.name == "dot_general":
            (summed, _), _ = step.params["dimension_numbers"]
            left: Any = step.invars[0].aval
            result: Any = step.outvars[0].aval
            total += 2 * result.size * math.prod(left.shape[axis] for axis in summed)
        repeats = step.params["length"] if step.primitive.name == "scan" else 1
        nested = map(matmul_flops, jaxprs_in_params(step.params))
        total += repeats * (min(nested) if step.primitive.name == "cond" else sum(nested))
    return total
