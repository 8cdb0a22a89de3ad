"""Child processes that can be followed line by line and stopped at any moment."""

import os
import queue
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from ..compute.progress import Progress

_POLL_SECONDS = 0.05
_LINES_IN_ERROR = 15


def run_process(
    command: Sequence[str | Path],
    failure: str,
    progress: Progress,
    on_line: Callable[[str], None] | None = None,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run `command` in `folder`, giving each line of its output to `on_line` on the calling thread.

    If it fails, a `RuntimeError` says `failure` and quotes its last lines. No process is left behind
    when `progress` is cancelled or `on_line` raises.
    """
    progress.check()
    last_lines: deque[str] = deque(maxlen=_LINES_IN_ERROR)
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as child:
        try:
            # A pipe cannot be read with a timeout on Windows, so a thread does the waiting.
            threading.Thread(target=_forward, args=(child.stdout, lines), daemon=True).start()
            for line in _until_end(lines, progress):
                if line.strip():
                    last_lines.append(line)
                if on_line is not None:
                    on_line(line)
        except BaseException:
            _kill_tree(psutil.Process(child.pid))
            raise
    if child.returncode:
        raise RuntimeError("\n".join([f"{failure} (exit status {child.returncode}):", *last_lines]))


@contextmanager
def exclusive(target: Path, progress: Progress, waiting: str) -> Iterator[None]:
    """Be the only thread or process that makes `target`. The wait for another can be cancelled."""
    lock = FileLock(target.with_name(target.name + ".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.step(0.0, waiting)
    while not lock.is_locked:
        progress.check()
        with suppress(Timeout):
            lock.acquire(timeout=_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def _forward(stream: Iterable[str], lines: queue.SimpleQueue[str | None]) -> None:
    with suppress(ValueError):  # the pipe is closed when the child is stopped early
        for line in stream:
            lines.put(line.rstrip("\n"))
    lines.put(None)


def _until_end(lines: queue.SimpleQueue[str | None], progress: Progress) -> Iterator[str]:
    while True:
        progress.check()
        try:
            line = lines.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        if line is None:
            return
        yield line


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # or make could start another compiler while its children are being ended
        for child in process.children():
            _kill_tree(child)
        process.kill()
