"""Sharing many brief jobs with helper processes. Their time goes to Python, which threads cannot share.

Helpers only ever save time: the caller does whatever they have not finished, so it never waits for one to
start, and it is not troubled if one dies.
"""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import cache
from math import inf
from typing import Any, TypeVar

from .parallel import single_thread, threads_for

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

FEWEST_JOBS = 100  # fewer are over before a helper has started
_MOST_PIXELS = 400**2  # a job on a larger frame spends its time in kernels, which threads can share
_MOST_HELPERS = 7  # each takes 0.2 GB, and the caller must collect what they make
_BATCH = 6
_IDLE_SECONDS = 20  # then a helper ends, even if its parent was killed
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL")}


def suits_processes(jobs: int, pixels: float) -> bool:
    """Whether so many jobs, each on so many pixels, gain more from processes than from threads."""
    return jobs >= FEWEST_JOBS and pixels <= _MOST_PIXELS


def helper_count() -> int:
    """None in a frozen application, or in a process that is itself one of several workers."""
    if multiprocessing.parent_process() is not None or hasattr(sys, "frozen"):
        return 0
    return max(threads_for(_MOST_HELPERS + 1, inf) - 1, 0)


@cache
def _pool(helpers: int) -> Any:
    """Unlike the standard library's, loky's processes do not run the user's script again."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(helpers, timeout=_IDLE_SECONDS, env=_ONE_THREAD)


def _outcomes(function: Callable[[Item], Outcome], items: list[Item]) -> list[Outcome]:
    with single_thread():
        return [function(item) for item in items]


def share_with_processes(
    function: Callable[[Item], Outcome], items: Sequence[Item], take: Callable[[int, Outcome], object]
) -> None:
    """Call `take(position, function(item))` once for each item, on this thread and in any order.

    `function` is pickled, and may run twice for an item. If `take` raises, the helpers are ended.
    """
    helpers = helper_count() if len(items) >= FEWEST_JOBS else 0
    waiting = deque(range(len(items))[start : start + _BATCH] for start in range(0, len(items), _BATCH))
    sent: dict[Future[list[Outcome]], range] = {}

    def hand_over(batch: range, outcomes: list[Outcome]) -> None:
        for position, outcome in zip(batch, outcomes, strict=True):
            take(position, outcome)

    try:
        while waiting or sent:
            # The first batch is done before any is sent, so that kernels are compiled only once.
            batch = waiting.popleft() if waiting else sent.popitem()[1]
            hand_over(batch, _outcomes(function, [items[at] for at in batch]))
            for future in [one for one in sent if one.done() and one.exception() is None]:
                hand_over(sent.pop(future), future.result())
            while waiting and len(sent) < 3 * helpers:
                try:
                    future = _pool(helpers).submit(_outcomes, function, [items[at] for at in waiting[-1]])
                    sent[future] = waiting.pop()
                except (BrokenExecutor, OSError):
                    _pool.cache_clear()
                    helpers = 0
    except BaseException:
        if helpers:
            with suppress(OSError):
                _pool(helpers).shutdown(kill_workers=True)
            _pool.cache_clear()
        raise
