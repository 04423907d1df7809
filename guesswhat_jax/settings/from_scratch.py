"""What the experiments for CPUs share: small models, trained from scratch."""

from ml_collections import ConfigDict

from guesswhat_jax.settings.config import following
from guesswhat_jax.settings.experiment import experiment_config
from guesswhat_jax.settings.stage import stage_config

_BRIEF = {"warmup": 0.05, "beta2": 0.98, "patience": 0}


def small_experiment(source: str, size: str, *more: str) -> ConfigDict:
    """Returns an Oracle, an answer model, a Questioner, SPIEL, `more` stages and an ensemble."""
    stages = {task: stage_config(task) for task in ("oracle", "questioner", "spiel", *more)}
    for stage in stages.values():
        stage.model.size, stage.inference_batch_size = size, 64
        stage.train.update(optimiser="muon", learning_rate=3e-3, **_BRIEF)
    oracles = {"oracle": stages["oracle"], "answer_model": following(stages["oracle"])}
    config = experiment_config(source, **oracles | stages, ensemble=_small_ensemble())

    # Far enough from the Oracle's seed to clear all its members. It only serves another stage.
    config.answer_model.update(evaluations=())
    config.answer_model.seed = config.oracle.get_oneway_ref("seed") + 1000
    # The paper's agents share a pretrained encoder. Here the Oracle's training stands in for that.
    config.questioner.oracle = config.questioner.init.run = "oracle"
    config.questioner.model.history, config.questioner.train.batch_size = "causal", 32
    config.spiel.init.run, config.spiel.spiel.variant = "questioner", "guided"
    config.spiel.train.update(batch_size=32, guesser_share=0.35, length_buckets=2)
    config.spiel.update(answer_model="answer_model", control_stage="control")
    config.spiel.compared_with = ("questioner", "control")
    for stage in (config.questioner, config.spiel):
        stage.model.size = ""
        stage.train.proportions = "dialogues"  # In so few steps, the guesser needs more of them.
    return config


def _small_ensemble() -> ConfigDict:
    config = stage_config("guesser")
    config.model.update(encoder="lstm", word_width=32, lstm_width=96, part_width=32, width=96)
    config.train.update(learning_rate=1e-2, length_buckets=3, **_BRIEF)
    return config
