"""Every setting of an experiment, with its default."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def experiment(source: str, **stages: ConfigDict) -> ConfigDict:
    """`source` is where games come from: "data", "scenes" or "built_in".

    Stages run in the order given. A stage's `oracle` and `init.run` may name an earlier stage.
    """
    config = ConfigDict()
    config.task = "experiment"
    config.source = source
    config.stages = tuple(stages)
    config.seed = 0
    if source == "data":
        config.data = ""  # A prepared dataset.
    else:
        config.games_per_image = ConfigDict({"train": 2, "valid": 1, "test": 1})
    if source == "scenes":
        config.scenes = ""  # A folder with instances_{train,valid,test}.json[.gz].
    if source == "built_in":
        config.images = ConfigDict({"train": 8000, "valid": 600, "test": 1000})

    # Adds a stage that goes on with supervised training for as many steps as `spiel` took.
    config.control = False
    config.evaluation = ConfigDict()
    config.evaluation.new_objects = placeholder(int)  # Training images to play on. Unset: all.
    config.evaluation.games = ()  # More files of dialogues to score each guesser on.

    for name, stage in stages.items():
        stage.seed = stage.schedule_seed = config.get_oneway_ref("seed")
        config[name] = stage
    return config.lock()
