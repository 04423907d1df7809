"""Scores anyone's predictions against a TDIUC annotations file or a games file."""

from pathlib import Path
from typing import Any

import numpy as np

from guesswhat_jax.errors import UsageError
from guesswhat_jax.metrics import intervals
from guesswhat_jax.metrics.baselines import guessing_baselines
from guesswhat_jax.metrics.vqa import vqa_scores
from input_pipeline.errors import InputError, some_of
from input_pipeline.readers import tdiuc
from input_pipeline.readers.file_kinds import file_kind
from input_pipeline.readers.games import read_games, select
from input_pipeline.readers.predictions import read_answers, read_guesses
from input_pipeline.records import STATUSES


def score_predictions(
    gold: Path,
    predictions: Path,
    answer_key: Path | None = None,
    successful: bool = False,
    most_turns: int | None = None,
) -> dict[str, Any]:
    """Returns the metrics of a file of predictions, as `guesswhat score` prints them."""
    kind = file_kind(gold)
    if kind == "tdiuc_annotations" and not successful and most_turns is None:
        return _score_answers(gold, predictions, answer_key)
    if kind == "games" and not answer_key:
        return _score_guesses(gold, predictions, successful, most_turns)
    raise UsageError(
        f"{gold} holds {kind.replace('_', ' ')}. --gold takes TDIUC annotations, with or without "
        "--answer_key, or games, with or without --successful and --most_turns"
    )


def _score_answers(gold: Path, predictions: Path, answer_key: Path | None) -> dict[str, Any]:
    annotations = tdiuc.read_annotations(gold)
    predicted = read_answers(predictions, annotations)
    key = set(tdiuc.read_answer_key(answer_key)) if answer_key else None
    _, types, answers = zip(*annotations.values(), strict=True)
    given = dict.fromkeys(predicted.values())
    if key and (strays := [repr(answer) for answer in given if answer not in key]):
        raise InputError(predictions, f"answers that are not in {answer_key}: {some_of(strays)}")
    if all(map(str.isdecimal, given)) and given.keys().isdisjoint(answers):
        cause = f"every answer is a number that {gold.name} never gives ({some_of(given)})"
        raise InputError(predictions, f"{cause}: write the answers, not their indices")
    return {"task": "vqa", **vqa_scores([predicted[q] for q in annotations], answers, types, key)}


def _score_guesses(
    gold: Path, predictions: Path, successful: bool, most_turns: int | None
) -> dict[str, Any]:
    games, filtered = select(read_games(gold), ["success"] if successful else STATUSES, most_turns)
    if not games:
        raise InputError(gold, f"no game passes the filter {filtered}")
    guesses = read_guesses(predictions, {game.id: None for game in games})
    if strays := [g.id for g in games if guesses[g.id] not in (c.id for c in g.scene.objects)]:
        raise InputError(
            predictions, f"the guess is not among the objects in game {some_of(strays)}"
        )
    hits = np.array([guesses[game.id] == game.scene.objects[game.target].id for game in games])
    baselines = guessing_baselines(
        [game.scene.labels for game in games], [game.target for game in games]
    )
    return {"task": "guesser", **intervals.accuracy(hits), **baselines, "protocol": filtered}
