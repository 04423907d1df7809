"""What the stand-alone guesser needs of the module that reads its dialogues."""

from pathlib import Path
from typing import ClassVar

import jax
from flax import nnx
from ml_collections import ConfigDict

from guesswhat_jax.models.batches import GuesserBatch
from guesswhat_jax.models.guesser import GuesserConfig
from guesswhat_jax.pretrained.hub import Loaded
from guesswhat_jax.settings.setting import Settings
from input_pipeline.dataset import Dataset
from input_pipeline.text.wordpiece import WordPiece
from input_pipeline.text.words import Words


class DialogueEncoder(nnx.Module):
    """A subclass is built as `Encoder(config, rngs)`, and finds its `model.` settings in
    `config.options`. All its state must be parameters."""

    settings: ClassVar[Settings] = {}
    reads: ClassVar[tuple[str, ...]] = ()  # Beside the tokens: "image", "regions" or both.
    length_buckets: ClassVar[int] = 4  # More of them waste less padding, and compile for longer.
    takes_pairs: ClassVar[bool] = False  # Whether it uses `train.pairs`: see models/packing.py.

    def __call__(self, batch: GuesserBatch, tokens: jax.Array, key: jax.Array | None) -> jax.Array:
        """Returns [B, config.width] for `tokens` [B, T]. `key` is None outside training."""
        raise NotImplementedError

    @classmethod
    def resolve(cls, config: ConfigDict, origin: ConfigDict | None) -> None:
        """Fills in its unset settings, from the run that this one starts from if there is one."""

    @classmethod
    def layer_width(cls, config: ConfigDict) -> int:
        """Returns the width of its main layers. Wide ones train in bfloat16 on some CPUs."""
        return 0

    @classmethod
    def new_tokenizer(cls, config: ConfigDict, dataset: Dataset) -> Words | WordPiece:
        """Returns a new run's vocabulary: by default, the common words of the training games."""
        if config.tokenizer:
            return Words.load(Path(config.tokenizer))
        return Words.trained(dataset.questions("train"), config.min_word_count)

    @classmethod
    def pretrained(cls, config: ConfigDict, model: GuesserConfig) -> Loaded:
        """Returns the parameters that do not start at random, by their paths in this module."""
        return Loaded({})
