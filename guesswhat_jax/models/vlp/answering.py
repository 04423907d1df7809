"""The heads that answer one question: the Oracle (SPIEL paper, A.2.2), and VLP's for VQA."""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.batches import AnswerBatch, QuestionBatch
from guesswhat_jax.models.config import ANSWER_WORDS, ModelConfig
from guesswhat_jax.models.layers import Mlp
from guesswhat_jax.models.vlp.encoder import Encoder
from guesswhat_jax.models.vlp.layout import lay_out_question


class Oracle(nnx.Module):
    """The model that answers Yes, No or N/A to one question about a target."""

    def __init__(self, config: ModelConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = Encoder(config, rngs)
        self.head = Mlp(config, config.width, 2 * config.width, len(ANSWER_WORDS), rngs)

    def answer_logits(
        self, batch: AnswerBatch, length: int, key: jax.Array | None = None
    ) -> jax.Array:
        """Returns the logits [B, 3] of the answers to `question` [B, L] about `target` [B].

        They come from the product of the states of [CLS] and of the target among the candidates.
        """
        target = batch["target"][:, None]
        sequence = lay_out_question(self.config, batch["present"], batch["question"], length)
        target_slot = jnp.take_along_axis(sequence.region_slots, target, axis=1)
        read = jnp.concatenate([jnp.zeros_like(target_slot), target_slot], axis=1)
        states, _ = self.encoder(sequence.slots, batch, read, key)
        return self.head(states[:, 0] * states[:, 1]).astype(jnp.float32)

    def answer_logits_by_candidate(self, batch: QuestionBatch, length: int) -> jax.Array:
        """Returns the logits [B, C, 3] of the answers if each candidate were the target."""
        sequence = lay_out_question(self.config, batch["present"], batch["question"], length)
        read = jnp.pad(sequence.region_slots, [(0, 0), (1, 0)])
        states, _ = self.encoder(sequence.slots, batch, read)
        return self.head(states[:, :1] * states[:, 1:]).astype(jnp.float32)


class Vqa(nnx.Module):
    """The model that answers a question about a whole image, from a fixed list of answers."""

    def __init__(self, config: ModelConfig, answers: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = Encoder(config, rngs)
        self.answerer = Mlp(config, config.width, 2 * config.width, answers, rngs)

    def answer_logits(
        self, batch: QuestionBatch, length: int, key: jax.Array | None = None
    ) -> jax.Array:
        """Returns the logits [B, answers] of the answers to `question` [B, L].

        They come from the product of the states of [CLS] and of the [SEP] after the regions.
        """
        sequence = lay_out_question(self.config, batch["present"], batch["question"], length)
        separator = 1 + batch["present"].sum(1)
        read = jnp.stack([jnp.zeros_like(separator), separator], axis=1)
        states, _ = self.encoder(sequence.slots, batch, read, key)
        return self.answerer(states[:, 0] * states[:, 1]).astype(jnp.float32)
