"""Tables 1 to 3 of the ensembles paper: eleven ensembles of V-LSTM and LXMERT guessers.

guesswhat experiment --config ensembles_paper --config.data=DATA --config.glove=GLOVE \
    --workdir runs/ensembles

`vlstm` and `lxmert` hold what their stages share. It needs accelerators, and has not been run at
full size.
"""

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import load_config
from guesswhat_jax.settings.config import add_missing, following
from guesswhat_jax.settings.experiment import experiment_config
from guesswhat_jax.settings.setting import path

_BASELINE, _BEST = "category+spatial", "glove+visual+spatial"
_TABLE_2 = (_BASELINE, "category+visual", "glove+spatial", "glove+visual", "visual+spatial",
            "category+visual+spatial", _BEST, "category+glove+visual+spatial")  # fmt: skip


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    shared = {encoder: load_config(f"{encoder}_guesser") for encoder in ("vlstm", "lxmert")}
    systems = [("vlstm", parts) for parts in _TABLE_2] + [("lxmert", _BASELINE), ("lxmert", _BEST)]
    stages = {}
    for encoder, parts in systems:
        stages[_name(encoder, parts)] = following(shared[encoder])
        stages[_name(encoder, parts)].candidates = parts
    fixed = stages["vlstm_fixed_encoder"] = following(shared["vlstm"])
    fixed.candidates, fixed.init.run = _BASELINE, _name("vlstm", _BASELINE)
    fixed.train.freeze_encoder = True

    config = experiment_config("data", **stages)
    with config.unlocked():
        config.update(shared)
        add_missing(config, {"glove": path()})
        config.tables["Table 1"] = ("vlstm_fixed_encoder", _name("vlstm", _BASELINE))
        config.tables["Table 2"] = tuple(_name("vlstm", parts) for parts in _TABLE_2)
        config.tables["Table 3"] = tuple(
            _name(e, parts) for e in shared for parts in (_BASELINE, _BEST)
        )
    for settings in shared.values():
        settings.glove = config.get_oneway_ref("glove")
    return config


def _name(encoder: str, parts: str) -> str:
    return f"{encoder}_{parts.replace('+', '_')}"
