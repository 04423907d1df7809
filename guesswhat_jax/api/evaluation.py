"""Evaluates a run, and writes its scores with the protocol that gave them."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guesswhat_jax.api import scoring
from guesswhat_jax.api.examples import EncodedGames, sample, with_status
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.errors import UsageError
from guesswhat_jax.play.decoding import Decoding
from guesswhat_jax.play.games import oracle_answerer, play
from input_pipeline import files
from input_pipeline.dataset import games_checksum
from input_pipeline.games import read_games, write_games
from input_pipeline.records import STATUSES, Game

METRICS, PREDICTIONS, PLAYED = "metrics.json", "predictions.jsonl", "played_games.jsonl"


def evaluate(workdir: Path, out: Path, request: Request) -> dict[str, Any]:
    """Returns what it writes to `metrics.json`."""
    run = Run.open(workdir)
    _check(run, request, out)
    games, origin, protocol = _choose_games(run, request)
    encoded = EncodedGames(games, run, run.regions(request.data), origin)
    predictor = run.predictor(request.batch_size)
    protocol |= {"regions": run.record["regions"], "run": run.identity, "seed": request.seed}
    if request.play:
        oracle = run.oracle(request.oracle)
        answerer = oracle_answerer(
            oracle.predictor(request.batch_size), encoded.candidates, encoded.rows, encoded.targets
        )
        decoding = Decoding(request.policy or "greedy", request.top_p)
        max_turns = run.config.max_turns if request.max_turns is None else request.max_turns
        played = play(
            predictor, run.model, encoded.view(request.seed), answerer, decoding, max_turns
        )
        scored = scoring.score_play(games, played, run.tokenizer)
        protocol |= {"max_turns": max_turns, "decoding": decoding.policy, "oracle": oracle.identity}
        protocol |= {"top_p": decoding.top_p} if decoding.policy == "nucleus" else {}
    else:
        score = scoring.score_answers if run.is_oracle else scoring.score_dialogues
        scored = score(predictor, encoded)
        max_turns = None if run.is_oracle else run.model.max_turns
        protocol |= {
            "max_turns": max_turns,
            "decoding": None,
            "oracle": None,
            "text": encoded.text_counts(),
        }

    metrics = scored.metrics | {"protocol": protocol}
    (out / METRICS).unlink(missing_ok=True)  # Written last, so that it vouches for the others.
    files.write_json_lines(out / PREDICTIONS, scored.predictions)
    if request.play:
        write_games(out / PLAYED, scored.played)
    files.write_json(out / METRICS, metrics)
    return metrics


def _check(run: Run, request: Request, out: Path) -> None:
    if request.play and run.is_oracle:
        raise UsageError(f"{run.folder} is an Oracle: play a Questioner's run, with --oracle")
    if request.max_turns is not None and not 0 <= request.max_turns <= run.model.max_turns:
        raise UsageError(f"--max_turns must be from 0 to this model's {run.model.max_turns}")
    written = [METRICS, PREDICTIONS, *[PLAYED] * request.play]
    if request.games and request.games.resolve() in [(out / name).resolve() for name in written]:
        raise UsageError(f"--out {out} would overwrite {request.games}")
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file, not a folder")


def _choose_games(run: Run, request: Request) -> tuple[list[Game], Path, dict[str, Any]]:
    if request.games:
        offered, origin = read_games(request.games), request.games
        protocol = {"games": origin.name, "data": games_checksum(offered)[:16]}
    else:
        dataset, split = (
            run.dataset(request.data),
            request.split or ("train" if request.new_objects else "test"),
        )
        offered, origin = dataset.games(split), dataset.folder
        protocol = {"split": split, "data": dataset.fingerprint}
    # The papers read successful dialogues, and replay every game. A file is scored whole.
    statuses = STATUSES if request.play or request.games or request.all_statuses else ("success",)
    games = with_status(offered, *statuses)
    other_statuses = len(offered) - len(games)
    if request.new_objects:
        games = _with_new_objects(games, request.seed)
    chosen = sample(games, request.sample, request.seed)
    if not chosen or (run.is_oracle and not any(game.turns for game in chosen)):
        raise UsageError(f"{origin} has no dialogues of status {' or '.join(statuses)} to score")
    return (
        chosen,
        origin,
        protocol
        | {
            "targets": "new objects" if request.new_objects else "recorded",
            "statuses": list(statuses),
            "games_of_other_statuses": other_statuses,
            "games_not_sampled": len(games) - len(chosen),
        },
    )


def _with_new_objects(games: Sequence[Game], seed: int) -> list[Game]:
    """One game for each image, with a target drawn uniformly."""
    first: dict[str, Game] = {}
    for game in games:
        first.setdefault(game.scene.identity, game)
    return [
        Game(
            game.id, game.scene, random.Random(f"{seed} {image}").randrange(len(game.scene.objects))
        )
        for image, game in first.items()
    ]
