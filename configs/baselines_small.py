"""Small DV-SL, DV-RL, GDSE-SL and GDSE-CL on scripted games over any COCO-style scenes.

guesswhat experiment --config baselines_small --config.scenes=DIR --workdir runs/baselines

It is sized for two cores. docs/results.md has its scores and its time.
"""

from ml_collections import ConfigDict

from guesswhat_jax.experiments.baselines import baselines_experiment
from guesswhat_jax.settings.config import own_copy
from guesswhat_jax.settings.from_scratch import small_experiment

_TRAINING = {  # Steps, validations and the learning rate.
    "dv_oracle": (4000, 2, 1e-2),
    "dv_guesser": (6000, 3, 6e-3),
    "dv_sl": (3000, 2, 1e-2),
    "dv_rl": (1500, 5, 5e-3),
    "gdse_sl": (6300, 7, 6e-3),
    "gdse_cl": (1500, 10, 1e-3),
}


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    transformer = small_experiment("scenes", "tiny").oracle
    transformer.train.update(steps=2000, validate_every=2000, length_buckets=2)
    transformer.evaluations = ("test",)
    config = baselines_experiment("scenes", vlp_oracle=own_copy(transformer))
    config.update(paper_tables=False, evaluation={"sample": 2000}, games_per_image={"train": 3})

    guesser = {"word_width": 48, "lstm_width": 128, "part_width": 48, "width": 128}
    generator = {"generator_word_width": 48, "generator_width": 128, "image_width": 48}
    questioner = guesser | generator | {"image_dropout": 0.0, "max_question_tokens": 20}
    config.dv_oracle.model.update(word_width=48, lstm_width=64, category_width=48, width=128)
    config.dv_guesser.model.update(guesser | {"image_dropout": 0.0})
    config.dv_sl.model.update(questioner)
    config.gdse_sl.model.update(questioner)

    for name, (steps, validations, rate) in _TRAINING.items():
        train = config[name].train
        train.update(steps=steps, validate_every=steps // validations, learning_rate=rate)
        train.update(optimiser="adamw", beta2=0.98, warmup=0.03, final_rate=0.02, patience=0)
        train.update(batch_size=64, length_buckets=3, validation_games=2000)
    config.dv_oracle.train.batch_size = 256
    config.gdse_sl.train.guesser_every = 2  # In so few steps, the guesser does not overfit.
    return config
