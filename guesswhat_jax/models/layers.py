"""BERT's post-norm transformer layer, and the small pieces that the models share."""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from guesswhat_jax.models.mixed_precision import Linear, UnroundedLinear

IMPOSSIBLE = -1e9  # A logit. Finite, so that a row with nothing possible cannot produce NaN.
_MASKS_OF_A_LAYER = 3


class Sizes(Protocol):
    """The settings that these layers read from a model's config."""

    @property
    def width(self) -> int:
        """The width D of the states."""

    @property
    def heads(self) -> int:
        """The number of attention heads, which must divide the width."""

    @property
    def mlp_width(self) -> int:
        """The width of the hidden layer in a transformer layer's MLP."""

    @property
    def layer_norm_epsilon(self) -> float:
        """The constant that a layer norm adds to the variance."""

    @property
    def init_scale(self) -> float:
        """The standard deviation of the initial weights."""

    @property
    def dtype(self) -> str:
        """The type that matmuls run in, "float32" or "bfloat16"."""


class KeysValues(NamedTuple):
    """One layer's attention keys and values, split by head."""

    keys: jax.Array  # [B, heads, T, D / heads]
    values: jax.Array


class Marks(NamedTuple):
    """Vectors that are added to some states, but only as some rows attend to them."""

    vectors: jax.Array  # [M, D]
    of_columns: jax.Array  # [B, T, M] one-hot, or zero for a state without a mark
    seen_by: jax.Array  # [B, K] bool

    def for_rows(self, rows: jax.Array) -> "Marks":
        """Returns them as only some rows [B, K] see them."""
        return self._replace(seen_by=take_rows(self.seen_by, rows))


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Dropout:
    """Dropout for one pass. Without a key it does nothing, which is how models are evaluated.

    A mask hashes each element's index with the key and the call's number. That is the same on every
    mesh, as `jax.random` is, and costs a few operations where that costs over a hundred.
    """

    rate: float = dataclasses.field(default=0.0, metadata={"static": True})
    key: jax.Array | None = None
    calls: Any = dataclasses.field(default_factory=np.uint32)

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.key is None or self.rate == 0:
            return x
        self.calls = self.calls + np.uint32(1)
        first, second = jax.random.key_data(self.key)[:2]  # Some generators have four.
        index = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        bits = _mix(_mix(index ^ first) + _mix(_mix(second) + self.calls))
        return jnp.where(bits > np.uint32(self.rate * (2**32 - 1)), x / (1 - self.rate), 0)

    def for_a_layer(self) -> "Dropout":
        """Returns a copy for one layer's masks, which this one then passes over."""
        copy = dataclasses.replace(self)
        self.calls = self.calls + np.uint32(_MASKS_OF_A_LAYER)
        return copy


def _mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16


def linear(
    config: Sizes, inputs: int, outputs: int, rngs: nnx.Rngs, kind: type[Linear] = Linear
) -> Linear:
    """Returns a linear layer that starts as BERT's do, with normal weights and zero bias."""
    init = nnx.initializers.normal(config.init_scale)
    return kind(inputs, outputs, kernel_init=init, dtype=config.dtype, rngs=rngs)


def embedding(config: Sizes, rows: int, rngs: nnx.Rngs) -> nnx.Embed:
    """Returns a float32 embedding table [rows, D] that starts with normal weights."""
    init = nnx.initializers.normal(config.init_scale)
    return nnx.Embed(rows, config.width, embedding_init=init, dtype=jnp.float32, rngs=rngs)


def layer_norm(config: Sizes, rngs: nnx.Rngs) -> nnx.LayerNorm:
    """Returns a layer norm in float32, so the states between layers are never rounded."""
    return nnx.LayerNorm(
        config.width, epsilon=config.layer_norm_epsilon, dtype=jnp.float32, rngs=rngs
    )


