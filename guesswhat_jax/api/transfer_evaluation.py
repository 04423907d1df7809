"""Evaluates the runs that are not scored on games alone: VQA and the attribute probe."""

from typing import Any

from guesswhat_jax.api.probe import LabelledGames, score_attributes
from guesswhat_jax.api.request import Request
from guesswhat_jax.api.runs import Run
from guesswhat_jax.api.scoring import Scored
from guesswhat_jax.api.selection import sample
from guesswhat_jax.api.vqa import VqaData, score_questions
from guesswhat_jax.errors import UsageError
from input_pipeline.storage import files


def evaluate_transfer(run: Run, request: Request) -> tuple[Scored, dict[str, Any]]:
    """The scores, and their protocol."""
    if request.games or request.all_statuses or (request.sample and run.config.task == "probe"):
        raise UsageError(f"a {run.config.task} run is scored on a whole --split of its own data")
    dataset, split = run.dataset(request.data), request.chosen_split
    predictor = run.predictor(request.batch_size)
    protocol: dict[str, Any] = {"split": split, "data": dataset.fingerprint}
    if run.config.task == "probe":
        labelled = LabelledGames(run, dataset, request.labels or run.path("attributes"), split)
        return score_attributes(predictor, labelled), protocol | labelled.counts
    data = VqaData(run, dataset, request.labels or run.path("tdiuc"))
    offered = data.questions(split)
    questions = sample(offered, request.sample, request.seed)
    return score_questions(run, predictor, data, questions), protocol | {
        "questions": files.digest(offered)[:16],
        "questions_not_sampled": len(offered) - len(questions),
        "question_only": run.config.question_only,
        "text": data.text_counts(questions),
    }
