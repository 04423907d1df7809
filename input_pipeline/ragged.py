"""Rows of different lengths, laid end to end in flat arrays."""

import numpy as np


class Ragged:
    """The layout of rows of different lengths in a flat array, given each row's length."""

    def __init__(self, counts: np.ndarray) -> None:
        self.counts = counts.astype(np.int64)
        self.starts = np.cumsum(self.counts) - self.counts
        self.total = int(self.counts.sum())

    def padded(self, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns flat indices [B, width] of each row's first items, and which of them exist."""
        present = np.arange(width) < self.counts[rows, None]
        return np.where(present, self.starts[rows, None] + np.arange(width), 0), present

    def owners(self) -> np.ndarray:
        """Returns the row of every item."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def places(self) -> np.ndarray:
        """Returns the place of every item within its row."""
        return np.arange(self.total) - self.starts[self.owners()]
