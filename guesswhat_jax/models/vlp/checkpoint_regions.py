"""The region embedding of VLP's released checkpoint, which is not the one in the SPIEL paper."""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.batches import RegionBatch
from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.models.layers import Dropout, Mlp, linear
from guesswhat_jax.models.mixed_precision import UnroundedLinear


class VlpRegionEmbedding(nnx.Module):
    """An embedding [B, R, D] of regions that adds a content part to a geometry and class part."""

    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        self.reads_confidences = config.confidences
        self.content = Mlp(config, config.feature_size, config.feature_size, config.width, rngs)
        self.geometry = linear(config, 6 + 1 + config.classes, config.width, rngs, UnroundedLinear)

    def __call__(self, batch: RegionBatch, dropout: Dropout) -> jax.Array:
        # VLP scales each axis by the furthest that a box reaches, and not by the image's size.
        boxes = batch["boxes"] * batch["present"][..., None]
        reach = jnp.tile(boxes[..., 2:].max(1, keepdims=True), 2)
        boxes = boxes / jnp.maximum(reach, 1e-8)
        area = jnp.maximum(jnp.prod(boxes[..., 2:] - boxes[..., :2], axis=-1, keepdims=True), 0)
        classes = batch["class_probabilities"].astype(jnp.float32)
        confidence = classes.max(-1, keepdims=True, initial=0)
        if self.reads_confidences:
            confidence = batch.get("confidences", confidence).astype(jnp.float32)
        background = jnp.maximum(1 - classes.sum(-1, keepdims=True), 0)
        groups = [boxes, area, confidence], [background, classes]
        described = [
            jax.nn.standardize(jnp.concatenate(group, axis=-1), epsilon=1e-5) for group in groups
        ]
        content = self.content(batch["features"].astype(jnp.float32))
        geometry = self.geometry(jnp.concatenate(described, axis=-1))
        return dropout(jax.nn.relu(content)) + dropout(jax.nn.relu(geometry))
