"""Large arrays that reuse each other's memory during a fit.

A fit goes through about a hundred image-sized arrays, a dozen at a time. The system clears the memory of
each new one page by page, which can take longer than the arithmetic on it.
"""

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array

_SMALLEST = 2**23  # bytes; malloc reuses smaller blocks by itself

# glibc hands even small freed arrays back to the system, until it has seen a block this large freed.
# Elsewhere this does nothing.
np.empty(31 * 2**20, np.uint8)


class _Pool:
    """Blocks of at least `least` bytes, each with a weak reference to the array that it was last lent to."""

    def __init__(self, least: int) -> None:
        self.least, self._lock = least, threading.Lock()
        self._loans: list[tuple[Array, weakref.ref[Array]]] = []

    def lend(self, size: int) -> Array:
        with self._lock:
            free = [k for k, (_, user) in enumerate(self._loans) if user() is None]
            block = self._loans.pop(free[-1])[0] if free else None
            if block is None or len(block) < size:
                block = np.empty(size, np.uint8)
            # Every view of an array made from a buffer refers to it, so it dies with the last of them.
            array = np.frombuffer(block.data, np.uint8, size)
            self._loans.append((block, weakref.ref(array)))
        return array


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def reusing_memory(pixels: int) -> Iterator[None]:
    """Until the end of the enclosed work, let `empty` reuse dead arrays of 4 bytes for each of `pixels`."""
    token = _pool.set(_Pool(max(4 * pixels, _SMALLEST)))
    try:
        yield
    finally:
        _pool.reset(token)


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Like `np.empty`, but of float32 by default."""
    pool, size = _pool.get(), math.prod(shape) * np.dtype(dtype).itemsize
    if pool is None or size < pool.least:
        return np.empty(shape, dtype)
    return pool.lend(size).view(dtype).reshape(shape)
