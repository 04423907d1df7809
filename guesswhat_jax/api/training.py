"""Trains one stage from its config."""

import dataclasses
import functools
import logging
import math
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from guesswhat_jax.api.building import build_learner, model_config, resolve
from guesswhat_jax.api.curriculum import Curriculum
from guesswhat_jax.api.run_setup import only_writer, plan_run, write_run
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import check_stage, own_copy
from guesswhat_jax.api.starting_point import check_starting_point, starting_params
from guesswhat_jax.api.validation import Validation
from guesswhat_jax.errors import UsageError
from guesswhat_jax.models.config import Tokens
from guesswhat_jax.training import checkpoints, loop
from guesswhat_jax.training.schedule import Schedule
from input_pipeline import files
from input_pipeline.dataset import Dataset

logger = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """Starts or resumes the run in `workdir`. Returns what it writes to `summary.json`."""
    check_stage(config)
    if not config.data:
        raise UsageError("give a prepared dataset: --config.data=DATA")
    dataset = Dataset(Path(config.data))
    with only_writer(workdir):
        run = plan_run(own_copy(config), dataset, workdir)
        saved_step = checkpoints.latest_step(workdir)
        if saved_step is None:
            check_starting_point(run)
        learner = build_learner(run.config, run.model)
        curriculum, validation = Curriculum(run, dataset), Validation(run, dataset)
        schedule = _schedule(run.config.train, curriculum.examples_per_epoch)
        if saved_step is not None and saved_step > schedule.steps:
            raise UsageError(
                f"{workdir} is at step {saved_step}, past the {schedule.steps} asked for"
            )
        run.record["training_data"] = curriculum.summary
        write_run(run)
        logger.info("%s: %s", workdir.name, curriculum.summary)

        progress = loop.train(
            loop.Job(
                folder=workdir,
                learner=learner,
                schedule=schedule,
                seeds=range(config.seed, config.seed + config.members),
                feed=curriculum.steps,
                validate=validation,
                starting_params=functools.partial(starting_params, run),
                validate_first=bool(config.init.run),
            )
        )
        summary = {
            "steps": progress.step,
            "steps_per_epoch": curriculum.examples_per_epoch / config.train.batch_size,
            "selected_on": config.train.select_on,
            "members": [dataclasses.asdict(member) for member in progress.members],
        }
        files.write_json(workdir / "summary.json", summary)
    return summary


def dry_run(config: ConfigDict) -> dict[str, Any]:
    """Sizes, without training. With no data it takes the input sizes from `config.assumed`."""
    check_stage(config)
    config = own_copy(config)
    if config.data:
        model = plan_run(config, Dataset(Path(config.data)), Path("no such run")).model
    elif config.init.run:
        origin = Run.open(Path(config.init.run))
        resolve(config, origin.config.model)
        model = model_config(
            config, origin.model.tokens, origin.model.feature_size, origin.model.classes
        )
    else:
        config.model.size = config.model.size or "base"
        resolve(config, None)
        tokens = Tokens(config.assumed.wordpieces, *range(5))
        model = model_config(config, tokens, config.assumed.feature_size, config.assumed.classes)
    state = build_learner(config, model).state_shapes(config.members)
    weights = _bytes_per_device(state["params"])
    memory = {
        "parameters": weights,
        "gradients": weights,
        "best_parameters": weights,
        "optimiser": _bytes_per_device(state["optimiser"]),
    }
    return {
        "parameters": sum(math.prod(leaf.shape[1:]) for leaf in state["params"].values()),
        "members": config.members,
        "devices": jax.device_count(),
        "inputs": {
            "wordpieces": model.tokens.wordpieces,
            "feature_size": model.feature_size,
            "classes": model.classes,
        },
        "memory": {
            "unit": "bytes per device, without activations",
            **memory,
            "total": sum(memory.values()),
        },
    }


def _schedule(train: ConfigDict, examples_per_epoch: int) -> Schedule:
    """Also records the resolved lengths in `train`."""
    epoch = examples_per_epoch / train.batch_size
    train.steps = train.steps or math.ceil(train.epochs * epoch)
    train.schedule_steps = train.schedule_steps or train.steps
    train.validate_every = train.validate_every or math.ceil(epoch)
    values = {field.name: train[field.name] for field in dataclasses.fields(Schedule)}
    return Schedule(**values | {"patience": train.patience or None})


def _bytes_per_device(shapes: Any) -> int:
    return sum(
        math.prod(leaf.sharding.shard_shape(leaf.shape)) * leaf.dtype.itemsize
        for leaf in jax.tree.leaves(shapes)
    )
