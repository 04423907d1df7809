"""VLP's question answering head, on the same encoder."""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.models.layers import Mlp
from guesswhat_jax.models.vlp.encoder import Encoder
from guesswhat_jax.models.vlp.layout import lay_out_question
from guesswhat_jax.models.vlp.regions import Batch


class Vqa(nnx.Module):
    def __init__(self, config: ModelConfig, answers: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = Encoder(config, rngs)
        self.answerer = Mlp(config, config.width, 2 * config.width, answers, rngs)

    def answer_logits(self, batch: Batch, length: int, key: jax.Array | None = None) -> jax.Array:
        """From the product of the states of [CLS] and of the [SEP] after the regions."""
        sequence = lay_out_question(self.config, batch["present"], batch["question"], length)
        separator = 1 + batch["present"].sum(1)
        read = jnp.stack([jnp.zeros_like(separator), separator], axis=1)
        states, _ = self.encoder(sequence.slots, batch, read, key)
        return self.answerer(states[:, 0] * states[:, 1]).astype(jnp.float32)
