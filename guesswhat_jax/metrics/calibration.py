"""Whether a guesser's confidence can be trusted."""

from typing import Any

import numpy as np

_BINS = 10


def calibration(confidences: np.ndarray, hits: np.ndarray) -> dict[str, Any]:
    """Returns the expected calibration error in points, and the bins that it comes from.

    Confidences lie in [0, 1], which is cut into ten bins of equal width. Empty bins are left out.
    """
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], confidences)
    curve = [
        {
            "confidence": 100 * float(confidences[bins == number].mean()),
            "accuracy": 100 * float(hits[bins == number].mean()),
            "count": int((bins == number).sum()),
        }
        for number in np.unique(bins)
    ]
    error = sum(row["count"] * abs(row["accuracy"] - row["confidence"]) for row in curve) / len(
        hits
    )
    return {"error": error, "bins": curve}


def risk_coverage(confidences: np.ndarray, hits: np.ndarray) -> dict[str, Any]:
    """Returns the error rate on only the most confident games, and its mean over all coverages.

    The curve has a point at every 5% of the games.
    """
    errors = np.cumsum(~hits[np.argsort(-confidences, kind="stable")])
    risks = 100 * errors / np.arange(1, len(hits) + 1)
    curve = {
        percent: float(risks[-(-percent * len(hits) // 100) - 1]) for percent in range(5, 101, 5)
    }
    return {"area": float(risks.mean()), "risk_by_coverage": curve}
