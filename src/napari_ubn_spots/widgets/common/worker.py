"""Work in a background thread.

napari's own workers stop only between yields and lose a `RuntimeError`, so this uses a plain thread. The
thread never touches Qt: a timer on the main thread collects its progress and its outcome.
"""

import atexit
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QMainWindow, QWidget

from ...compute.errors import describe
from ...compute.progress import Cancelled, Progress

Outcome = TypeVar("Outcome")

_POLL_MS = 15


class _Job(threading.Thread):
    def __init__(
        self, work: Callable[[Progress], Any], done: Callable[[Any], object], must_finish: bool
    ) -> None:
        super().__init__(name="ubn-spots-job", daemon=True)
        self.must_finish, self._abandoned = must_finish, False
        self._work, self._done = work, done
        self.progress = Progress(self._note)
        self.latest: tuple[float, str] | None = None
        self.outcome: Any = None
        self.error: Exception | None = None

    def _note(self, fraction: float, message: str) -> None:
        self.latest = fraction, message

    def run(self) -> None:
        try:
            self.outcome = self._work(self.progress)
        except Exception as error:
            self.error = error
            if self._abandoned:
                self.abandon()

    def abandon(self) -> None:
        """Nobody waits for the outcome any more. A save goes on, and napari shows its error."""
        self._abandoned = True
        if not self.must_finish:
            self.progress.cancel()
        elif self.error is not None:
            show_error(describe(self.error))

    def hand_over(self) -> Iterator[None]:
        if self.error is not None:
            raise self.error
        steps = self._done(self.outcome)
        if isinstance(steps, Generator):
            yield from steps


def _running() -> list[_Job]:
    return [thread for thread in threading.enumerate() if isinstance(thread, _Job)]


def finish_saves() -> None:
    for job in _running():
        if job.must_finish:
            job.join()


@atexit.register
def _stop_all_jobs() -> None:
    """Give every job the time to end its child processes and remove its files."""
    finish_saves()
    jobs = _running()
    for job in jobs:
        job.progress.cancel()
    for job in jobs:
        job.join(timeout=1)


def _main_window(widget: QObject | None) -> QMainWindow | None:
    while widget is not None and not isinstance(widget, QMainWindow):
        widget = widget.parent()
    return widget


class Worker(QObject):
    """Runs one job at a time for a widget, and cancels it when the widget's dock or window closes."""

    progressed = Signal(float, str)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        jobs: list[_Job] = []  # the current one, where the `destroyed` handler can reach it without `self`
        self._jobs, self._docked, self._shown = jobs, False, False
        self._steps: Iterator[None] | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self.destroyed.connect(lambda: jobs.pop().abandon() if jobs else None)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self._on_quit)

    @property
    def busy(self) -> bool:
        return bool(self._jobs) or self._steps is not None

    def start(
        self,
        work: Callable[[Progress], Outcome],
        done: Callable[[Outcome], object],
        must_finish: bool = False,
    ) -> None:
        """Call `work` in a thread, then `done` on the main thread. An earlier job is dropped.

        If `done` is a generator, the window handles its events at each `yield`. A job that `must_finish`,
        such as a save, is not stopped by closing the dock or the window.
        """
        self.cancel()
        self._docked = self._shown = False
        self._window_closed()
        self._jobs.append(_Job(work, done, must_finish))
        self._jobs[0].start()
        self._timer.start(_POLL_MS)
        self.busy_changed.emit(True)

    def cancel(self) -> bool:
        """Drop the job at once, and say whether there was one. Its thread ends at its next step."""
        while self._steps is not None:  # too late: stopping now would leave the outcome half shown
            self._advance()
        if not self._jobs:
            return False
        self._jobs.pop().progress.cancel()
        self._rest()
        return True

    def leave(self) -> None:
        """The dock is closing: cancel the job, unless it must finish."""
        if self._jobs and self._jobs[0].must_finish:
            self._jobs.pop().abandon()
            self._rest()
        else:
            self.cancel()

    def _on_quit(self) -> None:
        self.leave()
        finish_saves()

    def _rest(self) -> None:
        if not self.busy:
            self._timer.stop()
            self.busy_changed.emit(False)

    def _window_closed(self) -> bool:
        window = _main_window(self)
        docked, shown = window is not None, window is not None and window.isVisible()
        closed = (self._docked and not docked) or (self._shown and not shown)
        self._docked, self._shown = docked, shown
        return closed

    def _poll(self) -> None:
        if self._steps is not None:
            self._advance()
        elif not self._jobs:  # `done` has opened a dialog
            return
        elif self._window_closed():
            self.leave()
        elif not self._jobs[0].is_alive():
            self._steps = self._jobs.pop().hand_over()
            self._advance()
        elif self._jobs[0].latest is not None:
            self.progressed.emit(*self._jobs[0].latest)

    def _advance(self) -> None:
        steps, self._steps = self._steps, None
        try:
            next(steps or iter(()))
            self._steps = steps
        except (StopIteration, Cancelled):
            pass
        except Exception as error:
            self.failed.emit(describe(error))
        self._rest()
