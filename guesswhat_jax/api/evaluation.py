"""Evaluates a run, and writes its scores with the protocol that gave them."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax.api import scoring, training_images
from guesswhat_jax.api.caveats import caveats
from guesswhat_jax.api.evaluation_files import PLAYED, evaluation_outputs, file_contents, file_names
from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.gameplay import evaluate_play
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.selection import encode, sample
from guesswhat_jax.api.transfer_evaluation import evaluate_transfer
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline.dataset import games_checksum
from input_pipeline.image_names import distinct
from input_pipeline.locations import resolved
from input_pipeline.readers.games import read_games, select
from input_pipeline.records import STATUSES, Game

logger = logging.getLogger(__name__)


def evaluate(
    workdir: Path, out: Path, request: Request, stamp: str | None = None
) -> dict[str, Any]:
    """Returns what it writes to `metrics.json`. An experiment finds it again by its `stamp`."""
    run = Run.open(workdir)
    _check(run, request, out)
    source = request.games.name if request.games else f"the {request.chosen_split} split"
    logger.info("%s, %s on %s", workdir.name, "playing" if request.play else "evaluating", source)
    transfers = run.config.task in ("vqa", "probe")
    scored, protocol = (evaluate_transfer if transfers else _evaluate_games)(run, request)
    protocol |= {"regions": run.record["regions"], "run": run.identity, "seed": request.seed}
    if run.spiel_round is not None:
        protocol["spiel_round"] = run.spiel_round
    metrics = scored.metrics | {"protocol": protocol}
    spare = [PLAYED] if _reads(request, out / PLAYED) else []
    on_first_host(evaluation_outputs(out).replace)(file_contents(metrics, scored), stamp, spare)
    for caveat in caveats(protocol) if not stamp else ():  # An experiment says them at its end.
        logger.warning("%s: %s", workdir.name, caveat)
    return metrics


def _evaluate_games(run: Run, request: Request) -> tuple[scoring.Scored, dict[str, Any]]:
    if request.labels:
        raise UsageError("--labels goes with a VQA or probe run")
    games, origin, protocol = _choose_games(run, request)
    encoded = encode(games, run, run.regions(request.data), origin)
    protocol["seen_in_training"] = training_images.overlap(run, games, request.data)
    if isinstance(encoded, EncodedGames) and request.play:
        scored, rules = evaluate_play(run, encoded, request, origin)
        return scored, protocol | rules
    predictor = run.predictor(request.batch_size)
    if isinstance(encoded, EncodedGames) and run.is_oracle:
        scored = scoring.score_answers(predictor, encoded)
    else:
        scored = scoring.score_dialogues(predictor, encoded)
    max_turns = None if run.is_oracle else run.config.model.get("max_turns")
    rules = {"max_turns": max_turns, "decoding": None, "oracle": None}
    return scored, protocol | rules | {"text": encoded.text_counts()}


def _check(run: Run, request: Request, out: Path) -> None:
    if request.play and not run.asks:
        raise UsageError(f"{run.folder} asks no questions: --play takes a Questioner's run")
    if request.max_turns is not None and not 0 <= request.max_turns <= run.model.max_turns:
        raise UsageError(f"--max_turns must be from 0 to this model's {run.model.max_turns}")
    written = file_names(run.config.task, request.play)
    if any(_reads(request, out / name) for name in written):
        raise UsageError(f"--out {out} would overwrite {request.games}")
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file, not a folder")
    evaluation_outputs(out).require_free(written)


def _reads(request: Request, path: Path) -> bool:
    return bool(request.games and resolved(request.games) == resolved(path))


def _choose_games(run: Run, request: Request) -> tuple[list[Game], Path, dict[str, Any]]:
    if request.games:
        offered, origin = read_games(request.games), request.games
        protocol = {"games": origin.name, "data": games_checksum(offered)[:16]}
    else:
        dataset = run.dataset(request.data)
        split = request.chosen_split
        offered, origin = dataset.games(split), dataset.folder
        protocol = {"split": split, "data": dataset.fingerprint}
    # The papers read successful dialogues, and replay every game. A file is scored whole.
    if request.play or request.games or request.all_statuses:
        games, filtered = select(offered, STATUSES)
    else:
        games, filtered = select(offered, ["success"], run.config.get("most_turns"))
    if request.new_objects:
        games = _with_new_objects(games, request.seed)
    chosen = sample(games, request.sample, request.seed)
    if not chosen or (run.is_oracle and not any(game.turns for game in chosen)):
        raise UsageError(f"{origin} has no dialogues to score that pass the filter {filtered}")
    targets = "new objects" if request.new_objects else "recorded"
    sampled = {"games_not_sampled": len(games) - len(chosen)}
    return chosen, origin, protocol | {"targets": targets} | filtered | sampled


def _with_new_objects(games: Sequence[Game], seed: int) -> list[Game]:
    """One game for each image, with a target drawn uniformly."""
    first = {game.scene.image: game for game in reversed(games)}
    return [
        Game(
            game.id,
            game.scene,
            random.Random(f"{seed} {game.scene.listed_id}").randrange(len(game.scene.objects)),
        )
        for game in map(first.__getitem__, distinct(game.scene.image for game in games))
    ]
