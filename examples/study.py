"""An experiment with all three of mylab's classes, on the built-in scenes.

guesswhat experiment --config study.py --workdir runs/study
"""

from ml_collections import ConfigDict

from guesswhat_jax import experiment_config, load_config


def get_config() -> ConfigDict:
    """Returns `quickstart`'s Oracle, Questioner and ensemble, with mylab's classes beside them."""
    quickstart = load_config("quickstart")
    questioner, ensemble = quickstart.questioner, quickstart.ensemble
    questioner.evaluations = ("test", "new_games", "curious")

    naming = load_config("mylab.NamingStage", {"init.run": "questioner"})
    naming.train.update(steps=200, learning_rate=1e-3, length_buckets=1)
    bag = load_config(ensemble, {"model.encoder": "mylab.BagEncoder"})
    bag.compared_with = ("ensemble",)

    stages = {"oracle": quickstart.oracle, "questioner": questioner, "ensemble": ensemble}
    config = experiment_config("built_in", **stages, naming=naming, bag=bag)
    config.evaluation.requests = {"curious": {"play": True, "policy": "mylab.Curious"}}
    return config
