"""VLP's single-stream encoder: one BERT stack over regions and words."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from guesswhat_jax.models.batches import DialogueBatch, RegionBatch, candidates_in
from guesswhat_jax.models.config import ABSENT, ANSWER_WORDS, ModelConfig
from guesswhat_jax.models.layers import (
    Dropout,
    KeysValues,
    Marks,
    TransformerLayer,
    embedding,
    layer_norm,
    recomputed,
    take_rows,
)
from guesswhat_jax.models.vlp import layout
from guesswhat_jax.models.vlp.checkpoint_regions import VlpRegionEmbedding
from guesswhat_jax.models.vlp.regions import RegionEmbedding


class Encoder(nnx.Module):
    """The transformer that all the SPIEL paper's models share, as their attribute `encoder`."""

    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.words = embedding(config, config.tokens.size, rngs)
        self.positions = embedding(config, layout.POSITIONS, rngs)
        self.segments = embedding(config, layout.segment_count(config), rngs)
        if config.turn_embeddings:
            self.turns = embedding(config, config.max_turns + 1, rngs)
            self.answers = embedding(config, len(ANSWER_WORDS) + 1, rngs)
        self.regions = (VlpRegionEmbedding if config.vlp_layout else RegionEmbedding)(config, rngs)
        self.embedding_norm = layer_norm(config, rngs)
        self.layers = nnx.List([TransformerLayer(config, rngs) for _ in range(config.layers)])

    def __call__(
        self, slots: layout.Slots, batch: RegionBatch, read: jax.Array, key: jax.Array | None = None
    ) -> tuple[jax.Array, list[KeysValues]]:
        """Returns the states [B, K, D] at the slots `read`, and each layer's keys and values."""
        dropout = Dropout(self.config.dropout, key)
        regions, marks = self._embed_regions(batch, dropout), None
        if candidates := candidates_in(batch):
            regions = jnp.concatenate([regions, self._embed_regions(candidates, dropout)], axis=1)
            marks = self._answer_marks(slots) if self.config.turn_embeddings else None
        states, visible = dropout(self.embed(slots, regions)), layout.visibility(slots)

        def encode(layer: TransformerLayer, states: jax.Array) -> tuple[jax.Array, KeysValues]:
            context = layer.keys_values(states)
            if layer is not self.layers[-1]:
                return layer(states, context, visible, dropout, marks), context
            # Nothing uses the last layer's other rows.
            rows, sees = take_rows(states, read), take_rows(visible, read)
            its_marks = marks and marks._replace(seen_by=take_rows(marks.seen_by, read))
            return layer(rows, context, sees, dropout, its_marks), context

        cache = []
        for layer in self.layers:
            states, context = recomputed(self.config.rematerialise, encode, layer, states)
            cache.append(context)
        return states, cache

    def states(self, batch: DialogueBatch, length: int, key: jax.Array | None = None) -> jax.Array:
        """Reads whole dialogues. Returns [B, 1 + C, D]: the state of each, and of its candidates.

        A dialogue's is at [CLS], or in the causal layout at the [SEP] after it.
        """
        if self.config.is_causal:
            sequence = layout.lay_out_causally(self.config, batch, length)
            return self(sequence.slots, batch, sequence.query_slots, key)[0]
        history = batch["questions"], batch["answers"]
        sequence = layout.lay_out(self.config, batch["present"], *history, length)
        read = jnp.pad(sequence.region_slots, [(0, 0), (1, 0)])
        return self(sequence.slots, batch, read, key)[0]

    def extend(
        self, slots: layout.Slots, cache: list[KeysValues], start: jax.Array, visible: jax.Array
    ) -> tuple[jax.Array, list[KeysValues]]:
        """Encodes a few text slots against a cache, writing them into it from `start`."""

        def write(old: jax.Array, new: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_slice_in_dim(old, new, start, axis=2)

        states = self.embed(slots)
        extended = []
        for layer, cached in zip(self.layers, cache, strict=True):
            extended.append(jax.tree.map(write, cached, layer.keys_values(states)))
            states = layer(states, extended[-1], visible, Dropout())
        return states, extended

    def embed(self, slots: layout.Slots, regions: jax.Array | None = None) -> jax.Array:
        """Returns the input [B, T, D] of the first layer."""
        content = self.words(slots.token) + self.positions(slots.position)
        if self.config.turn_embeddings:
            answers = jnp.where(layout.is_unanswered(slots), ABSENT, slots.answer)
            content += self.turns(slots.turn) + self.answers(answers - ABSENT)
        if regions is not None:
            # Regions take no position, so their order carries nothing.
            is_region = slots.region[..., None] != ABSENT
            content = jnp.where(is_region, take_rows(regions, slots.region), content)
        return self.embedding_norm(content + self.segments(slots.segment))

    def _answer_marks(self, slots: layout.Slots) -> Marks:
        """A causal word cannot carry its answer, so only the candidates see it marked with that."""
        kinds = jnp.arange(len(ANSWER_WORDS))
        marked = layout.is_unanswered(slots)[..., None] & (slots.answer[..., None] == kinds)
        # At half the size of the normalised states that they are added to.
        vectors = self.answers(kinds - ABSENT) * (0.5 / self.config.init_scale)
        return Marks(vectors, marked, slots.role == layout.Role.CANDIDATE)

    def _embed_regions(self, batch: RegionBatch, dropout: Dropout) -> jax.Array:
        """A region that carries its label's word embeddings can be named by copying them."""
        regions, labels = self.regions(batch, dropout), self.config.label_pieces
        if not labels:
            return regions
        owners = np.repeat(np.arange(len(labels)), [len(pieces) for pieces in labels])
        spelling = owners == np.arange(len(labels))[:, None]
        weights = (spelling / np.sqrt(spelling.sum(1, keepdims=True))).astype(regions.dtype)
        names = weights @ self.words(jnp.asarray(np.concatenate(labels)))
        return regions + batch["class_probabilities"].astype(regions.dtype) @ names
