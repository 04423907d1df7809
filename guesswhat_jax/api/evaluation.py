"""Evaluates a run, and writes its scores with the protocol that gave them."""

import logging
from pathlib import Path
from typing import Any

from guesswhat_jax.api.request import Request
from guesswhat_jax.errors import UsageError
from guesswhat_jax.lifecycle import training_images
from guesswhat_jax.scoring import evaluation_files as written
from guesswhat_jax.scoring.caveats import KEPT_ROUND_0, overlap_with_training
from guesswhat_jax.stages.stage import Stage, open_stage
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.locations import resolved

logger = logging.getLogger(__name__)


def evaluate(
    workdir: Path, out: Path, request: Request, stamp: str | None = None
) -> dict[str, Any]:
    """Returns what it writes to `metrics.json`. An experiment finds it again by its `stamp`."""
    stage = open_stage(workdir)
    _check(stage, request, out)
    source = request.games.name if request.games else f"the {request.chosen_split} split"
    logger.info("%s, %s on %s", workdir.name, "playing" if request.play else "evaluating", source)
    scored, run = stage.evaluate(request), stage.run
    protocol = dict(scored.protocol)
    if scored.games:
        protocol["seen_in_training"] = training_images.overlap(stage, scored.games, request.data)
    protocol |= {"regions": run.record["regions"], "run": run.identity, "seed": request.seed}
    if stage.spiel_round is not None:
        protocol["spiel_round"] = stage.spiel_round
    metrics = {"task": stage.config.task} | scored.metrics | {"protocol": protocol}
    spare = [written.PLAYED] if _reads(request, out / written.PLAYED) else []
    contents = written.file_contents(metrics, scored)
    on_first_host(written.evaluation_outputs(out).replace)(contents, stamp, spare)
    caveats = [*[KEPT_ROUND_0] * (stage.spiel_round == 0), *overlap_with_training(protocol)]
    for caveat in caveats if not stamp else ():  # An experiment says them at its end.
        logger.warning("%s: %s", workdir.name, caveat)
    return metrics


def _check(stage: Stage, request: Request, out: Path) -> None:
    if request.play and not stage.asks:
        raise UsageError(f"{stage.folder} asks no questions: --play takes a Questioner's run")
    names = written.file_names(request.play, stage.more_outputs)
    if any(_reads(request, out / name) for name in names):
        raise UsageError(f"--out {out} would overwrite {request.games}")
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file, not a folder")
    written.evaluation_outputs(out).require_free(names)


def _reads(request: Request, path: Path) -> bool:
    return bool(request.games and resolved(request.games) == resolved(path))
