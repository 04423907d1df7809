"""CompGuessWhat?!'s probe: one linear layer on the state of a finished dialogue."""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.models.batches import DialogueBatch
from guesswhat_jax.models.config import ModelConfig
from guesswhat_jax.models.torch_defaults import torch_linear
from guesswhat_jax.models.vlp.encoder import Encoder
from guesswhat_jax.models.vlp.layout import lay_out


class Probe(nnx.Module):
    """An encoder, and the linear layer `probe` that turns its state into attribute logits."""

    def __init__(self, config: ModelConfig, attributes: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = Encoder(config, rngs)
        self.probe = torch_linear(config.width, attributes, "float32", rngs)

    def dialogue_state(self, batch: DialogueBatch, length: int) -> jax.Array:
        """Returns the state [B, D] of the whole dialogue, given the candidates."""
        if self.config.is_causal:
            return self.encoder.states(batch, length)[:, 0]
        sequence = lay_out(
            self.config, batch["present"], batch["questions"], batch["answers"], length
        )
        first = jnp.zeros((len(batch["present"]), 1), int)
        return self.encoder(sequence.slots, batch, first)[0][:, 0]
