"""Evaluates a run, and writes its scores with the protocol that gave them."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax.api import scoring
from guesswhat_jax.api.examples import EncodedGames
from guesswhat_jax.api.gameplay import evaluate_play
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.selection import encode, sample
from guesswhat_jax.api.transfer_evaluation import evaluate_transfer
from guesswhat_jax.errors import UsageError
from guesswhat_jax.training.hosts import on_first_host
from input_pipeline import files
from input_pipeline.dataset import games_checksum
from input_pipeline.games import read_games, select, write_games
from input_pipeline.locations import resolved
from input_pipeline.records import STATUSES, Game

logger = logging.getLogger(__name__)

METRICS, PREDICTIONS, PLAYED = "metrics.json", "predictions.jsonl", "played_games.jsonl"
OFFICIAL_ANSWERS = "predictions.json"


def evaluate(workdir: Path, out: Path, request: Request) -> dict[str, Any]:
    """Returns what it writes to `metrics.json`."""
    run = Run.open(workdir)
    _check(run, request, out)
    source = request.games.name if request.games else f"the {request.chosen_split} split"
    logger.info("%s, %s on %s", workdir.name, "playing" if request.play else "evaluating", source)
    transfers = run.config.task in ("vqa", "probe")
    scored, protocol = (evaluate_transfer if transfers else _evaluate_games)(run, request)
    protocol |= {"regions": run.record["regions"], "run": run.identity, "seed": request.seed}
    metrics = scored.metrics | {"protocol": protocol}
    _write(out, metrics, scored)
    return metrics


@on_first_host
def _write(out: Path, metrics: dict[str, Any], scored: scoring.Scored) -> None:
    (out / METRICS).unlink(missing_ok=True)  # Written last, so that it vouches for the others.
    files.write_json_lines(out / PREDICTIONS, scored.predictions)
    if scored.played:
        write_games(out / PLAYED, scored.played)
    if metrics["task"] == "vqa":
        files.write_json_lines(out / OFFICIAL_ANSWERS, [scored.predictions])
    files.write_json(out / METRICS, metrics)


def _evaluate_games(run: Run, request: Request) -> tuple[scoring.Scored, dict[str, Any]]:
    if request.labels:
        raise UsageError("--labels goes with a VQA or probe run")
    games, origin, protocol = _choose_games(run, request)
    encoded = encode(games, run, run.regions(request.data), origin)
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
    written = [METRICS, PREDICTIONS, *[PLAYED] * request.play]
    if request.games and resolved(request.games) in [resolved(out / name) for name in written]:
        raise UsageError(f"--out {out} would overwrite {request.games}")
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file, not a folder")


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
    by_image: dict[str, Game] = {}
    for game in games:
        if (image := game.scene.identity) not in by_image:
            target = random.Random(f"{seed} {image}").randrange(len(game.scene.objects))
            by_image[image] = Game(game.id, game.scene, target)
    return list(by_image.values())
