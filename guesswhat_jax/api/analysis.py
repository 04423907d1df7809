"""A guesser's accuracy, its baselines, and what else its predictions show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guesswhat_jax.metrics import breakdowns, calibration, ensembles, intervals
from guesswhat_jax.metrics.baselines import guessing_baselines
from input_pipeline.records import Game
from input_pipeline.scripted.lexicon import coco_supercategories


def analyse(games: Sequence[Game], log_probabilities: np.ndarray) -> dict[str, Any]:
    """From [games, members, candidates]."""
    members, targets = np.exp(log_probabilities), np.array([game.target for game in games])
    mean = members.mean(1)
    hits, confidences = mean.argmax(1) == targets, mean.max(1)
    of_target = log_probabilities[np.arange(len(games)), :, targets].astype(float)
    labels = [game.scene.labels for game in games]
    categories = [names[target] for names, target in zip(labels, targets, strict=True)]
    distractors = [names.count(own) - 1 for names, own in zip(labels, categories, strict=True)]
    parents = coco_supercategories()
    analysis = {
        **intervals.accuracy(hits),
        **guessing_baselines(labels, targets.tolist()),
        "negative_log_likelihood": float(
            np.log(members.shape[1]) - np.logaddexp.reduce(of_target, 1).mean()
        ),
        "calibration": calibration.calibration(confidences, hits),
        "risk_coverage": calibration.risk_coverage(confidences, hits),
        "by_recorded_status": breakdowns.accuracy_by([game.status for game in games], hits),
        "by_same_category_distractors": breakdowns.accuracy_by(distractors, hits),
        "by_supercategory": breakdowns.accuracy_by(
            [parents.get(c, "other") for c in categories], hits
        ),
        "by_target_frequency": breakdowns.accuracy_by_frequency(categories, hits),
    }
    if members.shape[1] == 1:
        return analysis
    candidates = np.array(list(map(len, labels)))
    uncertainty = ensembles.mean_uncertainties(
        ensembles.uncertainties(members, candidates), hits, candidates
    )
    agreement = ensembles.agreement(members, targets)
    return analysis | {"ensemble": agreement | {"uncertainty": uncertainty}}
