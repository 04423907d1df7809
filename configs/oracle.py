"""The SPIEL paper's Oracle, at BERT-base size.

guesswhat train --config oracle --config.data=DATA --workdir runs/oracle

The paper gives no rates, so these are VLP's. No time or score is measured at this size.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("oracle")
    config.init.bert = "auto"
    config.train.epochs = 10.0
    config.train.batch_size = 128
    config.train.learning_rate = 4e-5
    return config
