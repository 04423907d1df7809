"""LXMERT: a language stack and a vision stack, then layers in which each attends to the other."""

import dataclasses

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
    recomputed,
)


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
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the pooled [CLS] state [B, D], and the states of the words and the regions."""
        dropout = Dropout(self.config.dropout, key)
        real_words, real_regions = (tokens >= 0)[:, None], present[:, None]
        text = self.words(jnp.maximum(tokens, 0)) + self.positions(jnp.arange(tokens.shape[1]))
        text = dropout(self.embedding_norm(text + self.segments(jnp.zeros(1, int))))
        seen = self.features_norm(self.features(features)) + self.boxes_norm(self.boxes(boxes))
        seen = dropout(seen / 2)

        def attend(
            layer: Attention, states: jax.Array, to: jax.Array, real: jax.Array
        ) -> jax.Array:
            return recomputed(
                self.config.rematerialise,
                lambda: layer(states, layer.keys_values(to), real, dropout),
            )

        for layer in self.language:
            text = attend(layer, text, text, real_words)
        for layer in self.vision:
            seen = attend(layer, seen, seen, real_regions)
        for cross, language, vision in zip(
            self.cross, self.cross_language, self.cross_vision, strict=True
        ):
            text, seen = (
                attend(cross, text, seen, real_regions),
                attend(cross, seen, text, real_words),
            )
            rows = 1 if only_pooled and language is self.cross_language[-1] else None
            text = attend(language, text[:, :rows], text, real_words)
            seen = attend(vision, seen, seen, real_regions)
        return jnp.tanh(self.pooler(text[:, 0])), text, seen
