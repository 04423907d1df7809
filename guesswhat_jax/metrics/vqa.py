"""TDIUC's scores: accuracy, and means over question types that rare types count in."""

import statistics
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from guesswhat_jax.metrics import intervals
from guesswhat_jax.metrics.breakdowns import accuracy_by

_NOT_ZERO = 1e-10  # Added to each type's score, as in the official script.


def vqa_scores(
    predicted: Sequence[str],
    gold: Sequence[str],
    types: Sequence[str],
    key: Collection[str] | None = None,
) -> dict[str, Any]:
    """Returns the accuracy overall and by question type, and the means over the types.

    "a_mpt" and "h_mpt" are the arithmetic and harmonic means. In "a_nmpt" and "h_nmpt", every
    answer of a type weighs the same. With a `key`, gold answers outside it are wrong, and count as
    one answer of their type.
    """
    numbers = {
        answer: n for n, answer in enumerate(dict.fromkeys(gold)) if key is None or answer in key
    }
    answers, kinds = np.array([numbers.get(answer, -1) for answer in gold]), np.array(types)
    hits = (np.array(predicted, object) == np.array(gold, object)) & (answers >= 0)
    by_type = accuracy_by(types, hits)
    for kind, score in by_type.items():
        _, groups = np.unique(answers[kinds == kind], return_inverse=True)
        by_answer = np.bincount(groups, hits[kinds == kind]) / np.bincount(groups)
        score["normalised_accuracy"] = 100 * float(by_answer.mean())
    scores = intervals.accuracy(hits)
    for suffix, name in (("mpt", "accuracy"), ("nmpt", "normalised_accuracy")):
        per_type = [score[name] + _NOT_ZERO for score in by_type.values()]
        scores[f"a_{suffix}"] = statistics.fmean(per_type)
        scores[f"h_{suffix}"] = statistics.harmonic_mean(per_type)
    return scores | {"types": by_type}
