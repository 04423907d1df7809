"""BERT's post-norm transformer layer, and the small pieces that the models share."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from guesswhat_jax.models.mixed_precision import Linear, UnroundedLinear

IMPOSSIBLE = -1e9  # A logit. Finite, so that a row with nothing possible cannot produce NaN.


class Sizes(Protocol):
    @property
    def width(self) -> int: ...
    @property
    def heads(self) -> int: ...
    @property
    def mlp_width(self) -> int: ...
    @property
    def layer_norm_epsilon(self) -> float: ...
    @property
    def init_scale(self) -> float: ...
    @property
    def dtype(self) -> str: ...


class KeysValues(NamedTuple):
    keys: jax.Array  # [B, heads, T, D / heads]
    values: jax.Array


class Dropout:
    """Dropout for one pass. Without a key it does nothing, which is how models are evaluated.

    A mask hashes each element's index with the key and the call's number. That is the same on every
    mesh, as `jax.random` is, and costs a few operations where that costs over a hundred.
    """

    def __init__(self, rate: float = 0.0, key: jax.Array | None = None) -> None:
        self._rate, self._key, self._calls = rate, key, 0

    def __call__(self, x: jax.Array) -> jax.Array:
        if self._key is None or self._rate == 0:
            return x
        self._calls += 1
        first, second = jax.random.key_data(self._key)[:2]  # Some generators have four.
        index = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        bits = _mix(_mix(index ^ first) + _mix(_mix(second) + np.uint32(self._calls)))
        return jnp.where(bits > np.uint32(self._rate * (2**32 - 1)), x / (1 - self._rate), 0)


def _mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16


def recomputed(wanted: bool, layer: Callable[..., Any], *arguments: Any) -> Any:
    """If `wanted`, the gradient keeps only the layer's inputs, and runs it again."""
    return jax.checkpoint(lambda: layer(*arguments))() if wanted else layer(*arguments)


def linear(
    config: Sizes, inputs: int, outputs: int, rngs: nnx.Rngs, kind: type[Linear] = Linear
) -> Linear:
    init = nnx.initializers.normal(config.init_scale)
    return kind(inputs, outputs, kernel_init=init, dtype=config.dtype, rngs=rngs)


def embedding(config: Sizes, rows: int, rngs: nnx.Rngs) -> nnx.Embed:
    init = nnx.initializers.normal(config.init_scale)
    return nnx.Embed(rows, config.width, embedding_init=init, dtype=jnp.float32, rngs=rngs)


def layer_norm(config: Sizes, rngs: nnx.Rngs) -> nnx.LayerNorm:
    """Its result is float32, so the states that pass from layer to layer are never rounded."""
    return nnx.LayerNorm(
        config.width, epsilon=config.layer_norm_epsilon, dtype=jnp.float32, rngs=rngs
    )


def gelu(x: jax.Array) -> jax.Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def take_rows(states: jax.Array, rows: jax.Array) -> jax.Array:
    """[B, T, D] at [B, K] gives [B, K, D]."""
    return jax.vmap(lambda example, index: example[index])(states, rows)


class Mlp(nnx.Module):
    def __init__(
        self, config: Sizes, inputs: int, hidden: int, outputs: int, rngs: nnx.Rngs
    ) -> None:
        self.hidden = linear(config, inputs, hidden, rngs, UnroundedLinear)
        self.output = linear(config, hidden, outputs, rngs, UnroundedLinear)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.output(jax.nn.relu(self.hidden(x)))


class Attention(nnx.Module):
    """Keys and values are a separate step, so that callers can cache them or read a few rows."""

    def __init__(self, config: Sizes, rngs: nnx.Rngs) -> None:
        self.heads = config.heads
        self.query = linear(config, config.width, config.width, rngs)
        self.key = linear(config, config.width, config.width, rngs)
        self.value = linear(config, config.width, config.width, rngs)
        self.attention_output = linear(config, config.width, config.width, rngs)
        self.attention_norm = layer_norm(config, rngs)

    def keys_values(self, states: jax.Array) -> KeysValues:
        return KeysValues(
            self._split_heads(self.key(states)), self._split_heads(self.value(states))
        )

    def __call__(
        self,
        states: jax.Array,  # [B, K, D]
        context: KeysValues,
        visible: jax.Array,  # [B, K, T] or [B, 1, T] bool
        dropout: Dropout,
    ) -> jax.Array:
        queries = self._split_heads(self.query(states))
        scores = jnp.einsum(
            "bhkd,bhtd->bhkt",
            queries * queries.shape[-1] ** -0.5,
            context.keys,
            preferred_element_type=jnp.float32,
        )
        weights = jax.nn.softmax(jnp.where(visible[:, None], scores, IMPOSSIBLE))
        mixed = jnp.einsum(
            "bhkt,bhtd->bhkd", dropout(weights.astype(queries.dtype)), context.values
        )
        mixed = mixed.swapaxes(1, 2).reshape(states.shape)
        return self.attention_norm(states + dropout(self.attention_output(mixed)))

    def _split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], self.heads, x.shape[2] // self.heads).swapaxes(1, 2)


class TransformerLayer(Attention):
    def __init__(self, config: Sizes, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.mlp_hidden = linear(config, config.width, config.mlp_width, rngs)
        self.mlp_output = linear(config, config.mlp_width, config.width, rngs)
        self.mlp_norm = layer_norm(config, rngs)

    def __call__(
        self, states: jax.Array, context: KeysValues, visible: jax.Array, dropout: Dropout
    ) -> jax.Array:
        states = super().__call__(states, context, visible, dropout)
        return self.mlp_norm(states + dropout(self.mlp_output(gelu(self.mlp_hidden(states)))))
