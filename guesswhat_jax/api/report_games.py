"""The games that a report shows, with the belief after each of their turns."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.players import build_policy
from guesswhat_jax.api.report_sources import Evaluation
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import ANSWER_MODEL, Run
from guesswhat_jax.api.scene_pictures import drawable
from guesswhat_jax.api.selection import encode
from guesswhat_jax.errors import UsageError
from guesswhat_jax.metrics.ensembles import uncertainties
from input_pipeline.records import Game

Believer = Callable[[Sequence[Game]], np.ndarray]  # Log-probabilities [games, members, C].


def browsed_games(evaluation: Evaluation, runs: Sequence[Run], count: int) -> list[dict[str, Any]]:
    """Empty if the games or the model that guessed are not at hand."""
    if not evaluation.games:
        return []
    doubts = np.array([_uncertainty(row) for row in evaluation.predictions])
    failed = np.array([row["guess_id"] != row["target_id"] for row in evaluation.predictions])
    shuffled = np.random.default_rng(0).permutation(len(failed))
    doubted, lost = np.argsort(-doubts, kind="stable"), shuffled[failed[shuffled]]
    rows = dict.fromkeys([*doubted[: count // 3], *lost[: count // 3], *shuffled])
    return with_beliefs(evaluation, runs, sorted(list(rows)[:count]))


def _uncertainty(prediction: dict[str, Any]) -> float:
    belief = np.array([[prediction["probabilities"]]])
    return float(uncertainties(belief, np.array([belief.size]))["total_uncertainty"][0])


def with_beliefs(
    evaluation: Evaluation, runs: Sequence[Run], rows: Sequence[int]
) -> list[dict[str, Any]]:
    games = [evaluation.games[row] for row in rows]
    earlier = [
        dataclasses.replace(game, turns=game.turns[:turns])
        for game in games
        for turns in range(len(game.turns))
    ]
    try:
        beliefs = iter(np.exp(_believer(evaluation, runs)(earlier)).mean(1) if earlier else ())
    except UsageError:  # A model, or the data with its features, was not given.
        return []
    shown = []
    for row, game in zip(rows, games, strict=True):
        prediction = evaluation.predictions[row]
        trail = [next(beliefs)[: len(game.scene.objects)] for _ in game.turns]
        guess = prediction["candidate_ids"].index(prediction["guess_id"])
        shown.append(
            drawable(game.ended_by(guess))
            | {"beliefs": np.array([*trail, prediction["probabilities"]]).round(3).tolist()}
            | {"uncertainty": round(_uncertainty(prediction), 4)}
        )
    return shown


def _believer(evaluation: Evaluation, runs: Sequence[Run]) -> Believer:
    run, protocol = evaluation.run, evaluation.protocol

    def named(key: str, among: Sequence[Run]) -> Run:
        for other in among:
            if other.is_known_as(protocol[key]):
                return other
        raise UsageError(f"the {key} is not among the runs")

    if "answer_model" in protocol and "guesser" not in protocol:
        own = [Run.open(run.folder / ANSWER_MODEL)] if (run.folder / ANSWER_MODEL).exists() else []
        model = named("answer_model", [*own, *runs]).folder
        request = Request(play=True, policy="information_gain", answer_model=model)
        policy, _ = build_policy(run, request, Run.predictor)
        return lambda games: policy.believe(
            EncodedGames(games, run, run.regions(), evaluation.folder).view_so_far(0)
        )
    guesser = named("guesser", runs) if "guesser" in protocol else run
    return lambda games: predict(
        guesser.predictor(),
        "guess",
        encode(games, guesser, guesser.regions(), evaluation.folder).guessing(),
    )
