"""Five of the ensembles paper's V-LSTM guessers.

guesswhat train --config vlstm_guesser --config.data=DATA --config.candidates=glove+visual+spatial \
    --config.glove=GLOVE --workdir runs/vlstm

`--config.model.encoder=lstm` is the blind one. The five train on 123 examples a second on two CPU
cores (docs/speed.md). No score is measured at this size.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("guesser")
    # Plain Adam at a constant rate.
    config.train.update(learning_rate=1e-4, warmup=0.0, final_rate=1.0, weight_decay=0.0)
    config.train.update(epochs=100.0, epsilon=1e-8)
    config.assumed.words = 4901
    return config
