"""Trains an experiment's stages, after finding all that would stop one of them."""

import itertools
import logging
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from configs._stage import stage
from guesswhat_jax.api import resuming
from guesswhat_jax.api.experiment_data import TOY_QUESTIONS
from guesswhat_jax.api.run_inputs import ORIGINS, make_paths_absolute
from guesswhat_jax.api.run_setup import has_started
from guesswhat_jax.api.runs import RECORD, Run
from guesswhat_jax.api.settings import flatten, own_copy
from guesswhat_jax.api.training import train
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline import locations
from input_pipeline.dataset import Dataset

logger = logging.getLogger(__name__)

CONTROL, SUPERSEDED = "control", "superseded"


def stage_settings(config: ConfigDict, workdir: Path, data: Path) -> dict[str, ConfigDict]:
    """Of the stages that will run, with paths in place of the names of other stages."""
    stages = {name: _placed(name, config, workdir, data) for name in config.stages}
    for name, settings in list(stages.items()):
        if "" in (settings.get("tdiuc"), settings.get("attributes")):
            logger.info("skipping %s, which was given no questions or attributes", name)
            del stages[name]
    return stages


def check_stages(
    stages: Mapping[str, ConfigDict], control: bool, workdir: Path, dataset: Dataset
) -> None:
    """One error names every folder that cannot go on. A changed earlier stage is no obstacle."""
    faults = []
    for name, settings in stages.items():
        try:
            if has_started(workdir / name):
                outside = set(ORIGINS) - _earlier_stages(settings, stages, workdir)
                _resumed(settings, dataset, workdir / name, outside)
        except UsageError as error:
            faults.append(str(error))
    if faults:
        raise UsageError(". ".join(faults))
    if control:
        has_started(workdir / CONTROL)


def train_stages(
    stages: Mapping[str, ConfigDict], control: bool, workdir: Path, dataset: Dataset
) -> None:
    steps = {}
    for name, settings in stages.items():
        if has_started(folder := workdir / name):
            earlier = sorted(_earlier_stages(settings, stages, workdir))
            if changed := resuming.replaced(settings, Run.open(folder), earlier):
                _set_aside(folder, f"its {' and '.join(changed)} changed")
        steps[name] = train(settings, folder)["steps"]
    if not control:
        return
    settings = _control(stages["spiel"], Run.open(workdir / "spiel"), steps["spiel"])
    if has_started(folder := workdir / CONTROL):
        try:
            _resumed(settings, dataset, folder, set(ORIGINS))
        except UsageError:  # All its settings follow from SPIEL's.
            _set_aside(folder, "it no longer matches spiel")
    train(settings, folder)


def _resumed(settings: ConfigDict, dataset: Dataset, folder: Path, origins: set[str]) -> None:
    make_paths_absolute(config := own_copy(settings))
    resuming.resumed(config, dataset, Run.open(folder), sorted(origins))


def _earlier_stages(
    settings: ConfigDict, stages: Mapping[str, ConfigDict], workdir: Path
) -> set[str]:
    """The keys of the settings that name one."""
    folders, values = {str(workdir / name) for name in stages}, flatten(settings)
    return {key for key in ORIGINS if values.get(key) in folders}


@on_first_host
def _set_aside(folder: Path, reason: str) -> None:
    places = (folder.parent / SUPERSEDED / f"{folder.name}-{n}" for n in itertools.count(1))
    place = next(place for place in places if not place.exists())
    logger.warning("training %s again, since %s. The old run is in %s", folder.name, reason, place)
    if locations.is_remote(folder):  # An object store cannot rename a folder.
        locations.copy(folder, place)
        (folder / RECORD).unlink()  # First, so that what a kill leaves is not taken for a run.
        locations.remove_folder(folder)
    else:
        place.parent.mkdir(exist_ok=True)
        folder.rename(place)


def _placed(name: str, config: ConfigDict, workdir: Path, data: Path) -> ConfigDict:
    settings = own_copy(config[name])
    if config.source == "built_in" and settings.get("tdiuc") == "":
        settings.tdiuc = str(workdir / TOY_QUESTIONS)
    settings.data = str(data)
    for parent, key in ((settings, "oracle"), (settings, "answer_model"), (settings.init, "run")):
        if parent.get(key) in config.stages:
            parent[key] = str(workdir / parent[key])
    if settings.get("answer_model") == "answer_model":  # A stage that was left out.
        settings.answer_model = ""
    return settings


def _control(settings: ConfigDict, spiel: Run, steps: int) -> ConfigDict:
    """SPIEL without self-play: the same start, steps, rates and selection, on gold dialogues."""
    control = stage("questioner")
    control.update(
        {key: value for key, value in settings.to_dict().items() if key not in ("task", "spiel")}
    )
    resolved = ("schedule_steps", "validate_every", "proportions")
    control.train.update(steps=steps, patience=0, **{k: spiel.config.train[k] for k in resolved})
    control.answer_model = ""
    control.schedule_seed += 1  # Or it would replay the supervised run's first batches.
    control.seed += 1
    return control