def gelu(x: jax.Array) -> jax.Array:
    """Returns the exact GELU that BERT uses, and not its tanh approximation."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def take_rows(states: jax.Array, rows: jax.Array) -> jax.Array:
    """Returns the states [B, K, D] found in `states` [B, T, D] at the positions `rows` [B, K]."""
    return jax.vmap(lambda example, index: example[index])(states, rows)


class Mlp(nnx.Module):
    """Two linear layers with a ReLU between them, which stay in float32 in any model."""

    def __init__(
        self, config: Sizes, inputs: int, hidden: int, outputs: int, rngs: nnx.Rngs
    ) -> None:
        self.hidden = linear(config, inputs, hidden, rngs, UnroundedLinear)
        self.output = linear(config, hidden, outputs, rngs, UnroundedLinear)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.output(jax.nn.relu(self.hidden(x)))


class Attention(nnx.Module):
    """Multi-head attention, followed by a residual connection and a layer norm.

    Keys and values are a separate step, so that callers can cache them or read a few rows.
    """

    def __init__(self, config: Sizes, rngs: nnx.Rngs) -> None:
        self.heads = config.heads
        self.query = linear(config, config.width, config.width, rngs)
        self.key = linear(config, config.width, config.width, rngs)
        self.value = linear(config, config.width, config.width, rngs)
        self.attention_output = linear(config, config.width, config.width, rngs)
        self.attention_norm = layer_norm(config, rngs)

    def keys_values(self, states: jax.Array) -> KeysValues:
        """Returns the keys and values of the states [B, T, D] that are to be attended to."""
        return KeysValues(
            self._split_heads(self.key(states)), self._split_heads(self.value(states))
        )

    def __call__(
        self,
        states: jax.Array,  # [B, K, D]
        context: KeysValues,
        visible: jax.Array,  # [B, K, T] or [B, 1, T] bool
        dropout: Dropout,
        marks: Marks | None = None,
        places: jax.Array | None = None,  # Added to the states only to make their queries.
    ) -> jax.Array:
        queries = self._split_heads(self.query(states if places is None else states + places))
        queries *= queries.shape[-1] ** -0.5
        if marks is None:
            mixed = _attend(queries, context, visible, dropout)
        else:
            mixed = self._attend_with_marks(queries, context, visible, dropout, marks)
        mixed = mixed.swapaxes(1, 2).reshape(states.shape)
        return self.attention_norm(states + dropout(self.attention_output(mixed)))

    def _attend_with_marks(
        self,
        queries: jax.Array,
        context: KeysValues,
        visible: jax.Array,
        dropout: Dropout,
        marks: Marks,
    ) -> jax.Array:
        """Keys and values are linear in a state, so a mark's share can ride on M more channels."""
        keys, values = (each[0] for each in self.keys_values(marks.vectors[None]))
        sees, count = marks.seen_by[:, None, :, None], len(marks.vectors)
        which = jnp.repeat(marks.of_columns[:, None], self.heads, 1).astype(queries.dtype)
        wider = jax.tree.map(lambda each: jnp.concatenate([each, which], -1), context)
        bonus = sees * jnp.einsum("bhkd,hmd->bhkm", queries, keys)
        mixed = _attend(jnp.concatenate([queries, bonus], -1), wider, visible, dropout)
        return mixed[..., :-count] + sees * jnp.einsum(
            "bhkm,hmd->bhkd", mixed[..., -count:], values
        )

    def _split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], self.heads, x.shape[2] // self.heads).swapaxes(1, 2)


def _attend(
    queries: jax.Array, context: KeysValues, visible: jax.Array, dropout: Dropout
) -> jax.Array:
    scores = jnp.einsum(
        "bhkd,bhtd->bhkt", queries, context.keys, preferred_element_type=jnp.float32
    )
    # Added and not selected, which spares the gradient a pass over the scores.
    weights = jax.nn.softmax(scores + jnp.where(visible[:, None], 0, IMPOSSIBLE))
    return jnp.einsum("bhkt,bhtd->bhkd", dropout(weights.astype(queries.dtype)), context.values)


class TransformerLayer(Attention):
    """BERT's layer: attention and then a GELU MLP, each with its residual and layer norm."""

    def __init__(self, config: Sizes, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.mlp_hidden = linear(config, config.width, config.mlp_width, rngs)
        self.mlp_output = linear(config, config.mlp_width, config.width, rngs)
        self.mlp_norm = layer_norm(config, rngs)

    def __call__(
        self,
        states: jax.Array,
        context: KeysValues,
        visible: jax.Array,
        dropout: Dropout,
        marks: Marks | None = None,
        places: jax.Array | None = None,
    ) -> jax.Array:
        states = super().__call__(states, context, visible, dropout, marks, places)
        return self.mlp_norm(states + dropout(self.mlp_output(gelu(self.mlp_hidden(states)))))


@functools.partial(jax.jit, static_argnames="rematerialise")
def through_layer(
    layer: Attention,
    states: jax.Array,  # [B, K, D]
    attended: jax.Array,  # [B, T, D]
    visible: jax.Array,
    dropout: Dropout,
    marks: Marks | None = None,
    rematerialise: bool = False,
) -> tuple[jax.Array, KeysValues]:
    """Returns the layer's output for `states`, and its keys and values of those `attended` to.

    Under `jit`, all the layers of a stack share one trace. With `rematerialise`, the gradient keeps
    only the layer's inputs, and runs the layer again.
    """

    def run() -> tuple[jax.Array, KeysValues]:
        context = layer.keys_values(attended)
        return layer(states, context, visible, dataclasses.replace(dropout), marks), context

    return jax.checkpoint(run)() if rematerialise else run()
