"""The games that a report shows, with the belief after each of their turns."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from guesswhat_jax.api.examples import EncodedGames, predict
from guesswhat_jax.api.players import build_policy
from guesswhat_jax.api.probe import probed_attributes
from guesswhat_jax.api.report_sources import Evaluation
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import ANSWER_MODEL, Run
from guesswhat_jax.api.scene_pictures import drawable
from guesswhat_jax.api.selection import encode
from guesswhat_jax.api.vqa_questions import split_questions
from guesswhat_jax.errors import UsageError
from guesswhat_jax.metrics.ensembles import uncertainties
from guesswhat_jax.report.tables import Table
from input_pipeline.records import Game

Believer = Callable[[Sequence[Game]], np.ndarray]  # Log-probabilities [games, members, C].

_MOST_QUESTIONS = 8


def browsed_games(evaluation: Evaluation, runs: Sequence[Run], count: int) -> list[dict[str, Any]]:
    """None, if the games or the model that guessed are not at hand."""
    if not evaluation.games:
        return []
    doubts = np.array([_uncertainty(row) for row in evaluation.predictions])
    failed = np.array([row["guess_id"] != row["target_id"] for row in evaluation.predictions])
    shuffled = np.random.default_rng(0).permutation(len(failed))
    wanted = (
        np.argsort(-doubts, kind="stable")[: count // 3],
        shuffled[failed[shuffled]][: count // 3],
    )
    return _with_beliefs(
        evaluation, runs, sorted(list(dict.fromkeys(np.concatenate([*wanted, shuffled])))[:count])
    )


def showcase(evaluations: Sequence[Evaluation], runs: Sequence[Run]) -> dict[str, Any] | None:
    """The first game that SPIEL won on an image with VQA questions, or the nearest thing to it."""
    plays = [each for each in evaluations if each.played and each.protocol.get("split") == "test"]
    if not plays:
        return None
    played = min(plays, key=lambda each: each.run.config.task != "spiel")
    probe, vqa = (_descendant(evaluations, task, played.run) for task in ("probe", "vqa"))
    answered = _answers_by_image(vqa) if vqa else {}
    games = played.games
    row = min(
        range(len(games)),
        key=lambda n: (games[n].scene.identity not in answered, games[n].status != "success"),
    )
    if not (shown := _with_beliefs(played, runs, [row])):
        return None
    answers = answered.get(games[row].scene.identity, [])[:_MOST_QUESTIONS]
    sources = ", ".join(each.name for each in (played, probe, vqa) if each)
    return {
        "game": shown[0],
        "note": f"From {sources}. A won game is preferred, so it is no fair sample.",
        "attributes": (", ".join(probed_attributes(probe.run, games[row])) or "None is likely.")
        if probe
        else "These need a probe's run.",
        "answers": answers and Table("", ("question", "predicted", "true"), answers),
    }


def _uncertainty(prediction: dict[str, Any]) -> float:
    belief = np.array([[prediction["probabilities"]]])
    return float(uncertainties(belief, np.array([belief.size]))["total_uncertainty"][0])


def _with_beliefs(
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
            if other.identity == protocol[key]:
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


def _descendant(evaluations: Sequence[Evaluation], task: str, origin: Run) -> Evaluation | None:
    """Of a run that started from `origin`, or failing that of any run of the task."""
    return min(
        (each for each in evaluations if each.metrics["task"] == task),
        key=lambda each: each.run.record["inputs"]["init.run"] != origin.identity,
        default=None,
    )


def _answers_by_image(vqa: Evaluation) -> dict[str, list[tuple[str, str, str]]]:
    folder, by_image = vqa.run.path("tdiuc"), dict[str, list[tuple[str, str, str]]]()
    predicted = {str(row["question_id"]): row["answer"] for row in vqa.predictions}
    share = vqa.run.config.validation_share
    for question in (
        split_questions(folder, vqa.protocol["split"], share) if folder.exists() else ()
    ):
        if question.id in predicted:
            row = question.text, predicted[question.id], question.answer
            by_image.setdefault(question.image_id, []).append(row)
    return by_image
