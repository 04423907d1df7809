"""The whole study on scripted games over any COCO-style scenes, sized for two cores.

guesswhat experiment --config scenes_small --config.scenes=DIR --workdir runs/scenes

docs/results.md has its scores and its time on GuessWhat?!'s COCO scenes.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.from_scratch import small_experiment


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = small_experiment("scenes", "small")
    config.control = True
    config.games_per_image.train = 3
    config.evaluation.sample = 2000
    config.oracle.train.update(steps=4000, validate_every=2000, length_buckets=3)
    config.questioner.train.update(steps=4300, validate_every=2150, length_buckets=3)
    config.questioner.train.guesser_share = 0.35
    config.spiel.train.update(steps=5200, validate_every=1300, learning_rate=1.5e-3)
    config.spiel.spiel.games_per_round = 8500
    config.ensemble.train.update(steps=1500, validate_every=750)
    for stage in (config.questioner, config.spiel):
        stage.noise.update(unknown_words=0.03, decided_answers=0.7, flipped_answers=0.01)
    for name in config.stages:
        config[name].train.validation_games = 2000
    return config
