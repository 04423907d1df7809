"""What the trainer needs of a task, and the flat parameters that it works on."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.errors import UsageError

Params = dict[str, jax.Array]  # By path, such as "encoder.layers.0.query.kernel".
# Whatever JAX's default is. Under `rbg`, numbers would depend on the device and on other members.
GENERATOR = "threefry2x32"


class Loss(NamedTuple):
    """A summed loss and what to divide it by, so that the parts of a batch add up exactly.

    Both are scalars. `weight` is usually the number of labels, and must not be 0 for a whole batch.
    """

    total: jax.Array
    weight: jax.Array


class Architecture(Protocol):
    """Anything that builds a model. It must be hashable, since it is static under `jit`.

    Equal architectures share compiled code, so they must build the same model.
    """

    def __hash__(self) -> int: ...

    def build(self, rngs: nnx.Rngs) -> nnx.Module:
        """Returns one member's model, with initial weights drawn from `rngs`.

        It is traced by JAX, and every variable of the model is taken for a parameter.
        """
        ...


class Task(Architecture, Protocol):
    """A model with its losses and predictions, which is all that the trainer needs.

    Write a task as a frozen dataclass. Besides these methods, it must have a field `config`: a
    frozen dataclass whose field `dtype` names the type that the model computes in.
    `Predictor.in_precision` replaces that field.

    `loss` and `predict` run under `jit` and see one member only. `model` is what `build` returns,
    holding that member's parameters, and the arrays in `batch` lead with the batch axis.
    `objective` names one of the task's losses or predictions, and `length` is the length that
    sequences are padded to. Both are static, so each new value compiles again.
    """

    def loss(self, model: Any, objective: str, batch: Any, length: int, key: jax.Array) -> Loss:
        """Returns the loss summed over the batch, and the weight that the trainer divides it by.

        `key` is for dropout and any other noise. It differs for every member and step.
        """
        ...

    def predict(self, model: Any, objective: str, batch: Any, length: int) -> jax.Array:
        """Returns predictions [B, K] without dropout or noise, usually as log-probabilities.

        A row must not depend on the others, since examples are regrouped and repeated to fill
        batches. K may differ between batches, and `Predictor` pads the narrower ones with -inf.
        """
        ...


def parameters(model: nnx.Module) -> Params:
    """Returns all of a model's variables by path, such as "encoder.layers.0.query.kernel"."""
    leaves = nnx.to_flat_state(nnx.state(model))
    return {".".join(map(str, path)): variable.get_value() for path, variable in leaves}


def parameter_shapes(task: Architecture) -> Params:
    """Returns the shape and type of each of one member's parameters, without allocating them."""
    return parameters(_abstract_model(task))


def require_shapes(
    task: Architecture, params: Mapping[str, Any], origin: str, whole: bool = False
) -> None:
    """Refuses parameters whose shapes differ from the model's, naming `origin` as their source.

    With `whole`, it also refuses a missing one. Names that the model lacks are ignored.
    """
    for name, leaf in parameter_shapes(task).items():
        found = params[name].shape if name in params else None
        if found != leaf.shape and (found is not None or whole):
            raise UsageError(f"{name} must have shape {leaf.shape}, but {origin} has {found}")


def bind(task: Architecture, params: Params) -> Any:
    """Returns the task's model, holding one member's parameters. All of them must be given."""
    graph, state = nnx.split(_abstract_model(task))
    filled = [
        (path, variable.replace(params[".".join(map(str, path))]))
        for path, variable in nnx.to_flat_state(state)
    ]
    return nnx.merge(graph, nnx.from_flat_state(filled))


def each_member(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `jax.vmap(function)`, for arguments that all lead with the member axis.

    A single member is not mapped: on a CPU, XLA would transpose all its weights at every step.
    """

    def mapped(*arguments: Any) -> Any:
        if len(jax.tree.leaves(arguments)[0]) > 1:
            return jax.vmap(function)(*arguments)
        result = function(*jax.tree.map(lambda members: members[0], arguments))
        return jax.tree.map(lambda only: only[None], result)

    return mapped


def label_log_probabilities(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the log-probability of each label [...] under its logits [..., K].

    It is zero where the label is negative, which marks padding.
    """
    chosen = jnp.take_along_axis(logits, jnp.maximum(labels, 0)[..., None], axis=-1)[..., 0]
    return jnp.where(labels >= 0, chosen - jax.nn.logsumexp(logits, axis=-1), 0)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> Loss:
    """Returns the cross-entropy of labels [...] under logits [..., K], summed, in nats.

    Negative labels mark padding, and the weight is the number of the others.
    """
    weight = (labels >= 0).sum(dtype=jnp.float32)
    return Loss(-label_log_probabilities(logits, labels).sum(), weight)


@functools.cache
def _abstract_model(task: Architecture) -> nnx.Module:
    return nnx.eval_shape(lambda: task.build(nnx.Rngs(0)))
