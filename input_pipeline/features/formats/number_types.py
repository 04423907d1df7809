"""Recognises float64 and float16 numbers in bytes that should hold float32.

A TSV row does not say how many features it has, so other numbers would pass for float32.
"""

import numpy as np

_FEWEST_NUMBERS = 4


def other_type(raw: bytes) -> str | None:
    """Returns "float64" or "float16" if these bytes show themselves to be that, or else None."""
    raw = raw[: len(raw) // 8 * 8]
    if len(raw) < 4 * _FEWEST_NUMBERS:
        return None
    with np.errstate(all="ignore"):
        if _are_doubles(*np.frombuffer(raw, "<f4").reshape(-1, 2).T):
            return "float64"
        if _are_halves(*np.frombuffer(raw, "<f2").astype(np.float32).reshape(-1, 2).T):
            return "float16"
    return None


def _are_doubles(low: np.ndarray, high: np.ndarray) -> bool:
    """Read as two float32, a double gives noise or zero, and then a number not far from 1."""
    sizes = np.abs(high[high != 0])
    if not sizes.size or not ((sizes > 1e-4) & (sizes < 100)).all() or low[high == 0].any():
        return False
    noise = np.abs(low[(low != 0) & (np.abs(low) != 2)])  # A widened float32 often leaves these.
    if not noise.size:  # Features that are mostly zero, such as one-hot rows, look like this too.
        return bool(high.all())
    return bool((~((noise > 1e-6) & (noise < 1e6))).mean() > 0.5)


def _are_halves(low: np.ndarray, high: np.ndarray) -> bool:
    """Read as two float16, a float32 gives noise and a number near 1. Real pairs are alike."""
    if not (np.isfinite([low, high]).all() and low.any() and high.any()):
        return False
    ours, theirs = (np.log2(np.abs(each[each != 0])) for each in (low, high))
    overlap = low.min() <= high.max() and high.min() <= low.max()
    alike = abs(ours.mean() - theirs.mean()) < 1 and abs(ours.std() - theirs.std()) < 1
    return bool(overlap and alike and abs((low == 0).mean() - (high == 0).mean()) < 0.3)
