"""SPIEL where the paper uses it: few dialogues, and many images to play on.

guesswhat experiment --config scenes_scarce --config.scenes=DIR --workdir runs/scarce

The Oracle is that of `scenes_small`. The Questioner gets only 2,000 of its scripted games, and then
plays on all the training scenes, which adds 14 to 17 points to its play (docs/results.md).
"""

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import load_config
from guesswhat_jax.settings.config import following


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = load_config("scenes_small")
    config.stages = ("oracle", "questioner", "spiel", "spiel_gm")
    config.oracle.evaluations = ("test",)
    config.questioner.train.update(steps=600, validate_every=200)
    config.spiel.spiel.update(variant="gs", games_per_round=2000)
    config.spiel.train.update(steps=640, validate_every=80, learning_rate=1.2e-3)
    config.spiel.train.update(batch_size=64, guesser_share=0.75)
    for stage in (config.questioner, config.spiel):
        stage.update(answer_model="", evaluations=("test", "new_games"), inference_batch_size=32)
        stage.train.update(games=2000, length_buckets=2, validation_games=1000)
    with config.unlocked():
        config.spiel_gm = following(config.spiel)
    config.spiel_gm.update(control_stage="", spiel={"variant": "gm"})
    return config
