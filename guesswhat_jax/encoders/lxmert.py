"""LXMERT as a guesser's encoder."""

from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

from guesswhat_jax.batches.vocabulary import new_wordpiece
from guesswhat_jax.encoders.encoder import DialogueEncoder
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.batches import PAIR_SLOTS, GuesserBatch, room_of_a_pair
from guesswhat_jax.models.guesser import GuesserConfig
from guesswhat_jax.models.lxmert import Lxmert, LxmertConfig
from guesswhat_jax.models.torch_defaults import torch_linear
from guesswhat_jax.pretrained.hub import Loaded
from guesswhat_jax.pretrained.lxmert import load_lxmert, published_sizes
from guesswhat_jax.settings.setting import Role, Settings, path, positive, share
from input_pipeline.dataset import Dataset
from input_pipeline.text.wordpiece import WordPiece

_BASE = {
    "width": 768, "heads": 12, "mlp_width": 3072, "positions": 512, "dropout": 0.1,
    "language_layers": 9, "vision_layers": 5, "cross_layers": 5,
}  # fmt: skip


class LxmertEncoder(DialogueEncoder):
    """Projects the pooled state of the dialogue and the image's regions."""

    settings: ClassVar[Settings] = {
        "init.lxmert": path(Role.WEIGHTS),  # A hub name or folder.
        # Unset: as in init's run or folder, or else as in the published base model.
        **{f"model.lxmert.{key}": positive(int) for key in _BASE},
        "model.lxmert.dropout": share(float),
    }
    reads = ("regions",)
    takes_pairs = True

    def __init__(self, config: GuesserConfig, rngs: nnx.Rngs) -> None:
        self.lxmert = Lxmert(sizes := _sizes(config), rngs)
        self.output = torch_linear(sizes.width, config.width, config.dtype, rngs)

    def __call__(self, batch: GuesserBatch, tokens: jax.Array, key: jax.Array | None) -> jax.Array:
        regions = batch["region_features"], batch["region_boxes"], batch["region_present"]
        room = room_of_a_pair(batch, PAIR_SLOTS)
        pooled, _, _ = self.lxmert(tokens, *regions, key, only_pooled=True, room=room)
        return jnp.tanh(self.output(pooled))

    @classmethod
    def resolve(cls, config: ConfigDict, origin: ConfigDict | None) -> None:
        sizes, checkpoint, defaults = config.model.lxmert, config.init.lxmert, dict(_BASE)
        if origin and origin.model.encoder == config.model.encoder:
            defaults |= origin.model.lxmert
        elif checkpoint and Path(checkpoint).is_dir():  # A hub name is checked later, online.
            defaults |= published_sizes(checkpoint)
        sizes.update({key: defaults[key] for key in _BASE if sizes[key] is None})
        if config.init.run:
            config.init.lxmert = ""
        if sizes.width % sizes.heads:
            raise UsageError(f"model.lxmert.heads={sizes.heads} does not divide its width")
        if not 2 <= config.model.max_tokens <= (most := sizes.positions):
            raise UsageError(f"model.max_tokens must be from 2 to LXMERT's {most} positions")

    @classmethod
    def layer_width(cls, config: ConfigDict) -> int:
        return config.model.lxmert.width

    @classmethod
    def new_tokenizer(cls, config: ConfigDict, dataset: Dataset) -> WordPiece:
        return new_wordpiece(config, config.init.lxmert, dataset)

    @classmethod
    def pretrained(cls, config: ConfigDict, model: GuesserConfig) -> Loaded:
        if not config.init.lxmert:
            return Loaded({})
        return load_lxmert(config.init.lxmert, _sizes(model)).under("lxmert")


def _sizes(config: GuesserConfig) -> LxmertConfig:
    modes = {"dtype": config.dtype, "rematerialise": config.rematerialise}
    return LxmertConfig(config.words, config.feature_size, **dict(config.options.lxmert, **modes))
