"""The SPIEL paper's supervised Questioner, VLP-SL, at BERT-base size.

guesswhat train --config questioner --config.data=DATA --config.oracle=runs/oracle \
    --workdir runs/questioner

It trains on 5.6 examples a second on two CPU cores (docs/speed.md). No score is measured.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("questioner")
    config.init.bert = "auto"
    config.train.epochs = 30.0
    return config
