"""Keeps freed memory in the process.

On CPUs, XLA allocates a step's scratch space anew each time. glibc would map and unmap blocks of
that size, and a sixth of a step would go on page faults. Beside an accelerator these settings
would only make the feed's many threads queue for one heap.
"""

import ctypes
import platform

from guesswhat_jax import accelerators

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.


def reuse_freed_memory() -> None:
    """Tells glibc to keep what is freed, unless an accelerator may be used."""
    if platform.libc_ver()[0] == "glibc" and not accelerators.may_be_used():
        for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
