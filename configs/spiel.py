"""Self-play from a supervised Questioner of any size: SPIEL-gs, one round per epoch.

guesswhat train --config spiel --config.data=DATA --config.init.run=runs/questioner \
    --workdir runs/spiel
"""

from ml_collections import ConfigDict

from configs._stage import stage


def get_config() -> ConfigDict:
    config = stage("spiel")
    config.train.epochs = 10.0
    config.train.learning_rate = 1e-5
    return config
