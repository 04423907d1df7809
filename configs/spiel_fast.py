"""`spiel_paper` with a causal Questioner, which reads each dialogue once. Not in the paper.

guesswhat experiment --config spiel_fast --config.data=DATA --workdir runs/spiel_fast

It takes the same inputs, and its later stages inherit the layout. docs/training.md explains it. Its
Questioner trains on 3.1 dialogues a second on two CPU cores (docs/speed.md). No score is measured.
"""

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import load_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = load_config("spiel_paper")
    config.questioner.model.history = "causal"
    return config
