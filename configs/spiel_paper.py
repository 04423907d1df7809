"""The SPIEL paper's systems at BERT-base size: the Oracle, VLP-SL, SPIEL-gs and SPIEL-gm.

guesswhat experiment --config spiel_paper --config.data=DATA --workdir runs/spiel_paper
"""

from ml_collections import ConfigDict

from configs import oracle, questioner, spiel
from configs._experiment import experiment


def get_config() -> ConfigDict:
    config = experiment(
        "data",
        oracle=oracle.get_config(),
        questioner=questioner.get_config(),
        spiel=spiel.get_config(),
        spiel_gm=spiel.get_config(),
    )
    config.questioner.oracle = "oracle"
    config.spiel.init.run = config.spiel_gm.init.run = "questioner"
    config.spiel_gm.spiel.variant = "gm"
    return config
