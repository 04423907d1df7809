"""Scores an agent on some games, and lists its predictions with the user's own ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from guesswhat_jax.api.analysis import analyse
from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.guesser_examples import GuesserGames
from guesswhat_jax.api.language import accuracy_by_question_type
from guesswhat_jax.metrics import ensembles, intervals
from guesswhat_jax.metrics.ties import tied
from guesswhat_jax.training.inference import Predictor
from input_pipeline.records import ANSWERS, Game, written_id


class Scored(NamedTuple):
    metrics: dict[str, Any]
    predictions: list[dict[str, Any]]
    played: Sequence[Game] = ()


def score_answers(oracle: Predictor, encoded: EncodedGames) -> Scored:
    members = np.exp(predict(oracle, "answer", encoded.answering()))
    probabilities = members.mean(1)
    answers, predicted = encoded.dialogues.answers, probabilities.argmax(1)
    turns = [(game, *numbered) for game in encoded.games for numbered in enumerate(game.turns)]
    predictions: list[dict[str, Any]] = [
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
        "ties": int(tied(probabilities).sum()),
        "by_question_type": accuracy_by_question_type(encoded.games, predicted == answers),
    }
    if members.shape[1] > 1:
        metrics["ensemble"] = ensembles.agreement(members, answers)
        uncertainties = ensembles.uncertainties(members, np.array(len(ANSWERS)))
        for row, prediction in enumerate(predictions):
            prediction["member_probabilities"] = list(map(_rounded, members[row]))
            prediction |= {name: float(values[row]) for name, values in uncertainties.items()}
    return Scored({"task": "oracle", **metrics}, predictions)


def score_dialogues(guesser: Predictor, encoded: EncodedGames | GuesserGames) -> Scored:
    scored = score_guesses(encoded.games, predict(guesser, "guess", encoded.guessing()))
    if isinstance(encoded, EncodedGames):
        scored.metrics["generator"] = _perplexity(guesser, encoded)
    return scored


def score_guesses(
    games: Sequence[Game], log_probabilities: np.ndarray, tied_before: np.ndarray | bool = False
) -> Scored:
    """From [games, members, candidates]. An ensemble guesses by its members' mean distribution."""
    members = np.exp(log_probabilities)
    metrics = {
        "task": "guesser",
        **analyse(games, log_probabilities),
        "ties": int((tied(members.mean(1)) | tied_before).sum()),
    }
    return Scored(metrics, list(map(_guess, games, members)))


def _guess(game: Game, members: np.ndarray) -> dict[str, Any]:
    ids = [written_id(candidate.id) for candidate in game.scene.objects]
    members, mean = members[:, : len(ids)], members.mean(0)[: len(ids)]
    prediction = {
        "game_id": written_id(game.id),
        "target_id": ids[game.target],
        "guess_id": ids[mean.argmax()],
        "candidate_ids": ids,
        "probabilities": _rounded(mean),
    }
    if len(members) == 1:
        return prediction
    uncertainties = ensembles.uncertainties(members[None], np.array([len(ids)]))
    return {
        **prediction,
        "member_probabilities": list(map(_rounded, members)),
        **{name: _rounded(values)[0] for name, values in uncertainties.items()},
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
