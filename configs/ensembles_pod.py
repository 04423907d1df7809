"""`ensembles_paper` for a pod of 8 to 256 devices.

guesswhat experiment --config ensembles_pod --dry_run --devices 256

docs/pods.md explains it. It has been compiled for such meshes, but not run on one.
"""

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import load_config

MEMBERS = 8  # The paper's five do not divide a pod. Each gets an eighth of it.
# Per member. V-LSTM's are the paper's. LXMERT's batch is twice the paper's, to fill 32 devices.
GLOBAL_BATCHES = {"vlstm": 64, "lxmert": 32}
LEARNING_RATES = {"vlstm": 1e-4, "lxmert": 1e-5}


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = load_config("ensembles_paper")
    for name, batch_size in GLOBAL_BATCHES.items():
        config[name].members = config[name].mesh.members = MEMBERS
        config[name].train.update(batch_size=batch_size, learning_rate=LEARNING_RATES[name])
    return config
