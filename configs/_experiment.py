"""Every setting of an experiment, with its default."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def experiment(source: str, **stages: ConfigDict) -> ConfigDict:
    """`source` is where games come from: "data", "scenes" or "built_in".

    Stages run in the order given. A stage's `oracle`, `answer_model` and `init.run` may name an
    earlier stage. A VQA or probe stage that is given no questions or attributes is skipped.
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
        config.keep_crowds = False  # Takes their iscrowd boxes as objects.
    if source == "built_in":
        config.images = ConfigDict({"train": 5000, "valid": 400, "test": 600})

    # Adds a stage that goes on with supervised training for as many steps as `spiel` took.
    config.control = False
    config.evaluation = ConfigDict()
    # Games for new objects, held-out phrasings and the comparison of policies. Unset: all.
    config.evaluation.sample = placeholder(int)
    config.evaluation.games = ()  # More files of dialogues to score each guesser on.
    config.evaluation.compguesswhat = ""  # A folder with its test and zero-shot games, to play.
    config.paper_tables = False  # Also writes the SPIEL paper's tables.
    config.tables = ConfigDict()  # Titles, and the ensembles to show under each. Empty: one of all.

    for name, stage in stages.items():
        stage.seed = stage.schedule_seed = config.get_oneway_ref("seed")
        config[name] = stage
    if "answer_model" in stages:  # Far enough from the Oracle's seed to clear all its members.
        config.answer_model.seed = config.oracle.get_oneway_ref("seed") + 1000
    return config.lock()


def following(shared: ConfigDict) -> ConfigDict:
    """A config whose every setting follows `shared`'s, until it is given a value of its own."""
    return ConfigDict({
        key: following(value) if isinstance(value, ConfigDict) else shared.get_oneway_ref(key)
        for key, value in shared.items()
    })  # fmt: skip
