"""Layers that start as PyTorch's do, which is how the ensembles paper's models started."""

from collections.abc import Sequence
from typing import Any

import jax
from flax import nnx


def torch_linear(
    inputs: int, outputs: int, dtype: str, rngs: nnx.Rngs, fan_in: int | None = None
) -> nnx.Linear:
    bound = (fan_in or inputs) ** -0.5

    def uniform(key: jax.Array, shape: Sequence[int], dtype: Any) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nnx.Linear(
        inputs, outputs, kernel_init=uniform, bias_init=uniform, dtype=dtype, rngs=rngs
    )


def torch_embedding(rows: int, width: int, dtype: str, rngs: nnx.Rngs) -> nnx.Embed:
    init = nnx.initializers.normal(1.0)
    return nnx.Embed(rows, width, embedding_init=init, dtype=dtype, rngs=rngs)
