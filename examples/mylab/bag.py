"""An encoder for the guesser that ignores the order of words."""

import jax
import jax.numpy as jnp
from flax import nnx

from guesswhat_jax.encoders.encoder import DialogueEncoder
from guesswhat_jax.models.batches import GuesserBatch
from guesswhat_jax.models.guesser import GuesserConfig
from guesswhat_jax.models.torch_defaults import torch_embedding, torch_linear
from guesswhat_jax.settings.setting import positive


class BagEncoder(DialogueEncoder):
    """Projects the mean of a dialogue's word vectors."""

    settings = DialogueEncoder.settings | {"model.bag_width": positive(64)}

    def __init__(self, config: GuesserConfig, rngs: nnx.Rngs) -> None:
        self.words = torch_embedding(config.words, config.options.bag_width, rngs)
        self.output = torch_linear(config.options.bag_width, config.width, config.dtype, rngs)

    def __call__(self, batch: GuesserBatch, tokens: jax.Array, key: jax.Array | None) -> jax.Array:
        real = (tokens >= 0)[..., None]
        return jnp.tanh(self.output(self.words(jnp.maximum(tokens, 0)).mean(1, where=real)))
