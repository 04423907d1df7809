"""The SPIEL paper's Figure 2: one game, its probed attributes, and questions on its image."""

from collections.abc import Sequence
from typing import Any

from guesswhat_jax.errors import UsageError
from guesswhat_jax.report.games import with_beliefs
from guesswhat_jax.report.sources import Evaluation
from guesswhat_jax.report.tables.table import Table
from guesswhat_jax.runs.run import Run
from guesswhat_jax.stages.probe import ProbeStage
from guesswhat_jax.stages.stage import Stage
from guesswhat_jax.stages.vqa import VqaStage
from input_pipeline.errors import InputError
from input_pipeline.records import Game

_MOST_QUESTIONS = 8


def showcase(evaluations: Sequence[Evaluation], runs: Sequence[Stage]) -> dict[str, Any] | None:
    """Returns the first game that SPIEL won on an image with VQA questions, or the next best."""
    plays = [each for each in evaluations if each.played and each.protocol.get("split") == "test"]
    if not plays:
        return None
    played = min(plays, key=lambda each: each.stage.spiel_round is None)
    probe, vqa = (_descendant(evaluations, k, played.stage.run) for k in (ProbeStage, VqaStage))
    answered = _answers_by_image(vqa) if vqa else {}

    def faults(numbered: tuple[int, Game]) -> tuple[bool, ...]:
        scene, questions = numbered[1].scene, [turn.question for turn in numbered[1].turns]
        is_dull = len(set(questions)) < max(len(questions), 3) or len(scene.objects) < 5
        return scene.image.id not in answered, numbered[1].status != "success", is_dull

    row, game = min(enumerate(played.games), key=faults)
    if not (shown := with_beliefs(played, runs, [row])):
        return None
    answers = answered.get(game.scene.image.id, [])[:_MOST_QUESTIONS]
    sources = ", ".join(each.label for each in (played, probe, vqa) if each)
    return {
        "game": shown[0],
        "note": f"It is laid out like the SPIEL paper's second figure, from the runs {sources}. "
        "A won game is preferred, so it is no fair sample.",
        "attributes": _attributes(probe.stage, game) if probe else "These need a probe's run.",
        "answers": answers and Table("", ("question", "predicted", "true"), answers),
    }


def _attributes(probe: Any, game: Game) -> str:
    try:
        return ", ".join(probe.attributes_of(game)) or "None is likely."
    except (UsageError, InputError) as error:  # Its features are not at hand.
        return f"The probe could not read this game: {error}"


def _descendant(evaluations: Sequence[Evaluation], kind: type, origin: Run) -> Evaluation | None:
    """Of a run that started from `origin`, or failing that of any run of that kind."""
    return min(
        (each for each in evaluations if isinstance(each.stage, kind)),
        key=lambda each: not origin.is_known_as(each.stage.run.record["inputs"]["init.run"]),
        default=None,
    )


def _answers_by_image(vqa: Any) -> dict[str, list[tuple[str, str, str]]]:
    folder, by_image = vqa.stage.path("tdiuc"), dict[str, list[tuple[str, str, str]]]()
    predicted = {str(row["question_id"]): row["answer"] for row in vqa.predictions}
    questions = vqa.stage.questions(folder, vqa.protocol["split"]) if folder.exists() else []
    for question in questions:
        if question.id in predicted:
            row = question.text, predicted[question.id], question.answer
            by_image.setdefault(question.image_id, []).append(row)
    return by_image
