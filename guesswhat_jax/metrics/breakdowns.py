"""Accuracy within groups of games."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guesswhat_jax.metrics import intervals


def accuracy_by(groups: Sequence[Any], hits: np.ndarray) -> dict[Any, dict[str, Any]]:
    names, numbers = np.unique(groups, return_inverse=True)
    return {name: intervals.accuracy(hits[numbers == n]) for n, name in enumerate(names.tolist())}


def accuracy_by_frequency(categories: Sequence[str], hits: np.ndarray) -> dict[str, Any]:
    """By the target's category, with the line of the paper's Figure 8 fitted across categories."""
    scores = accuracy_by(categories, hits)
    frequencies = np.log10([score["count"] for score in scores.values()])
    slope = None
    if np.ptp(frequencies):
        slope = float(np.polyfit(frequencies, [s["accuracy"] for s in scores.values()], 1)[0])
    return {"points_per_tenfold_frequency": slope, "categories": scores}
