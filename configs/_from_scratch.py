"""The stages that the two CPU experiments share: small models, trained from scratch."""

from ml_collections import ConfigDict

from configs._experiment import following
from configs._stage import stage


def small_stages(size: str, *more: str) -> dict[str, ConfigDict]:
    stages = {task: stage(task) for task in ("oracle", "questioner", "spiel", *more)}
    for config in stages.values():
        config.model.size = size
        config.train.optimiser = "muon"
        config.train.learning_rate = 3e-3
        config.train.warmup = 0.05
        config.train.beta2 = 0.98
        config.train.patience = 0
        config.inference_batch_size = 64
    for name in ("questioner", "spiel"):  # In so few steps, the guesser needs more than its share.
        stages[name].train.proportions = "dialogues"
    stages["questioner"].oracle = "oracle"
    # The paper's agents share a pretrained encoder. Here the Oracle's training stands in for that.
    stages["questioner"].init.run = "oracle"
    stages["questioner"].model.size = ""
    stages["spiel"].init.run = "questioner"
    stages["spiel"].model.size = ""
    stages["spiel"].train.learning_rate = 4e-4
    stages["spiel"].answer_model = "answer_model"
    oracles = {"oracle": stages["oracle"], "answer_model": following(stages["oracle"])}
    return oracles | stages | {"ensemble": _small_ensemble()}


def _small_ensemble() -> ConfigDict:
    config = stage("guesser")
    config.model.update(encoder="lstm", word_width=32, lstm_width=96, part_width=32, width=96)
    config.train.update(learning_rate=1e-2, warmup=0.05, beta2=0.98, patience=0, length_buckets=3)
    return config
