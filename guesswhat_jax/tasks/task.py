"""What the trainer needs of a task, and the flat parameters that it works on."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.errors import UsageError

Params = dict[str, jax.Array]  # By path, such as "encoder.layers.0.query.kernel".
# Whatever JAX's default is. Under `rbg`, numbers would depend on the device and on other members.
GENERATOR = "threefry2x32"


class Loss(NamedTuple):
    """A sum and what to divide it by, so that parts of a batch add up exactly."""

    total: jax.Array
    weight: jax.Array


class Architecture(Protocol):
    """Hashable, since it is static under `jit`."""

    def __hash__(self) -> int: ...

    def build(self, rngs: nnx.Rngs) -> nnx.Module: ...


class Task(Architecture, Protocol):
    """`objective` names one of the task's losses."""

    def loss(self, model: Any, objective: str, batch: Any, length: int, key: jax.Array) -> Loss: ...

    def predict(self, model: Any, objective: str, batch: Any, length: int) -> jax.Array:
        """Log-probabilities [B, K]."""
        ...


def parameters(model: nnx.Module) -> Params:
    leaves = nnx.to_flat_state(nnx.state(model))
    return {".".join(map(str, path)): variable.get_value() for path, variable in leaves}


def parameter_shapes(task: Architecture) -> Params:
    return parameters(_abstract_model(task))


def require_shapes(
    task: Architecture, params: Mapping[str, Any], origin: str, whole: bool = False
) -> None:
    for name, leaf in parameter_shapes(task).items():
        found = params[name].shape if name in params else None
        if found != leaf.shape and (found or whole):
            raise UsageError(f"{name} must have shape {leaf.shape}, but {origin} has {found}")


def bind(task: Architecture, params: Params) -> Any:
    """The task's model, holding one member's parameters."""
    graph, state = nnx.split(_abstract_model(task))
    filled = [
        (path, variable.replace(params[".".join(map(str, path))]))
        for path, variable in nnx.to_flat_state(state)
    ]
    return nnx.merge(graph, nnx.from_flat_state(filled))


def label_log_probabilities(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Zero where the label is negative, which marks padding."""
    chosen = jnp.take_along_axis(logits, jnp.maximum(labels, 0)[..., None], axis=-1)[..., 0]
    return jnp.where(labels >= 0, chosen - jax.nn.logsumexp(logits, axis=-1), 0)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> Loss:
    weight = (labels >= 0).sum(dtype=jnp.float32)
    return Loss(-label_log_probabilities(logits, labels).sum(), weight)


@functools.cache
def _abstract_model(task: Architecture) -> nnx.Module:
    return nnx.eval_shape(lambda: task.build(nnx.Rngs(0)))
