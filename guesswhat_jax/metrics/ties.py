"""Choices so close that another batch size or device could round them the other way."""

from typing import Any

MARGIN = 1e-5


def tied(scores: Any) -> Any:
    """Returns whether the best two scores along the last axis are within `MARGIN` of each other.

    It takes NumPy and JAX arrays alike.
    """
    return (scores > scores.max(-1, keepdims=True) - MARGIN).sum(-1) > 1
