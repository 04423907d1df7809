"""An LSTM with PyTorch's parameters and gate order.

Only the recurrence runs step by step. The input projection and the recurrent weights' gradient are
each one large matmul outside the scan, which autodiff would not find for the gradient.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from guesswhat_jax.models.few_rows import are_few, weights_times
from guesswhat_jax.models.mixed_precision import summed_outer_products
from guesswhat_jax.models.torch_defaults import torch_linear

_Saved = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


class Lstm(nnx.Module):
    """A one-layer, one-way LSTM that starts from a zero state and takes time as its first axis."""

    def __init__(self, inputs: int, width: int, dtype: str, rngs: nnx.Rngs) -> None:
        self.input = torch_linear(inputs, 4 * width, dtype, rngs, fan_in=width)
        self.recurrent = torch_linear(width, 4 * width, dtype, rngs)

    def __call__(self, projected: jax.Array) -> jax.Array:
        """Returns the state after every step [T, B, width], for `projected` inputs."""
        return _recur(jnp.dtype(self.input.dtype), projected, self.recurrent.kernel[...])

    def projected(self, inputs: jax.Array) -> jax.Array:
        """Returns what the inputs [..., inputs] and the biases add to the gates [..., 4 width]."""
        assert self.recurrent.bias is not None
        return self.input(inputs).astype(jnp.float32) + self.recurrent.bias


def _cell(gates: jax.Array, memory: jax.Array) -> tuple[jax.Array, jax.Array]:
    write, keep, content, read = jnp.split(gates, 4, axis=-1)
    memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(write) * jnp.tanh(content)
    return jax.nn.sigmoid(read) * jnp.tanh(memory), memory


def _times(kernel: jax.Array, rows: int) -> Callable[[jax.Array], jax.Array]:
    """Returns the product of so many rows with `kernel`, laid out once for all the steps."""
    if are_few(rows, min(kernel.shape)):
        weights = kernel.T
        return lambda x: weights_times(weights, x.astype(kernel.dtype))
    return lambda x: jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(dtype: np.dtype, projected: jax.Array, kernel: jax.Array) -> jax.Array:
    """Only its matmuls are in `dtype`."""
    return _forward(dtype, projected, kernel)[0]


def _forward(dtype: np.dtype, projected: jax.Array, kernel: jax.Array) -> tuple[jax.Array, _Saved]:
    kernel = kernel.astype(dtype)
    times_kernel = _times(kernel, projected.shape[1])

    def step(carry: tuple[jax.Array, jax.Array], given: jax.Array) -> tuple[tuple, tuple]:
        gates = given + times_kernel(carry[0])
        state, memory = _cell(gates, carry[1])
        return (state, memory), (state, gates, carry[1])

    zeros = jnp.zeros((projected.shape[1], len(kernel)), jnp.float32)
    _, (states, gates, memories) = jax.lax.scan(step, (zeros, zeros), projected)
    return states, (states, gates, memories, kernel)


def _backward(dtype: np.dtype, saved: _Saved, d_states: jax.Array) -> tuple[jax.Array, jax.Array]:
    states, gates, memories, kernel = saved
    times_transposed = _times(kernel.T, states.shape[1])

    def step(carry: tuple[jax.Array, jax.Array], given: tuple) -> tuple[tuple, jax.Array]:
        d_state, *cell_inputs = given
        d_gates, d_memory = jax.vjp(_cell, *cell_inputs)[1]((d_state + carry[0], carry[1]))
        return (times_transposed(d_gates), d_memory), d_gates

    zeros = jnp.zeros_like(states[0])
    _, d_gates = jax.lax.scan(step, (zeros, zeros), (d_states, gates, memories), reverse=True)
    return d_gates, summed_outer_products(states[:-1].astype(dtype), d_gates[1:].astype(dtype))


_recur.defvjp(_forward, _backward)
