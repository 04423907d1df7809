"""`spiel_paper` for a pod of up to 256 devices.

guesswhat experiment --config spiel_pod --dry_run --devices 256

docs/pods.md explains it. It has been compiled for such meshes, but not run on one.
"""

from ml_collections import ConfigDict

from guesswhat_jax.api.settings import load_config

# Sixteen times the single host's batch, at four times its rate. Neither has been tuned.
GLOBAL_BATCH = 1024
LEARNING_RATES = {"oracle": 1.2e-4, "questioner": 1.2e-4, "spiel": 4e-5, "vqa": 8e-5, "probe": 4e-3}


def get_config() -> ConfigDict:
    """Returns a new copy of this config."""
    config = load_config("spiel_paper")
    for name, rate in LEARNING_RATES.items():  # Their sister stages follow.
        config[name].train.update(batch_size=GLOBAL_BATCH, learning_rate=rate)
        config[name].inference_batch_size = 4 * GLOBAL_BATCH
    return config
