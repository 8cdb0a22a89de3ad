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

_SMALLEST = 2**19  # pixels; malloc reuses the memory of smaller arrays by itself
_SLACK = 1.15  # how much larger than an array its block may be

# glibc hands even small freed arrays back to the system, until it has seen a block this large freed.
# Elsewhere this does nothing.
np.empty(31 * 2**20, np.uint8)


class _Pool:
    """Blocks of memory, each with a weak reference to the array that it was last lent to."""

    def __init__(self) -> None:
        self._loans: list[tuple[Array, weakref.ref[Array]]] = []
        self._lock = threading.Lock()

    def lend(self, size: int) -> Array:
        with self._lock:
            block = self._take(size)
            # Every view of an array made from a buffer refers to it, so it dies with the last of them.
            array = np.frombuffer(block.data, np.uint8, size)
            self._loans.append((block, weakref.ref(array)))
        return array

    def _take(self, size: int) -> Array:
        for position, (block, user) in reversed(list(enumerate(self._loans))):
            if user() is None and size <= len(block) <= _SLACK * size:
                return self._loans.pop(position)[0]
        # Idle smaller blocks go, lest they add to the peak of memory.
        self._loans = [
            (block, user) for block, user in self._loans if user() is not None or len(block) > size
        ]
        return np.empty(size, np.uint8)


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Let `empty` reuse the memory of dead arrays, until the end of the enclosed work."""
    token = _pool.set(_Pool())
    try:
        yield
    finally:
        _pool.reset(token)


def full(shape: tuple[int, ...], value: int, dtype: DTypeLike = np.int32) -> Array:
    array = empty(shape, dtype)
    array.fill(value)
    return array


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Like `np.empty`, but of float32 by default."""
    pixels, pool = math.prod(shape), _pool.get()
    if pixels < _SMALLEST or pool is None:
        return np.empty(shape, dtype)
    return pool.lend(pixels * np.dtype(dtype).itemsize).view(dtype).reshape(shape)
