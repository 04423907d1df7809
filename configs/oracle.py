"""The SPIEL paper's Oracle, at BERT-base size. The paper gives no rates, so these are VLP's.

guesswhat train --config oracle --config.data=DATA --workdir runs/oracle
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    config = stage_config("oracle")
    config.init.bert = "auto"
    config.train.epochs = 10.0
    config.train.batch_size = 128
    config.train.learning_rate = 4e-5
    return config
