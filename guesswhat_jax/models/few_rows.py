"""Speeds up a CPU that multiplies a few rows by large weights again and again, as an LSTM does.

XLA copies the right side of a matmul into blocks each time, which takes longer than multiplying a
few rows by it. So the weights are transposed once, and go on the left.
"""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.mixed_precision import WIDE, Linear

_MOST_ROWS = 64


def are_few(rows: int, width: int) -> bool:
    """Returns whether so many rows of that width multiply sooner with the weights on the left."""
    return jax.default_backend() == "cpu" and rows <= _MOST_ROWS and width >= WIDE


def weights_times(weights: jax.Array, x: jax.Array) -> jax.Array:
    """Returns the dot products [..., O] of `x` [..., I] with each row of `weights` [O, I]."""
    rows = x.reshape(-1, x.shape[-1])
    product = jnp.tensordot(weights, rows, (1, 1), preferred_element_type=jnp.float32)
    # Without the barrier, XLA would swap the sides back.
    return jax.lax.optimization_barrier(product).T.reshape(*x.shape[:-1], -1)


def put_weights_on_the_left(layers: nnx.List) -> None:
    """Changes the linear parts of transformer layers, in place."""
    for layer in layers:
        for name, part in list(vars(layer).items()):
            if isinstance(part, Linear):
                setattr(layer, name, _Transposed(part))


class _Transposed(nnx.Module):
    def __init__(self, linear: Linear) -> None:
        assert linear.bias is not None
        self.weights, self.bias = linear.kernel[...].T.astype(linear.dtype), linear.bias[...]

    def __call__(self, inputs: jax.Array) -> jax.Array:
        dtype = self.weights.dtype
        return (weights_times(self.weights, inputs.astype(dtype)) + self.bias).astype(dtype)
