"""Compiled kernels, and the one thread pool that all fits share.

Kernels are serial and release the GIL. numba's own `parallel=True` would abort the process when two
napari or dask workers entered it at once.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from math import inf
from typing import Any, TypeVar, cast

import numba
import numpy as np

from .arrays import Array
from .progress import Progress

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_fits: list[None] = []  # one entry for each fit under way; a list, because append and pop are atomic
_serial = ContextVar("serial", default=False)
# Every fast-math liberty except assuming that there is no NaN or infinity.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_SMALLEST_TASK = 2**17  # pixels; below this, handing work to a thread costs more than it saves

# glibc hands freed arrays back to the system, to be faulted in again at a fifth of a fit's time, until it
# has seen a block this large freed. Elsewhere this does nothing.
np.empty(31 * 2**20, np.uint8)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk and without the GIL."""
    compiler = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compiler(function))


def inlined(function: Function) -> Function:
    """A piece of a kernel's innermost loop, which must be inlined for that loop to vectorise."""
    return cast(Function, numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")(function))


@contextmanager
def single_thread() -> Iterator[None]:
    """Keep the enclosed work on the calling thread, for callers that fill the cores themselves."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


@contextmanager
def frame_fit(progress: Progress) -> Iterator[None]:
    """Mark the fit of one frame. Fits under way share the cores equally, and `progress` can stop this one
    before any kernel, since one stage of a huge frame takes long."""
    token = _progress.set(progress)
    _fits.append(None)
    try:
        yield
    finally:
        _fits.pop()
        _progress.reset(token)


def cores() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "ubn-spots", initializer=_serial.set, initargs=(True,))


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], pixels: float = inf
) -> list[Outcome]:
    """`function` of each item, in order. Calls made from inside `function` run serially.

    So does a job of few `pixels`.
    """
    tasks = list(items)
    if len(tasks) < 2 or pixels < 2 * _SMALLEST_TASK or _serial.get():
        return [function(task) for task in tasks]
    futures = [_pool().submit(function, task) for task in tasks]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
        wait([future for future in futures if not future.cancelled()])


def in_ranges(function: Callable[..., Any], count: int, pixels: int, *arguments: Any) -> None:
    """Call `function(start, stop, *arguments)` on ranges that cover `count` independent items.

    `pixels` is the size of the whole job. The outcome must not depend on where the ranges are cut.
    """
    if progress := _progress.get():
        progress.check()
    parts = min(cores() // max(len(_fits), 1), count, pixels // _SMALLEST_TASK)
    if parts < 2 or _serial.get():
        function(0, count, *arguments)
        return
    # The caller takes a part itself, and any that no thread has begun, since waking one can be slow.
    own, *others = pairwise(count * part // parts for part in range(parts + 1))
    futures = [_pool().submit(function, *span, *arguments) for span in others]
    try:
        function(*own, *arguments)
    finally:
        for span, future in zip(others, futures, strict=True):
            if future.cancel():
                function(*span, *arguments)
            else:
                future.result()


def each_pixel(function: Callable[..., Any], arrays: Sequence[Array], *rest: float | Array) -> None:
    """Call `function(start, stop, *arrays, *rest)` over contiguous arrays of one shape, flattened."""
    flat = [array.reshape(-1, copy=False) for array in arrays]
    in_ranges(function, flat[0].size, flat[0].size, *flat, *rest)
