"""What an evaluation gives, and the scores that many stages share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.records import Game


class Scored(NamedTuple):
    """`metrics` and `protocol` go to metrics.json, and `predictions` to predictions.jsonl."""

    metrics: dict[str, Any]
    predictions: list[dict[str, Any]]
    protocol: Mapping[str, Any] = {}
    games: Sequence[Game] = ()  # Those that were scored, if it was games that were.
    files: Mapping[str, Sequence[object]] = {}  # The JSON lines of any other files, by name.


def classification(
    objective: str, log_probabilities: np.ndarray, labels: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns each member's accuracy and loss, from [examples, members, classes]."""
    chosen = log_probabilities[np.arange(len(labels)), :, labels]
    return {
        "accuracy": 100 * (log_probabilities.argmax(2) == labels[:, None]).mean(0),
        f"{objective}_loss": -chosen.mean(0, dtype=float),
    }


def rounded(probabilities: np.ndarray) -> list[float]:
    """Keeps the digits that float32 has."""
    return [float(f"{probability:.8g}") for probability in probabilities.tolist()]
