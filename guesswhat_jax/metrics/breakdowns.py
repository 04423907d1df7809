"""Accuracy within groups of games."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guesswhat_jax.metrics import intervals


def accuracy_by(groups: Sequence[Any], hits: np.ndarray) -> dict[Any, dict[str, Any]]:
    """Returns the accuracy, interval and count of each group. `groups` names each example's."""
    names, numbers = np.unique(groups, return_inverse=True)
    return {name: intervals.accuracy(hits[numbers == n]) for n, name in enumerate(names.tolist())}


def accuracy_by_frequency(categories: Sequence[str], hits: np.ndarray) -> dict[str, Any]:
    """Returns the accuracy by the target's category, and its slope against log frequency.

    The slope is that of the line in the paper's Figure 8, fitted across categories. It is None if
    all categories are equally frequent among these games.
    """
    scores = accuracy_by(categories, hits)
    frequencies = np.log10([score["count"] for score in scores.values()])
    slope = None
    if np.ptp(frequencies):
        slope = float(np.polyfit(frequencies, [s["accuracy"] for s in scores.values()], 1)[0])
    return {"points_per_tenfold_frequency": slope, "categories": scores}
