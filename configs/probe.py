"""CompGuessWhat?!'s attribute probe, on a run's frozen encoder.

guesswhat train --config probe --config.data=DATA --config.attributes=ATTRIBUTES \
    --config.init.run=runs/spiel --workdir runs/probe

docs/results.md has scores for small encoders, on other labels than the benchmark's.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("probe")
    config.init.bert = "auto"
    config.train.update(batch_size=512, learning_rate=1e-3, epochs=50.0, patience=5)
    config.train.update(warmup=0.0, weight_decay=0.0, beta2=0.9, epsilon=1e-8)
    return config
