"""The stages that the two CPU experiments share: small models, trained from scratch."""

from ml_collections import ConfigDict

from configs._stage import stage


def small_stages(size: str) -> dict[str, ConfigDict]:
    stages = {task: stage(task) for task in ("oracle", "questioner", "spiel")}
    for config in stages.values():
        config.model.size = size
        config.train.optimiser = "muon"
        config.train.learning_rate = 3e-3
        config.train.batch_size = 32
        config.train.warmup = 0.05
        config.train.beta2 = 0.98
        config.train.patience = 0
        config.inference_batch_size = 128
    stages["questioner"].oracle = "oracle"
    stages["spiel"].init.run = "questioner"
    stages["spiel"].model.size = ""
    stages["spiel"].train.learning_rate = 4e-4
    return stages
