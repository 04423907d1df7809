"""Visual question answering on TDIUC, from a run's encoder or a pretrained one.

guesswhat train --config vqa --config.data=DATA --config.tdiuc=TDIUC --config.init.run=runs/spiel \
    --workdir runs/vqa

The rates are VLP's. docs/results.md has scores for small encoders, on other questions than TDIUC's.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("vqa")
    config.init.bert = "auto"
    config.train.update(batch_size=128, learning_rate=4e-5, epochs=20.0)
    return config
