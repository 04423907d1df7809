"""DETR (Carion et al., 2020): a ResNet and a transformer, whose queries each find one object."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.layers import (
    Attention,
    Dropout,
    KeysValues,
    Mlp,
    embedding,
    layer_norm,
    linear,
)
from guesswhat_jax.models.resnet import ResNetConfig

_LONGEST_WAVE = 10_000


@dataclasses.dataclass(frozen=True)
class DetrConfig:
    """Everything that fixes a detector's shape."""

    backbone: ResNetConfig
    width: int
    heads: int
    mlp_width: int
    encoder_layers: int
    decoder_layers: int
    queries: int
    labels: tuple[str, ...]  # By category id.
    layer_norm_epsilon: float = 1e-5
    init_scale: float = 0.02
    dtype: str = "float32"

    def build(self, rngs: nnx.Rngs) -> "Detr":
        """Returns a detector of these sizes, with random weights."""
        return Detr(self, rngs)


class Queries(NamedTuple):
    """What each query has found."""

    logits: jax.Array  # [B, Q, labels + 1], of which the last is for no object
    boxes: jax.Array  # [B, Q, 4]: centre and size, as fractions of the image
    states: jax.Array  # [B, Q, D]


class Placed(NamedTuple):
    """Some states, with the embeddings of their places and the mask of those that are real."""

    states: jax.Array  # [B, T, D]
    places: jax.Array
    real: jax.Array  # [B, T]


class Layer(nnx.Module):
    """Attention, for a decoder also to the image, and then an MLP. Each is followed by a norm."""

    def __init__(self, config: DetrConfig, sees_the_image: bool, rngs: nnx.Rngs) -> None:
        self.own = Attention(config, rngs)
        self.image = Attention(config, rngs) if sees_the_image else None
        self.mlp = Mlp(config, config.width, config.mlp_width, config.width, rngs)
        self.norm = layer_norm(config, rngs)

    def __call__(self, given: Placed, image: Placed) -> Placed:
        states = _attend(self.own, given, given)
        if self.image is not None:
            states = _attend(self.image, given._replace(states=states), image)
        return given._replace(states=self.norm(states + self.mlp(states)))


class Detr(nnx.Module):
    """The detector. A photograph gets the same result however it is padded."""

    def __init__(self, config: DetrConfig, rngs: nnx.Rngs) -> None:
        width = self.width = config.width
        self.backbone = config.backbone.build(rngs)
        self.projection = linear(config, config.backbone.hidden_sizes[-1], width, rngs)
        self.encoder = nnx.List([Layer(config, False, rngs) for _ in range(config.encoder_layers)])
        self.decoder = nnx.List([Layer(config, True, rngs) for _ in range(config.decoder_layers)])
        self.queries, self.norm = embedding(config, config.queries, rngs), layer_norm(config, rngs)
        self.classes = linear(config, width, len(config.labels) + 1, rngs)
        self.box_input = linear(config, width, width, rngs)
        self.box = Mlp(config, width, width, 4, rngs)

    def __call__(self, pixels: jax.Array, sizes: jax.Array) -> Queries:
        """Takes RGB bytes [B, H, W, 3], and the height and width [B, 2] of what is not padding."""
        rows, columns = (jnp.arange(n) < sizes[:, [k]] for k, n in enumerate(pixels.shape[1:3]))
        inside = rows[:, :, None, None] & columns[:, None, :, None]
        features, inside = self.backbone.feature_map(pixels, inside)
        cells = self.projection(features), _waves(inside[..., 0], self.width), inside[..., 0]
        image = Placed(*(each.reshape(len(each), -1, *each.shape[3:]) for each in cells))
        for layer in self.encoder:
            image = layer(image, image)

        places = jnp.tile(self.queries.embedding[...], (len(pixels), 1, 1))
        found = Placed(jnp.zeros_like(places), places, jnp.ones(places.shape[:2], bool))
        for layer in self.decoder:
            found = layer(found, image)
        states = self.norm(found.states)
        boxes = jax.nn.sigmoid(self.box(jax.nn.relu(self.box_input(states))))
        return Queries(self.classes(states), boxes, states)


def _attend(attention: Attention, asking: Placed, seen: Placed) -> jax.Array:
    """Places are added to the queries and keys of every layer, and never to the values."""
    keys = attention.keys_values(seen.states + seen.places).keys
    context = KeysValues(keys, attention.keys_values(seen.states).values)
    return attention(asking.states, context, seen.real[:, None], Dropout(), places=asking.places)


def _waves(inside: jax.Array, width: int) -> jax.Array:
    """Sines and cosines [B, H, W, width] of each cell's row and column, as shares of the image."""
    lengths = _LONGEST_WAVE ** (jnp.arange(width // 4) / (width // 4))
    halves = []
    for axis in (1, 2):
        counts = inside.cumsum(axis)
        shares = counts / (counts.max(axis, keepdims=True) + 1e-6)
        angles = 2 * jnp.pi * shares[..., None] / lengths
        halves.append(jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(*inside.shape, -1))
    return jnp.concatenate(halves, -1)
