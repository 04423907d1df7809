"""Embeds a region from its features, class probabilities and geometry (SPIEL paper, A.2.1)."""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.batches import RegionBatch
from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.models.layers import Dropout, Mlp, linear
from guesswhat_jax.models.mixed_precision import UnroundedLinear

_STEPS = (0.2, 0.35, 0.5, 0.65, 0.8)
_RANKS = 4
RELATIVE_GEOMETRY_SIZE = 5 + 4 * len(_STEPS) + 2 * 4 * (_RANKS + 1)


class RegionEmbedding(nnx.Module):
    """A linear embedding [B, R, D] of regions, plus an optional MLP of their relative geometry."""

    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        width = config.width
        self.projection = linear(
            config, config.feature_size + config.classes + 5, width, rngs, UnroundedLinear
        )
        self.relative = (
            Mlp(config, RELATIVE_GEOMETRY_SIZE, width, width, rngs)
            if config.relative_geometry
            else None
        )

    def __call__(self, batch: RegionBatch, dropout: Dropout) -> jax.Array:
        boxes, classes = batch["boxes"], batch["class_probabilities"].astype(jnp.float32)
        area = jnp.prod(jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0), axis=-1, keepdims=True)
        # Detectors differ in scale by orders of magnitude; unit length keeps the parts balanced.
        features = unit_length(batch["features"].astype(jnp.float32))
        embedded = self.projection(jnp.concatenate([features, classes, boxes, area], axis=-1))
        if self.relative is None:
            return embedded
        return embedded + self.relative(relative_geometry(boxes, area, classes, batch["present"]))


def relative_geometry(
    boxes: jax.Array, area: jax.Array, classes: jax.Array, present: jax.Array
) -> jax.Array:
    """Returns features [B, R, size] of where each box lies, and how it ranks within its class.

    The paper has no such features. A small model trained from scratch needs long to learn "second
    from the left" through attention alone.
    """
    centre = (boxes[..., :2] + boxes[..., 2:]) / 2
    measures = jnp.concatenate([centre, boxes[..., 3:], jnp.sqrt(area)], axis=-1)  # [B, R, 4]
    steps = jnp.tanh(12 * (measures[..., None] - jnp.array(_STEPS)))

    classes = unit_length(classes)
    alike = jnp.einsum("brk,bsk->brs", classes, classes) * present[:, None, :]
    gaps = measures[:, :, None] - measures[:, None, :]
    outranks = jnp.concatenate([gaps > 0, gaps < 0], axis=-1)
    ranks = (alike[..., None] * outranks).sum(2)[..., None]  # [B, R, 8, 1]
    one_hot_ranks = jnp.maximum(1 - jnp.abs(ranks - jnp.arange(_RANKS)), 0)
    shares = ranks / jnp.maximum(alike.sum(2) - 1, 1)[..., None, None]

    parts = [2 * boxes - 1, jnp.log(area + 1e-4) / 4 + 1, steps / 2, one_hot_ranks, shares]
    return jnp.concatenate([part.reshape(*present.shape, -1) for part in parts], axis=-1)


def unit_length(x: jax.Array) -> jax.Array:
    """Scales vectors along the last axis to length 1. A zero vector stays zero."""
    return x * jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-12)
