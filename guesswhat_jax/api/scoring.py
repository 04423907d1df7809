"""Scores an agent on some games, and lists its predictions with the user's own ids."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.metrics import intervals
from guesswhat_jax.metrics.baselines import guessing_baselines
from guesswhat_jax.models.config import ABSENT
from guesswhat_jax.play.games import Played
from guesswhat_jax.training.inference import Predictor
from input_pipeline.records import ANSWERS, STATUSES, Game, Turn, label, written_id
from input_pipeline.wordpiece import WordPiece


class Scored(NamedTuple):
    metrics: dict[str, Any]
    predictions: list[dict[str, Any]]
    played: Sequence[Game] = ()


def score_answers(oracle: Predictor, encoded: EncodedGames) -> Scored:
    probabilities = np.exp(predict(oracle, "answer", encoded.answering())).mean(1)
    answers, predicted = encoded.dialogues.answers, probabilities.argmax(1)
    turns = [(game, *numbered) for game in encoded.games for numbered in enumerate(game.turns)]
    predictions = [
        {
            "game_id": written_id(game.id),
            "target_id": written_id(game.scene.objects[game.target].id),
            "turn": number,
            "question": turn.question,
            "answer": ANSWERS[turn.answer],
            "predicted": ANSWERS[row.argmax()],
            "probabilities": dict(zip(ANSWERS, _rounded(row), strict=True)),
        }
        for (game, number, turn), row in zip(turns, probabilities, strict=True)
    ]
    metrics = intervals.accuracy(predicted == answers) | {
        "chance": 100 / len(ANSWERS),
        "majority_baseline": 100 * float(np.bincount(answers).max() / len(answers)),
    }
    return Scored({"task": "oracle", **metrics}, predictions)


def score_dialogues(questioner: Predictor, encoded: EncodedGames) -> Scored:
    scored = score_guesses(encoded.games, predict(questioner, "guess", encoded.guessing()))
    return Scored(
        scored.metrics | {"generator": _perplexity(questioner, encoded)}, scored.predictions
    )


def score_play(games: Sequence[Game], played: Played, tokenizer: WordPiece) -> Scored:
    scored = score_guesses(games, played.log_probabilities)
    guesses = np.exp(played.log_probabilities).mean(1).argmax(1).tolist()
    replayed = [
        dataclasses.replace(
            game,
            turns=tuple(
                Turn(tokenizer.decode(question), int(answer))
                for question, answer in zip(questions, answers, strict=True)
                if answer != ABSENT
            ),
            status="success" if guess == game.target else "failure",
            guess=guess,
        )
        for game, questions, answers, guess in zip(
            games, played.questions, played.answers, guesses, strict=True
        )
    ]
    mean_turns = float((played.answers != ABSENT).sum(1).mean())
    return Scored(
        scored.metrics | {"task": "gameplay", "mean_turns": mean_turns},
        scored.predictions,
        replayed,
    )


def score_guesses(games: Sequence[Game], log_probabilities: np.ndarray) -> Scored:
    """From [games, members, candidates]. An ensemble guesses by its members' mean distribution."""
    probabilities = np.exp(log_probabilities).mean(1)
    targets = [game.target for game in games]
    hits = probabilities.argmax(1) == targets
    categories = [[label(candidate.category) for candidate in game.scene.objects] for game in games]
    statuses = np.array([game.status for game in games])
    metrics = {
        "task": "guesser",
        **intervals.accuracy(hits),
        **guessing_baselines(categories, targets),
        "by_recorded_status": {
            status: intervals.accuracy(hits[statuses == status])
            for status in STATUSES
            if status in statuses
        },
    }
    return Scored(metrics, list(map(_guess, games, probabilities)))


def _guess(game: Game, probabilities: np.ndarray) -> dict[str, Any]:
    ids = [written_id(candidate.id) for candidate in game.scene.objects]
    return {
        "game_id": written_id(game.id),
        "target_id": ids[game.target],
        "guess_id": ids[probabilities.argmax()],
        "candidate_ids": ids,
        "probabilities": _rounded(probabilities[: len(ids)]),
    }


def _perplexity(questioner: Predictor, encoded: EncodedGames) -> dict[str, Any] | None:
    games, _ = encoded.asked
    if not len(games):
        return None
    members = predict(questioner, "ask", encoded.asking()).astype(float)
    mixture = np.logaddexp.reduce(members, axis=1) - np.log(members.shape[1])
    _, games = np.unique(games, return_inverse=True)
    losses, tokens = np.bincount(games, -mixture.sum(1)), np.bincount(games, encoded.asked_tokens())
    return intervals.perplexity(losses, tokens) | {"chance": encoded.model.tokens.wordpieces}


def _rounded(probabilities: np.ndarray) -> list[float]:
    """To the digits that float32 has."""
    return [float(f"{probability:.8g}") for probability in probabilities.tolist()]
