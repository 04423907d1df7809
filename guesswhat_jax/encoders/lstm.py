"""The ensembles paper's LSTM encoders: the blind one, and V-LSTM."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

from guesswhat_jax.encoders.encoder import DialogueEncoder
from guesswhat_jax.models.batches import GuesserBatch
from guesswhat_jax.models.guesser import GuesserConfig, scaled
from guesswhat_jax.models.layers import Dropout
from guesswhat_jax.models.lstm import Lstm
from guesswhat_jax.models.repeats import once_each, spares_repeats
from guesswhat_jax.models.torch_defaults import torch_embedding, torch_linear
from guesswhat_jax.settings.setting import Settings, positive, share

_DISTINCT_WORDS = 0.2  # A batch of 64 human dialogues has about 0.13 for each of its tokens.


class LstmEncoder(DialogueEncoder):
    """Projects the LSTM's last state."""

    settings: ClassVar[Settings] = {
        "model.word_width": positive(512),
        "model.lstm_width": positive(1024),
        "model.image_dropout": share(0.5),
    }
    length_buckets = 12

    def __init__(self, config: GuesserConfig, rngs: nnx.Rngs) -> None:
        self.config, sizes = config, config.options
        self.words = torch_embedding(config.words, sizes.word_width, rngs)
        self.lstm = Lstm(sizes.word_width, sizes.lstm_width, config.dtype, rngs)
        inputs = sizes.lstm_width + config.image_size * ("image" in self.reads)
        self.output = torch_linear(inputs, config.width, config.dtype, rngs)

    def __call__(self, batch: GuesserBatch, tokens: jax.Array, key: jax.Array | None) -> jax.Array:
        def project(words: jax.Array) -> jax.Array:
            return self.lstm.projected(self.words(words))

        words, spares = jnp.maximum(tokens, 0).T, spares_repeats(self.lstm.input.kernel[...].size)
        states = self.lstm(once_each(project, words, _DISTINCT_WORDS) if spares else project(words))
        last = jax.vmap(lambda each, end: each[end], (1, 0))(states, (tokens >= 0).sum(1) - 1)
        if "image" in self.reads:
            dropout = Dropout(self.config.options.image_dropout, key)
            last = jnp.concatenate([last, dropout(scaled(batch["image"], self.config))], axis=-1)
        return jnp.tanh(self.output(last))

    @classmethod
    def layer_width(cls, config: ConfigDict) -> int:
        return config.model.lstm_width


class VisualLstmEncoder(LstmEncoder):
    """Projects that state together with a vector of the whole image."""

    reads = ("image",)
