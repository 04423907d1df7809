"""The SPIEL paper's Figure 2: one game, its probed attributes, and questions on its image."""

from collections.abc import Sequence
from typing import Any

from guesswhat_jax.api.probe import probed_attributes
from guesswhat_jax.api.report_games import with_beliefs
from guesswhat_jax.api.report_sources import Evaluation
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.vqa_questions import split_questions
from guesswhat_jax.errors import UsageError
from guesswhat_jax.report.tables import Table
from input_pipeline.errors import InputError
from input_pipeline.records import Game

_MOST_QUESTIONS = 8


def showcase(evaluations: Sequence[Evaluation], runs: Sequence[Run]) -> dict[str, Any] | None:
    """The first game that SPIEL won on an image with VQA questions, or the nearest thing to it."""
    plays = [each for each in evaluations if each.played and each.protocol.get("split") == "test"]
    if not plays:
        return None
    played = min(plays, key=lambda each: each.run.config.task != "spiel")
    probe, vqa = (_descendant(evaluations, task, played.run) for task in ("probe", "vqa"))
    answered = _answers_by_image(vqa) if vqa else {}
    row, game = min(
        enumerate(played.games),
        key=lambda each: (_number(each[1]) not in answered, each[1].status != "success"),
    )
    if not (shown := with_beliefs(played, runs, [row])):
        return None
    answers = answered.get(_number(game), [])[:_MOST_QUESTIONS]
    sources = ", ".join(each.label for each in (played, probe, vqa) if each)
    return {
        "game": shown[0],
        "note": f"From {sources}. A won game is preferred, so it is no fair sample.",
        "attributes": _attributes(probe.run, game) if probe else "These need a probe's run.",
        "answers": answers and Table("", ("question", "predicted", "true"), answers),
    }


def _number(game: Game) -> str:
    """By which a file of questions names the game's image."""
    return game.scene.image.id


def _attributes(probe: Run, game: Game) -> str:
    try:
        return ", ".join(probed_attributes(probe, game)) or "None is likely."
    except (UsageError, InputError) as error:  # Its features are not at hand.
        return f"The probe could not read this game: {error}"


def _descendant(evaluations: Sequence[Evaluation], task: str, origin: Run) -> Evaluation | None:
    """Of a run that started from `origin`, or failing that of any run of the task."""
    return min(
        (each for each in evaluations if each.metrics["task"] == task),
        key=lambda each: not origin.is_known_as(each.run.record["inputs"]["init.run"]),
        default=None,
    )


def _answers_by_image(vqa: Evaluation) -> dict[str, list[tuple[str, str, str]]]:
    folder, by_image = vqa.run.path("tdiuc"), dict[str, list[tuple[str, str, str]]]()
    predicted = {str(row["question_id"]): row["answer"] for row in vqa.predictions}
    share = vqa.run.config.validation_share
    questions = split_questions(folder, vqa.protocol["split"], share) if folder.exists() else []
    for question in questions:
        if question.id in predicted:
            row = question.text, predicted[question.id], question.answer
            by_image.setdefault(question.image_id, []).append(row)
    return by_image
