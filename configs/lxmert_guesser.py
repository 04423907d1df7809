"""Five of the ensembles paper's LXMERT guessers.

guesswhat train --config lxmert_guesser --config.data=DATA --config.members_at_once=1 \
    --workdir runs/lxmert

One member trains on 4.2 examples a second on two CPU cores (docs/speed.md). No score is measured.
"""

from ml_collections import ConfigDict

from guesswhat_jax.settings.stage import stage_config


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = stage_config("guesser")
    config.model.encoder = "lxmert"
    config.init.lxmert = "unc-nlp/lxmert-base-uncased"
    config.train.update(learning_rate=1e-5, batch_size=16, epochs=25.0, final_rate=0.0)
    config.assumed.words = 30522
    return config
