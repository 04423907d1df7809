"""The listener: an Oracle that reads questions and labels with a pretrained text encoder.

It is in neither paper. One pass gives the answer for every candidate.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from guesswhat_jax.models.config import ABSENT, ANSWER_WORDS
from guesswhat_jax.models.layers import (
    Dropout,
    Mlp,
    TransformerLayer,
    embedding,
    layer_norm,
    linear,
    through_layer,
)
from guesswhat_jax.models.packing import pack
from guesswhat_jax.models.vlp.layout import POSITIONS
from guesswhat_jax.models.vlp.regions import RELATIVE_GEOMETRY_SIZE, relative_geometry

AROUND_A_QUESTION = 2  # [CLS] and [SEP].
_QUIETER = 0.3  # Wide inputs are scaled down, or each of Adam's steps would move too much.
_TOWARDS_YES = np.array([0.5, -0.5, 0], np.float32)
_ROLES, _RELATIONS = 8, 14  # That a landmark can have in a question, and that two boxes can have.


@dataclasses.dataclass(frozen=True)
class Stack:
    """The sizes of some transformer layers."""

    width: int
    layers: int
    heads: int
    mlp_width: int
    dtype: str
    layer_norm_epsilon: float = 1e-12
    init_scale: float = 0.02


@dataclasses.dataclass(frozen=True)
class ListenerConfig:
    """Everything that fixes a listener's shape."""

    words: int
    cls: int
    sep: int
    text_width: int
    text_layers: int
    text_heads: int
    text_mlp_width: int
    layer_norm_epsilon: float
    width: int
    layers: int
    heads: int
    dropout: float
    max_question_tokens: int
    max_label_tokens: int
    dtype: str = "float32"
    rematerialise: bool = False

    @property
    def text(self) -> Stack:
        """The pretrained layers, which read the question and the labels."""
        sizes = self.text_width, self.text_layers, self.text_heads, self.text_mlp_width
        return Stack(*sizes, self.dtype, self.layer_norm_epsilon)

    @property
    def joint(self) -> Stack:
        """The new layers, in which candidates see each other and the question."""
        return Stack(self.width, self.layers, self.heads, 2 * self.width, self.dtype)


class Text(NamedTuple):
    """A question and the labels of its scene, as one sequence."""

    tokens: jax.Array  # [B, T]
    positions: jax.Array
    owners: jax.Array  # The candidate whose label a token is of, or -1 in the question.
    filled: jax.Array


class TextEncoder(nnx.Module):
    """The first layers of a BERT. Each label sees the question and itself, as a second sentence."""

    def __init__(self, config: ListenerConfig, rngs: nnx.Rngs) -> None:
        self.config, text = config, config.text
        self.words = embedding(text, config.words, rngs)
        self.positions = embedding(text, POSITIONS, rngs)
        self.segments = embedding(text, 2, rngs)
        self.embedding_norm = layer_norm(text, rngs)
        # Not called "layers", which Muon would take from Adam.
        self.blocks = nnx.List([TransformerLayer(text, rngs) for _ in range(text.layers)])

    def __call__(self, text: Text, dropout: Dropout) -> jax.Array:
        """Returns the states [B, T, D]."""
        of_a_label = text.owners >= 0
        states = self.words(text.tokens) + self.positions(text.positions)
        states = dropout(self.embedding_norm(states + self.segments(of_a_label.astype(int))))
        same = text.owners[:, :, None] == text.owners[:, None]
        visible = text.filled[:, None] & (same | ~of_a_label[:, None])
        saves = self.config.rematerialise
        for layer in self.blocks:
            states, _ = through_layer(
                layer, states, states, visible, dropout.for_a_layer(), None, saves
            )
        return states


