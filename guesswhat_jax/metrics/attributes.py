"""CompGuessWhat?!'s scores: the probe's F1, and GroLLA."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from guesswhat_jax.metrics import intervals

THRESHOLD = 0.75  # The one that the benchmark selects on.
_THRESHOLDS = (0.5, THRESHOLD, 0.9)


def example_f1(
    probabilities: np.ndarray, labels: np.ndarray, threshold: float = THRESHOLD
) -> np.ndarray:
    """Returns each example's F1 in percent, and 0 where nothing is either predicted or true.

    Both arrays are [examples, attributes], and the labels are booleans.
    """
    predicted = probabilities > threshold
    return 200 * (predicted & labels).sum(1) / np.maximum(predicted.sum(1) + labels.sum(1), 1)


def f1_scores(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Returns the mean F1 over examples with its interval, and the mean at three thresholds."""
    f1, interval = intervals.mean(example_f1(probabilities, labels))
    at = {str(t): float(example_f1(probabilities, labels, t).mean()) for t in _THRESHOLDS}
    return {"f1": f1, "interval": interval, "f1_at_threshold": at}


def grolla(gameplay: float, attribute_f1s: Sequence[float], zero_shot: Sequence[float]) -> float:
    """Returns GroLLA, the mean of the gameplay, attribute and zero-shot scores.

    Each of the three tasks counts once, however many columns it has.
    """
    return fmean([gameplay, fmean(attribute_f1s), fmean(zero_shot)])
