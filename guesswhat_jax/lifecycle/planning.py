"""Resolves configs without their data, for a dry run or to be read."""

from ml_collections import ConfigDict

from guesswhat_jax.plugins import STAGES
from guesswhat_jax.runs.run import Run
from guesswhat_jax.settings.config import own_copy
from guesswhat_jax.settings.experiment import checked_stages, stage_names
from guesswhat_jax.settings.stage import checked_copy
from guesswhat_jax.stages.stage import open_stage
from input_pipeline.locations import location


def resolve_without_data(config: ConfigDict, earlier: ConfigDict | None = None) -> Run | None:
    """Resolves a stage's config in place, and returns the stored run that it starts from, if any.

    `earlier` is the stage of its experiment that it starts from, which is not yet trained.
    """
    origin = open_stage(location(config.init.run)).run if config.init.run and not earlier else None
    STAGES.find(config.task).resolve(config, origin.config if origin else earlier)
    return origin


def resolved_config(config: ConfigDict) -> dict:
    """Returns a stage's or an experiment's settings, with all that does not depend on the data."""
    if config.get("task") != "experiment":
        resolve_without_data(stage := checked_copy(config))
        return stage.to_dict()
    stages, described = checked_stages(config), stage_names(config)
    for stage in stages.values():
        resolve_without_data(stage, stages.get(stage.init.run))
    own = {key: value for key, value in own_copy(config).to_dict().items() if key not in described}
    return own | {name: stage.to_dict() for name, stage in stages.items()}