class Joint(nnx.Module):
    """Joins what the text says of each candidate with where it lies among the others."""

    def __init__(self, config: ListenerConfig, rngs: nnx.Rngs) -> None:
        sizes, width, given = config.joint, config.width, config.text_width
        self.words, self.labels = (linear(sizes, given, width, rngs) for _ in range(2))
        # Pretrained vectors hardly tell "left" from "right", so words also get new ones.
        self.keywords = nnx.Embed(
            config.words, width, embedding_init=nnx.initializers.zeros, rngs=rngs
        )
        self.geometry = Mlp(sizes, RELATIVE_GEOMETRY_SIZE, 2 * width, width, rngs)
        self.wanted = linear(sizes, 2 * given, width, rngs)
        self.roles = linear(sizes, given, _ROLES, rngs)
        self.landmarks = linear(sizes, _ROLES * _RELATIONS, width, rngs)
        self.words_norm, self.geometry_norm, self.norm = (layer_norm(sizes, rngs) for _ in range(3))
        self.layers = nnx.List([TransformerLayer(sizes, rngs) for _ in range(sizes.layers)])
        self.head = Mlp(sizes, width, width, len(ANSWER_WORDS), rngs)

    def __call__(self, text: Text, read: jax.Array, batch: Any, dropout: Dropout) -> jax.Array:
        """Returns the logits [B, C, 3], given the states that the text encoder has `read`."""
        words, asked = _QUIETER * read, text.filled & (text.owners < 0)
        its_own = text.filled[:, None] & (text.owners[:, None] == batch["namesake"][..., None])
        labels = its_own / jnp.maximum(its_own.sum(2, keepdims=True), 1) @ words
        keywords = self.keywords(text.tokens) * asked[..., None]
        boxes, present = batch["boxes"], batch["present"]
        area = jnp.prod(boxes[..., 2:] - boxes[..., :2], axis=-1, keepdims=True)
        alike = jax.nn.one_hot(batch["namesake"], present.shape[1])
        place = self.geometry_norm(self.geometry(relative_geometry(boxes, area, alike, present)))
        gist = jnp.einsum("bt,btd->bd", asked / asked.sum(1, keepdims=True), words)
        both = jnp.concatenate([labels, jnp.broadcast_to(gist[:, None], labels.shape)], axis=-1)
        # A label's state says whether the question names it, as in "next to the dog".
        roles = jax.nn.sigmoid(self.roles(labels) - 2) * present[..., None]
        nearby = jnp.einsum("bcdf,bdk->bcfk", _relations(boxes), roles)
        nearby = self.landmarks(jnp.tanh(nearby).reshape(*present.shape, -1))
        match = place * (self.wanted(both) + keywords.sum(1, keepdims=True))
        states = self.norm(self.labels(labels) + _QUIETER * place + match + nearby)

        words = self.words_norm(self.words(words) + keywords)
        visible = jnp.concatenate([present, asked], axis=1)[:, None]
        for layer in self.layers:
            attended = jnp.concatenate([states, words], axis=1)
            states, _ = through_layer(layer, states, attended, visible, dropout.for_a_layer())
        # A short way from a place to a Yes, without which places are learnt only very late.
        fit = match.sum(2, keepdims=True) * match.shape[2] ** -0.5
        return self.head(states).astype(jnp.float32) + fit * _TOWARDS_YES


class Listener(nnx.Module):
    """The model that answers one question about every candidate."""

    def __init__(self, config: ListenerConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder, self.joint = TextEncoder(config, rngs), Joint(config, rngs)

    def answer_logits_by_candidate(
        self, batch: Any, length: int, key: jax.Array | None = None
    ) -> jax.Array:
        """Returns the logits [B, C, 3] of the answers if each candidate were the target."""
        text, dropout = _lay_out(self.config, batch, length), Dropout(self.config.dropout, key)
        return self.joint(text, self.encoder(text, dropout), batch, dropout)


def _lay_out(config: ListenerConfig, batch: Any, length: int) -> Text:
    """[CLS], the question, [SEP], and then each distinct label once."""
    question, labels = batch["question"], batch["label_tokens"]
    rows, _, pieces = labels.shape
    first, last = (jnp.full((rows, 1), token) for token in (config.cls, config.sep))
    tokens = jnp.concatenate([first, question, last, labels.reshape(rows, -1)], axis=1)
    packing = pack(tokens != ABSENT, length)
    owners, piece = jnp.divmod(packing.origin - question.shape[1] - AROUND_A_QUESTION, pieces)
    # Every label starts at one position, so their order carries nothing.
    after = (question != ABSENT).sum(1, keepdims=True) + AROUND_A_QUESTION
    positions = jnp.where(owners < 0, jnp.arange(length), after + piece)
    return Text(packing.take(tokens), positions, jnp.maximum(owners, -1), packing.filled)


def _relations(boxes: jax.Array) -> jax.Array:
    """[B, C, C, relations] from 0 to 1: how each box lies to each other one."""
    a, b = jnp.moveaxis(boxes[:, :, None], -1, 0), jnp.moveaxis(boxes[:, None], -1, 0)
    x, y = ((a[n] + a[n + 2] - b[n] - b[n + 2]) / 2 for n in (0, 1))
    across, down = (jnp.minimum(a[n + 2], b[n + 2]) - jnp.maximum(a[n], b[n]) for n in (0, 1))
    overlap = jnp.maximum(across, 0) * jnp.maximum(down, 0)
    inside, around = (overlap / ((s[2] - s[0]) * (s[3] - s[1]) + 1e-6) for s in (a, b))
    gap = jnp.maximum(-jnp.minimum(across, down), 0)
    near = jnp.exp(-gap / 0.1)
    left, above, before = (jax.nn.sigmoid(30 * each) for each in (-x, -y, a[3] - b[3]))
    sides = [left, 1 - left, above, 1 - above, before, 1 - before]
    found = [inside, around, near, jnp.exp(-gap / 0.02), *sides[:4], *(near * s for s in sides)]
    return jnp.stack(found, axis=-1) * ~jnp.eye(boxes.shape[1], dtype=bool)[..., None]
