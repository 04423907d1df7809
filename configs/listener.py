"""An Oracle for people's questions, which can also guess. It needs the model hub once.

guesswhat experiment --config listener --config.scenes=DIR --config.human_games=DIR \
    --workdir runs/listener

`human_games` is optional. docs/listener.md explains it, and docs/results.md has its scores.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.config import add_missing
from guesswhat_jax.settings.experiment import experiment_config
from guesswhat_jax.settings.setting import path
from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = experiment_config("scenes", oracle=stage_config("listener"))
    with config.unlocked():
        add_missing(config, {"human_games": path()})
    config.oracle.human_games = config.get_oneway_ref("human_games")
    config.games_per_image.train = 1  # Only their scenes are used.
    config.evaluation.sample = 2000
    train = config.oracle.train
    train.update(optimiser="muon", learning_rate=2e-3, warmup=0.03, beta2=0.98, patience=0)
    train.update(steps=6000, validate_every=2000, validation_games=3000, length_buckets=4)
    return config
