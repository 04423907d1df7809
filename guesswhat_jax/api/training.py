"""Trains one stage from its config."""

import functools
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from guesswhat_jax.api.building import build_learner
from guesswhat_jax.api.caveats import KEPT_ROUND_0
from guesswhat_jax.api.curriculum import Curriculum, Lesson
from guesswhat_jax.api.folder_lock import only_writer
from guesswhat_jax.api.probe import ProbeLesson
from guesswhat_jax.api.recipe import named_in
from guesswhat_jax.api.resuming import record_changes, require_not_past, steps_of
from guesswhat_jax.api.run_setup import plan_run, recipe_id, write_run
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.settings import check_stage, own_copy
from guesswhat_jax.api.starting_point import check_starting_point, starting_params
from guesswhat_jax.api.vqa import VqaLesson
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training import checkpoints, loop
from guesswhat_jax.training.hosts import on_first_host
from guesswhat_jax.training.log import in_words
from guesswhat_jax.training.schedule import Progress, Schedule
from input_pipeline.dataset import Dataset
from input_pipeline.locations import location
from input_pipeline.storage import files

logger = logging.getLogger(__name__)

_LESSONS: dict[str, Callable[[Run, Dataset], Lesson]] = {"vqa": VqaLesson, "probe": ProbeLesson}


def train(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """Starts or resumes the run in `workdir`. Returns what it writes to `summary.json`."""
    check_stage(config)
    if not config.data:
        raise UsageError("give a prepared dataset: --config.data=DATA")
    dataset = Dataset(location(config.data))
    with only_writer(workdir):
        run = plan_run(own_copy(config), dataset, workdir)
        saved_step = checkpoints.latest_step(workdir)
        if saved_step is None:
            check_starting_point(run)
        learner = build_learner(run.config, run.inputs)
        lesson = _LESSONS.get(config.task, Curriculum)(run, dataset)
        schedule = _schedule(run.config.train, lesson.examples_per_epoch)
        if saved_step is None:
            run.record["id"] = recipe_id(run)
            run.require_own_checkpoints(checkpoints.LATEST)  # Those of later groups of members.
        else:
            require_not_past(run, schedule.steps)
            record_changes(run, saved_step)
        run.record["training_data"] = lesson.summary
        run.record["examples_per_epoch"] = lesson.examples_per_epoch
        write_run(run, dataset)
        logger.info("%s: %s", workdir.name, in_words(lesson.summary))

        groups = [
            loop.train(
                loop.Job(
                    folder=folder,
                    learner=learner,
                    schedule=schedule,
                    seeds=seeds,
                    feed=functools.partial(lesson.steps, seeds),
                    validate=lesson.validate,
                    starting_params=functools.partial(starting_params, run),
                    validate_first=run.record["starts_trained"],
                    owner=run.owner(seeds),
                )
            )
            for folder, seeds in run.groups.items()
        ]
        summary = _summary(run.config, groups, lesson.examples_per_epoch)
        if config.task == "spiel":
            summary["spiel_round"] = run.spiel_round
            if not run.spiel_round:
                logger.warning("%s: %s", workdir.name, KEPT_ROUND_0)
        on_first_host(files.write_json)(workdir / "summary.json", summary)
    return summary


def _summary(config: ConfigDict, groups: list[Progress], examples_per_epoch: int) -> dict[str, Any]:
    members = [member for progress in groups for member in progress.members]
    return {
        "steps": max(progress.step for progress in groups),
        "selected_on": config.train.select_on,
        "members": [
            {
                "seed": seed,
                "best_score": member.best_score,
                "best_step": member.best_step,
                "best_epoch": round(
                    member.best_step * config.train.batch_size / examples_per_epoch, 1
                ),
                "last_step": member.last_step,
                "seconds": round(member.seconds, 1),
            }
            for seed, member in enumerate(members, start=config.seed)
        ],
    }


def _schedule(train: ConfigDict, examples_per_epoch: int) -> Schedule:
    """Also records the resolved lengths in `train`."""
    epoch = examples_per_epoch / train.batch_size
    train.steps = steps_of(train, examples_per_epoch)
    train.schedule_steps = train.schedule_steps or train.steps
    train.validate_every = train.validate_every or math.ceil(epoch)
    return Schedule(**named_in(Schedule, train))
