"""Moves real positions to the front of a row, so that little is computed on padding.

A training batch may come in pairs of a short and a long example. Every pair then has about the same
total length, and two examples fill one row that is shorter than their two padded ones.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from guesswhat_jax.models.layers import take_rows


class Packing(NamedTuple):
    """Where the real positions of rows [B, T] go in rows of another length."""

    origin: jax.Array  # [B, length] the position that each place takes, or 0 if it is empty
    filled: jax.Array  # [B, length] bool
    destination: jax.Array  # [B, T] the place that each position goes to, or 0 if it is not real

    def take(self, values: jax.Array) -> jax.Array:
        """Returns the values [B, T, ...] at their places [B, length, ...]."""
        return take_rows(values, self.origin)


def pack(real: jax.Array, length: int) -> Packing:
    """Returns the packing of the positions that are `real` [B, T]. Any beyond `length` are lost."""
    destination = jnp.cumsum(real, axis=1) - 1
    filled = jnp.arange(length) <= destination[:, -1:]
    # A count and not a scatter, which would make every device fetch the whole batch's indices.
    origin = (destination[:, None] < jnp.arange(length)[:, None]).sum(2)
    return Packing(jnp.where(filled, origin, 0), filled, jnp.where(real, destination, 0))


def paired(values: jax.Array) -> jax.Array:
    """Joins each two rows of [B, T, ...] end to end, as [B / 2, 2 T, ...]."""
    return values.reshape(len(values) // 2, 2 * values.shape[1], *values.shape[2:])
