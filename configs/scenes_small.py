"""Scripted games on any COCO-style scenes, sized for two cores. docs/results.md has its scores.

guesswhat experiment --config scenes_small --config.scenes=DIR --workdir runs/scenes
"""

from ml_collections import ConfigDict

from configs._experiment import experiment
from configs._from_scratch import small_stages


def get_config() -> ConfigDict:
    config = experiment("scenes", **small_stages("small"))
    config.control = True
    config.evaluation.new_objects = 2000
    config.oracle.train.update(steps=6000, validate_every=2000, validation_games=3000)
    config.questioner.train.update(steps=10000, validate_every=2000, validation_games=3000)
    config.spiel.train.update(steps=1200, validate_every=400, validation_games=3000)
    config.spiel.spiel.games_per_round = 12000
    for stage in (config.questioner, config.spiel):
        stage.train.guesser_share = 0.65
        stage.noise.update(unknown_words=0.04, decided_answers=0.7, flipped_answers=0.01)
    return config
