"""Memory for the large arrays of batches, used again once nothing refers to it.

Fresh memory costs a page fault for every 4 KiB, which takes longer than filling it. These blocks
are also aligned, so TensorFlow, and JAX on a CPU, use them in place instead of copying them.
"""

import collections
import math
import mmap
import weakref

import numpy as np

_SMALL_BYTES = 2**18
_free: dict[int, list[mmap.mmap]] = collections.defaultdict(list)  # By size.


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Returns an uninitialised array, like `np.empty`, but reuses freed memory for large ones."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALL_BYTES:
        return np.empty(shape, dtype)
    room = 1 << (size - 1).bit_length()  # Few sizes, so that batches of other shapes share them.
    try:
        block = _free[room].pop()
    except IndexError:
        block = mmap.mmap(-1, room, mmap.MAP_PRIVATE)
    flat = np.frombuffer(block, dtype, math.prod(shape))
    weakref.finalize(flat, _free[room].append, block)  # Every view keeps `flat` alive.
    return flat.reshape(shape)
