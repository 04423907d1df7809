"""Self-play from a supervised Questioner of any size: SPIEL-gs, one round per epoch.

guesswhat train --config spiel --config.data=DATA --config.init.run=runs/questioner \
    --workdir runs/spiel

At BERT-base size it plays 1.3 games a second on two CPU cores (docs/speed.md).
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("spiel")
    config.train.epochs = 10.0
    config.train.learning_rate = 1e-5
    return config
