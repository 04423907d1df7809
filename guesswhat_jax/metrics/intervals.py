"""Estimates with their 95% intervals."""

from statistics import NormalDist
from typing import Any

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


def accuracy(hits: np.ndarray) -> dict[str, Any]:
    """Returns the accuracy in percent, its interval, and the number of examples.

    The interval is Wilson's, which holds up for few examples and near 100%.
    """
    count, share = len(hits), float(np.mean(hits))
    shrink = 1 + _Z**2 / count
    centre = (share + _Z**2 / (2 * count)) / shrink
    radius = _Z * (share * (1 - share) / count + _Z**2 / (4 * count**2)) ** 0.5 / shrink
    interval = [100 * max(centre - radius, 0), 100 * min(centre + radius, 1)]
    return {"accuracy": 100 * share, "interval": interval, "count": count}


def paired_gain(hits: np.ndarray, baseline_hits: np.ndarray) -> dict[str, Any]:
    """Returns the difference in accuracy on the same examples, in points, with its interval."""
    gain, interval = mean(100 * (hits.astype(float) - baseline_hits))
    return {"gain": gain, "interval": interval, "count": len(hits)}


def mean(percentages: np.ndarray) -> tuple[float, list[float]]:
    """Returns the mean and its normal interval.

    One example bounds nothing, so its interval reaches 200 points either way.
    """
    centre, count = float(percentages.mean()), len(percentages)
    radius = _Z * float(percentages.std(ddof=1)) / count**0.5 if count > 1 else 200.0
    return centre, [centre - radius, centre + radius]


def perplexity(losses: np.ndarray, tokens: np.ndarray) -> dict[str, Any]:
    """Returns the perplexity per token, from each game's summed loss in nats and token count.

    Its interval takes games, not tokens, as independent, and is None for a single game.
    """
    loss, games = losses.sum() / tokens.sum(), len(losses)
    interval = None
    if games > 1:
        error = (losses - loss * tokens).std(ddof=1) * games**0.5 / tokens.sum()
        interval = np.exp([loss - _Z * error, loss + _Z * error]).tolist()
    return {"perplexity": float(np.exp(loss)), "interval": interval, "count": int(tokens.sum())}
