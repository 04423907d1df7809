"""Choices so close that another batch size or device could round them the other way."""

from typing import Any

MARGIN = 1e-5


def tied(scores: Any) -> Any:
    """Whether the best two along the last axis are within the margin. JAX arrays work too."""
    return (scores > scores.max(-1, keepdims=True) - MARGIN).sum(-1) > 1
