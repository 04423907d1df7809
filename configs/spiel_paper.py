"""The SPIEL paper's systems at BERT-base size, and its four tables.

guesswhat experiment --config spiel_paper --config.data=DATA --workdir runs/spiel_paper \
    --config.vlp=model.30.bin --config.tdiuc=TDIUC --config.attributes=ATTRIBUTES \
    --config.evaluation.compguesswhat=COMPGUESSWHAT

docs/transfer.md explains it. Only the data is required. A setting of `spiel`, `vqa` or `probe`
reaches its sister stages. It needs accelerators, and has not been run at full size.
"""

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import load_config
from guesswhat_jax.settings.config import add_missing, following
from guesswhat_jax.settings.experiment import experiment_config
from guesswhat_jax.settings.setting import path


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    stages = {task: load_config(task) for task in ("oracle", "questioner", "spiel")}
    stages["questioner"].oracle = "oracle"
    stages["spiel"].init.run = "questioner"
    stages["spiel"].update(compared_with=("questioner", "control"), control_stage="control")
    stages["spiel_gm"] = following(stages["spiel"])
    stages["spiel_gm"].spiel.variant, stages["spiel_gm"].control_stage = "gm", ""
    for task in ("probe", "vqa"):
        stages[task] = load_config(task)
        stages[task].init.run = "spiel"
        for origin in ("questioner", "spiel_gm"):
            stages[f"{task}_{origin}"] = following(stages[task])
            stages[f"{task}_{origin}"].init.run = origin
    # The paper's VLP+CC starts where the Questioner does, and never plays.
    baseline = stages["vqa_pretrained"] = following(stages["vqa"])
    baseline.init, baseline.model = (
        following(stages["questioner"].init),
        following(stages["questioner"].model),
    )
    with baseline.model.unlocked():
        del baseline.model["history"]  # It reads no dialogue.

    config = experiment_config("data", **stages)
    config.paper_tables = True
    add_missing(config, dict.fromkeys(("vlp", "tdiuc", "attributes"), path()))
    config.oracle.init.vlp = config.questioner.init.vlp = config.get_oneway_ref("vlp")
    config.vqa.tdiuc = config.spiel.spiel.tdiuc = config.get_oneway_ref("tdiuc")
    config.probe.attributes = config.get_oneway_ref("attributes")
    return config
