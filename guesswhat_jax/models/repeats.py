"""Spares a single CPU the rows of a batch that repeat another, such as common words and padding.

An accelerator would lose more by waiting for the choice of a branch than it saves, and several
devices would have to exchange their batches.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

_LEAST_WEIGHTS = 200_000  # With fewer, finding the repeats costs as much as it saves.


def spares_repeats(weights: int) -> bool:
    """Returns whether `once_each` pays here, for a function with that many weights."""
    return weights >= _LEAST_WEIGHTS and jax.default_backend() == "cpu" and jax.device_count() == 1


def once_each(
    function: Callable[[jax.Array], jax.Array], ids: jax.Array, share: float
) -> jax.Array:
    """Returns `function(ids)` [A, B, D], which must treat each of the ids [A, B] alone.

    If at most that `share` of the ids are distinct, it is given each of them only once.
    """
    room = 8 * math.ceil(share * ids.size / 8)
    distinct, places = jnp.unique(ids.ravel(), size=room, return_inverse=True)
    # The ids keep two axes, since XLA's matmul for a gradient is slower with one.
    return jax.lax.cond(
        places.max() < room,
        lambda: function(distinct.reshape(2, -1)).reshape(room, -1)[places.reshape(ids.shape)],
        lambda: function(ids),
    )
