"""Layers that start as PyTorch's do, which is how the ensembles paper's models started."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.mixed_precision import Linear


def torch_linear(
    inputs: int,
    outputs: int,
    dtype: str,
    rngs: nnx.Rngs,
    kind: type[Linear] = Linear,
    fan_in: int | None = None,
) -> Linear:
    """Returns a linear layer whose weights and bias start uniform within 1 / sqrt(fan-in) of 0.

    The fan-in is `inputs`, unless `fan_in` is given.
    """
    bound = (fan_in or inputs) ** -0.5

    def uniform(key: jax.Array, shape: Sequence[int], dtype: Any) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return kind(inputs, outputs, kernel_init=uniform, bias_init=uniform, dtype=dtype, rngs=rngs)


def torch_embedding(rows: int, width: int, rngs: nnx.Rngs) -> nnx.Embed:
    """Returns a float32 embedding table that starts with standard normal weights."""
    init = nnx.initializers.normal(1.0)
    return nnx.Embed(rows, width, embedding_init=init, dtype=jnp.float32, rngs=rngs)
