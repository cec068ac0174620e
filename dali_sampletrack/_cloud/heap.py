"""Has glibc reuse the bodies' memory. Fresh pages would cost as much as the rest of a request."""

from __future__ import annotations

import ctypes

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    _LIBC.mallopt(_ARENA_MAX, 1)  # The other arenas give their pages back whatever is set.
    _LIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)
    _LIBC.mallopt(_TRIM_THRESHOLD, 1 << 30)


def return_freed_memory() -> None:
    _LIBC.malloc_trim(ctypes.c_size_t(0))
