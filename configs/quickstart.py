"""The whole study on built-in scenes, in minutes on two cores and with no network.

guesswhat experiment --config quickstart --workdir runs/quickstart
"""

from ml_collections import ConfigDict

from configs._experiment import experiment
from configs._from_scratch import small_stages


def get_config() -> ConfigDict:
    config = experiment("built_in", **small_stages("tiny"))
    config.evaluation.sample = 1000
    config.oracle.train.update(steps=1500, validate_every=750, length_buckets=1)
    config.questioner.train.update(steps=2000, validate_every=1000, length_buckets=2)
    config.spiel.train.update(steps=300, validate_every=150, length_buckets=2)
    config.spiel.spiel.games_per_round = 2000
    config.ensemble.candidates = "category+visual+spatial"
    config.ensemble.model.encoder = "vlstm"
    config.ensemble.train.update(steps=500, validate_every=250, length_buckets=1)
    return config
