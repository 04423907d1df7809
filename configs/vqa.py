"""Fine-tunes an encoder on TDIUC: a run's, or without init.run a pretrained one. Rates are VLP's.

guesswhat train --config vqa --config.data=DATA --config.tdiuc=TDIUC --config.init.run=runs/spiel \
    --workdir runs/vqa
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    config = stage_config("vqa")
    config.init.bert = "auto"
    config.train.update(batch_size=128, learning_rate=4e-5, epochs=20.0)
    return config
