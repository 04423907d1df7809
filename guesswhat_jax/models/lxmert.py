"""LXMERT: a language stack and a vision stack, then layers in which each attends to the other."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.layers import (
    Attention,
    Dropout,
    TransformerLayer,
    embedding,
    layer_norm,
    linear,
    take_rows,
    through_layer,
)
from guesswhat_jax.models.packing import pack, paired


@dataclasses.dataclass(frozen=True)
class LxmertConfig:
    """The sizes and options of an LXMERT."""

    words: int
    feature_size: int
    width: int
    heads: int
    mlp_width: int
    language_layers: int
    vision_layers: int
    cross_layers: int
    dropout: float
    dtype: str = "float32"
    rematerialise: bool = False
    positions: int = 512
    layer_norm_epsilon: float = 1e-12
    init_scale: float = 0.02


class Lxmert(nnx.Module):
    """LXMERT's encoder of words and regions, with its pooler and without its pretraining heads."""

    def __init__(self, config: LxmertConfig, rngs: nnx.Rngs) -> None:
        def stack(layer: type, count: int) -> nnx.List:
            return nnx.List([layer(config, rngs) for _ in range(count)])

        self.config = config
        self.words = embedding(config, config.words, rngs)
        self.positions = embedding(config, config.positions, rngs)
        self.segments = embedding(config, 2, rngs)
        self.embedding_norm = layer_norm(config, rngs)
        self.features = linear(config, config.feature_size, config.width, rngs)
        self.features_norm = layer_norm(config, rngs)
        self.boxes = linear(config, 4, config.width, rngs)
        self.boxes_norm = layer_norm(config, rngs)
        self.language = stack(TransformerLayer, config.language_layers)
        self.vision = stack(TransformerLayer, config.vision_layers)
        self.cross = stack(Attention, config.cross_layers)  # One serves both directions.
        self.cross_language = stack(TransformerLayer, config.cross_layers)
        self.cross_vision = stack(TransformerLayer, config.cross_layers)
        self.pooler = linear(config, config.width, config.width, rngs)

    def __call__(
        self,
        tokens: jax.Array,  # [B, T], negative at padding
        features: jax.Array,  # [B, R, size]
        boxes: jax.Array,  # [B, R, 4]
        present: jax.Array,  # [B, R]
        key: jax.Array | None = None,
        only_pooled: bool = False,  # Spares the last layer every word but [CLS].
        room: int = 0,  # If given, each two texts share a row of this length, as do their states.
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the pooled [CLS] state [B, D], and the states of the words and the regions."""
        dropout, rows = Dropout(self.config.dropout, key), _text_rows(tokens, present, room)
        text = self.words(jnp.maximum(rows.tokens, 0)) + self.positions(rows.positions)
        text = dropout(self.embedding_norm(text + self.segments(jnp.zeros(1, int))))
        seen = self.features_norm(self.features(features)) + self.boxes_norm(self.boxes(boxes))
        seen = dropout(seen / 2)

        def attend(
            layer: Attention, states: jax.Array, to: jax.Array, visible: jax.Array
        ) -> jax.Array:
            saves = self.config.rematerialise
            return through_layer(layer, states, to, visible, dropout.for_a_layer(), None, saves)[0]

        for layer in self.language:
            text = attend(layer, text, text, rows.words_see_words)
        for layer in self.vision:
            seen = attend(layer, seen, seen, present[:, None])
        for cross, language, vision in zip(
            self.cross, self.cross_language, self.cross_vision, strict=True
        ):
            beside = seen.reshape(len(text), -1, seen.shape[2])  # The regions of each row of text.
            text, seen = (
                attend(cross, text, beside, rows.words_see_regions),
                attend(cross, beside, text, rows.regions_see_words).reshape(seen.shape),
            )
            if only_pooled and language is self.cross_language[-1]:
                first, sees = (
                    take_rows(each, rows.starts) for each in (text, rows.words_see_words)
                )
                text = attend(language, first, text, sees)
            else:
                text = attend(language, text, text, rows.words_see_words)
            seen = attend(vision, seen, seen, present[:, None])
        first = text if only_pooled else take_rows(text, rows.starts)
        return jnp.tanh(self.pooler(first.reshape(len(tokens), -1))), text, seen


class _TextRows(NamedTuple):
    tokens: jax.Array  # [rows, T]
    positions: jax.Array
    starts: jax.Array  # [rows, texts in a row] the places of their [CLS]
    words_see_words: jax.Array  # [rows, T, T]
    words_see_regions: jax.Array  # [rows, T, the regions of all its texts]
    regions_see_words: jax.Array


def _text_rows(tokens: jax.Array, present: jax.Array, room: int) -> _TextRows:
    """Returns one text in each row, or two if there is `room`, and what each may attend to."""
    length, regions = tokens.shape[1], present.shape[1]
    if room:
        tokens, present = paired(tokens), paired(present)
    packing = pack(tokens >= 0, room or length)
    example, positions = jnp.divmod(packing.origin, length)
    real, of_regions = packing.filled[:, None], jnp.arange(present.shape[1]) // regions
    own = example[:, :, None] == of_regions
    return _TextRows(
        packing.take(tokens),
        positions,
        packing.destination[:, ::length],
        (example[:, :, None] == example[:, None]) & real,
        own & present[:, None],
        own.swapaxes(1, 2) & real,
    )
