"""Running independent tasks on local threads or processes, or on a dask cluster."""

import atexit
import gc
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .parallel import cores, single_thread
from .progress import Cancelled, Progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_POLL, _LONGEST_STOP = 0.1, 10.0  # seconds
_TASKS_TO_PAY_FOR_A_PROCESS = 15
_MOST_PROCESSES = 61 if sys.platform == "win32" else sys.maxsize  # as many as Windows can wait for


def active_client() -> Any:
    """The `dask.distributed.Client` that is the default, or None."""
    if "distributed" in sys.modules:
        from distributed import default_client  # which waits if another thread is still importing it

        with suppress(ValueError):
            return default_client()
    return None


def run_tasks(
    function: Callable[[Item, Progress], Outcome],
    items: Sequence[Item],
    progress: Progress,
    message: str,
    *,
    workers: int | None = None,
    weights: Sequence[float] | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
    processes: int = 0,
) -> list[Outcome]:
    """`function(item, progress)` of each item, in order, on the active cluster or on `workers` threads.

    Many tasks get up to `processes` processes instead: the time of brief ones goes to Python, which
    threads cannot share. A task may be run twice if its worker dies. The first error stops them all.
    """
    outcomes: dict[int, Outcome] = {}
    shares = weights or [1.0] * len(items)
    total, done = sum(shares), 0.0

    def collect(position: int, outcome: Outcome) -> None:
        nonlocal done
        outcomes[position] = outcome
        done += shares[position]
        if on_outcome is not None:
            on_outcome(outcome)
        progress.step(done / total, f"{message}: {len(outcomes)} of {len(items)}")

    if items:
        progress.step(0, message)
        processes = min(processes, cores(), _MOST_PROCESSES, len(items) // _TASKS_TO_PAY_FOR_A_PROCESS)
        if (client := active_client()) is not None:
            _on_cluster(client, function, items, progress, collect)
        elif processes > 1:
            _on_processes(processes, function, items, progress, collect)
        else:
            _on_threads(min(workers or cores(), cores(), len(items)), function, items, progress, collect)
    return [outcomes[position] for position in range(len(items))]


@dataclass(frozen=True)
class _TaskProgress(Progress):
    """Can be cancelled by itself, and also stops when `outer_check` raises."""

    outer_check: Callable[[], None] = field(kw_only=True)

    def check(self) -> None:
        super().check()
        self.outer_check()


def _on_threads(
    workers: int,
    function: Callable[[Item, Progress], Outcome],
    items: Sequence[Item],
    progress: Progress,
    collect: Callable[[int, Outcome], None],
) -> None:
    inner = _TaskProgress(outer_check=progress.check)

    def task(item: Item) -> Outcome:
        with single_thread() if workers >= cores() else nullcontext():
            inner.check()
            return function(item, inner)

    with ThreadPoolExecutor(workers, "ubn-spots-task") as pool:
        try:
            positions = {pool.submit(task, item): position for position, item in enumerate(items)}
            for future in as_completed(positions):
                collect(positions[future], future.result())
        finally:
            inner.cancel()  # so that leaving the pool does not wait for tasks to run to their end
            pool.shutdown(cancel_futures=True)


def _start_process() -> None:
    """A worker leaves Ctrl-C to its parent, and ends with it even if that is killed."""

    def end_with_parent() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    atexit.register(gc.freeze)  # the parent waits for the exit, most of which would go to collecting
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _process_task(function: Callable[[Item, Progress], Outcome], item: Item) -> Outcome:
    with single_thread():
        return function(item, Progress())


def _on_processes(
    workers: int,
    function: Callable[[Item, Progress], Outcome],
    items: Sequence[Item],
    progress: Progress,
    collect: Callable[[int, Outcome], None],
) -> None:
    """This process is one of the `workers`, so that the work begins while the others are starting."""
    here = threading.Lock()

    def anywhere(item: Item, inner: Progress) -> Outcome:
        if not here.acquire(blocking=False):
            return pool.submit(_process_task, function, item).result()
        try:
            with single_thread():
                return function(item, inner)
        finally:
            here.release()

    with ProcessPoolExecutor(workers - 1, multiprocessing.get_context("spawn"), _start_process) as pool:
        # With two threads for each other process, its next task is always waiting for it.
        _on_threads(2 * workers - 1, anywhere, items, progress, collect)


class _Opaque:
    """Keeps dask from looking into a value, where it would compute any dask array whole."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrap(opaque: _Opaque) -> Any:
    return opaque.value


def _cluster_task(item: _Opaque, function: Callable[[Any, Progress], Any]) -> Any:
    from distributed import get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def check() -> None:
        if state.state == "cancelled":  # dask itself lets a running task finish
            raise Cancelled

    with single_thread():
        return function(item.value, _TaskProgress(outer_check=check))


def _on_cluster(
    client: Any,
    function: Callable[[Item, Progress], Outcome],
    items: Sequence[Item],
    progress: Progress,
    collect: Callable[[int, Outcome], None],
) -> None:
    # Sent once for all tasks, and as a task: scattered data would be lost with its worker.
    shared = client.submit(_unwrap, _Opaque(function), pure=False)
    pending = dict(
        enumerate(client.map(_cluster_task, list(map(_Opaque, items)), function=shared, pure=False))
    )
    finished: queue.SimpleQueue[int] = queue.SimpleQueue()
    for position, future in pending.items():
        future.add_done_callback(lambda _, position=position: finished.put(position))
    try:
        while pending:
            progress.check()
            try:
                position = finished.get(timeout=_POLL)
            except queue.Empty:
                continue
            collect(position, _outcome(pending.pop(position)))
    finally:
        if pending and client.status == "running":
            _cancel(client, list(pending.values()))


def _cancel(client: Any, futures: list[Any]) -> None:
    """Cancel tasks, and wait for those that run to stop, so that none writes after its folder is removed."""
    keys, deadline = {future.key for future in futures}, time.monotonic() + _LONGEST_STOP

    def is_busy(dask_worker: Any) -> bool:
        return not keys.isdisjoint(dask_worker.active_keys)

    with suppress(OSError):
        client.cancel(futures)
        time.sleep(_POLL)
        while any(client.run(is_busy, on_error="ignore").values()) and time.monotonic() < deadline:
            time.sleep(_POLL)


def _outcome(future: Any) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise RuntimeError("workers keep dying on one task. Each of their threads needs 2 GB") from error
    except CancelledError as error:
        raise RuntimeError(f"the cluster dropped the work: {error}") from error
