"""Spreading work over the idle cores, with one thread pool that all fits share.

The caller always works too, and never waits for a task that no helper has begun. So calls may nest, and
fits that run at the same time take no more than the cores there are.

A job's `work` is counted in steps, each about as long as adding to a pixel.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from math import inf
from typing import Any, TypeVar, cast

import numpy as np

from .arrays import Array
from .progress import Progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Other = TypeVar("Other")

_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_serial = ContextVar("serial", default=False)
_busy: set[int] = set()  # the threads at work
_SMALLEST_TASK = 2**19  # steps of work; a smaller task takes less time than waking a thread does
_BLOCK = 2**18  # pixels; numpy's temporaries stay in cache, yet threads seldom wait for the GIL


@cache
def cores() -> int:
    """`NUMBA_NUM_THREADS`, or else the cores that the affinity and a container's quota leave."""
    from dask.system import CPU_COUNT

    return int(os.environ.get("NUMBA_NUM_THREADS") or CPU_COUNT)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores() - 1, "ubn-spots")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=_busy.clear)


@contextmanager
def single_thread() -> Iterator[None]:
    """Keep the enclosed work on the calling thread, for callers that fill the cores themselves."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


@contextmanager
def _at_work() -> Iterator[None]:
    new = {threading.get_ident()} - _busy
    _busy.update(new)
    try:
        yield
    finally:
        _busy.difference_update(new)


@contextmanager
def frame_fit(progress: Progress) -> Iterator[None]:
    """Mark the fit of one frame. `progress` can stop it before any kernel, since a huge frame's stage
    takes long."""
    token = _progress.set(progress)
    try:
        with _at_work():
            yield
    finally:
        _progress.reset(token)


def threads_for(tasks: int, work: float) -> int:
    """How many threads, this one included, are free and worth waking."""
    if progress := _progress.get():
        progress.check()
    if work < 2 * _SMALLEST_TASK or _serial.get():
        return 1
    return int(min(tasks, work / _SMALLEST_TASK, cores() - len(_busy - {threading.get_ident()})))


def parallel_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], work: float = inf
) -> list[Outcome]:
    """`function` of each item, in order."""
    tasks = list(items)
    threads = threads_for(len(tasks), work)
    if threads < 2:
        return [function(task) for task in tasks]
    pending, outcomes = enumerate(tasks), {}

    def take_tasks() -> None:
        try:
            with _at_work():
                for index, task in pending:
                    outcomes[index] = function(task)
        finally:
            deque(pending, 0)  # after an error, the other threads begin nothing more

    offers = [_helpers().submit(copy_context().run, take_tasks) for _ in range(threads - 1)]
    try:
        take_tasks()
    finally:
        errors = [offer.exception() for offer in offers if not offer.cancel()]
    for error in filter(None, errors):
        raise error
    return [outcomes.pop(index) for index in range(len(outcomes))]


def both(first: Callable[[], Outcome], second: Callable[[], Other], work: int) -> tuple[Outcome, Other]:
    """The outcomes of two independent jobs. The `first` gets help once the `second` is done."""
    return cast(tuple[Outcome, Other], tuple(parallel_map(lambda job: job(), [first, second], work)))


def in_ranges(function: Callable[..., Outcome], count: int, work: int, *arguments: Any) -> list[Outcome]:
    """`function(start, stop, *arguments)` for ranges that cover `count` independent items, in order.

    The result must not depend on where the ranges are cut.
    """
    parts = threads_for(count, work)
    if parts < 2:
        return [function(0, count, *arguments)]
    spans = pairwise(count * part // parts for part in range(parts + 1))
    return parallel_map(lambda span: function(*span, *arguments), spans)


def each_pixel(function: Callable[..., Any], arrays: Sequence[Array], *rest: Any) -> None:
    """Call `function(start, stop, *arrays, *rest)` over contiguous arrays of one shape, flattened."""
    flat = [array.reshape(-1, copy=False) for array in arrays]
    in_ranges(function, flat[0].size, len(flat) * flat[0].size // 2, *flat, *rest)


def each_block(function: Callable[[slice], Outcome], size: int) -> list[Outcome]:
    """`function` of the slices that cut `size` flattened pixels into blocks, in order."""

    if size <= _BLOCK:
        return [function(slice(0, size))]

    def run(start: int, stop: int) -> list[Outcome]:
        return [
            function(slice(block * _BLOCK, min((block + 1) * _BLOCK, size))) for block in range(start, stop)
        ]

    return [outcome for part in in_ranges(run, -(-size // _BLOCK), 2 * size) for outcome in part]


def _into(out: Array, formula: Callable[..., Array], arrays: Sequence[Array]) -> Array:
    if isinstance(formula, np.ufunc):
        formula(*arrays, out=out)
    else:
        out[...] = formula(*arrays)
    return out


def pixelwise(formula: Callable[..., Array], *arrays: Array, out: Array | None = None) -> Array:
    """`formula(*arrays)`, for a numpy formula that treats each pixel alone. `out` may be one of `arrays`."""
    if arrays[0].size <= _BLOCK:
        return formula(*arrays) if out is None else _into(out, formula, arrays)
    flat = [array.reshape(-1) for array in arrays]
    out = np.empty(arrays[0].shape, formula(*(array[:0] for array in flat)).dtype) if out is None else out
    target = out.reshape(-1, copy=False)
    each_block(lambda block: _into(target[block], formula, [array[block] for array in flat]), out.size)
    return out


def copied(array: Array, out: Array | None = None) -> Array:
    return pixelwise(np.asarray, array, out=np.empty(array.shape, array.dtype) if out is None else out)


def flat_indices(condition: Callable[..., Array], *arrays: Array) -> Array:
    """`np.flatnonzero(condition(*arrays))`, for a condition that treats each pixel alone."""
    flat = [array.reshape(-1) for array in arrays]

    def find(block: slice) -> Array:
        first: int = block.start
        return first + condition(*(array[block] for array in flat)).nonzero()[0]

    return np.concatenate(each_block(find, flat[0].size))
