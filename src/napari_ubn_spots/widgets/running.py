"""Work in a background thread, with Run, Cancel and progress.

napari's own workers stop only between yields and lose a `RuntimeError`, so this uses a plain thread. The
thread never touches Qt: a timer on the main thread collects its progress and its outcome.
"""

import atexit
import logging
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from qtpy.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QHBoxLayout, QLabel, QMainWindow, QProgressBar, QPushButton, QVBoxLayout, QWidget

from ..progress import Cancelled, Progress

Outcome = TypeVar("Outcome")

_POLL_MS = 15
_EXPECTED = (ValueError, OSError, RuntimeError, MemoryError)


class _Job(threading.Thread):
    def __init__(self, work: Callable[[Progress], Any], done: Callable[[Any], object]) -> None:
        super().__init__(name="ubn-spots-job", daemon=True)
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

    def hand_over(self) -> Iterator[None]:
        if self.error is not None:
            raise self.error
        steps = self._done(self.outcome)
        if isinstance(steps, Generator):
            yield from steps


@atexit.register
def _stop_all_jobs() -> None:
    """Give every job the time to end its child processes and remove its files."""
    jobs = [thread for thread in threading.enumerate() if isinstance(thread, _Job)]
    for job in jobs:
        job.progress.cancel()
    for job in jobs:
        job.join(timeout=1)


def describe(error: Exception) -> str:
    """An error as one message for the user. The traceback of an unexpected one goes to napari's log."""
    if isinstance(error, _EXPECTED) and str(error):
        return str(error)
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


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
        self.destroyed.connect(lambda: jobs.pop().progress.cancel() if jobs else None)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return bool(self._jobs) or self._steps is not None

    def start(self, work: Callable[[Progress], Outcome], done: Callable[[Outcome], object]) -> None:
        """Call `work` in a thread, then `done` on the main thread. An earlier job is dropped.

        If `done` is a generator, the window handles its events at each `yield`.
        """
        self.cancel()
        self._docked = self._shown = False
        self._window_closed()
        self._jobs.append(_Job(work, done))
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
            self.cancel()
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


class Note(QLabel):
    """Wrapped, selectable text that is never read as markup, and takes no room when empty."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        self.hide()

    def say(self, text: str, problem: bool = False) -> None:
        style = "color: #e3675c" if problem else ""
        if style != self.styleSheet():
            self.setStyleSheet(style)
        self.setText(text)
        self.setVisible(bool(text))


class RunBar(QWidget):
    """Run and Cancel buttons, a progress bar and a line of status.

    Run calls `on_run`, which reads the controls and calls `start`. Any error, there, in the work or in
    `done`, becomes the status, and Run works again.
    """

    def __init__(self, on_run: Callable[[], object]) -> None:
        super().__init__()
        self._on_run, self._blocked = on_run, ""
        self.run_button, self.cancel_button = QPushButton("Run"), QPushButton("Cancel")
        self.bar, self.status, self.worker = QProgressBar(), Note(), Worker(self)
        self.buttons = QHBoxLayout()
        self.buttons.addWidget(self.run_button, 2)
        self.buttons.addWidget(self.cancel_button, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(self.buttons)
        layout.addWidget(self.bar)
        layout.addWidget(self.status)
        self.run_button.clicked.connect(self._run)
        self.cancel_button.clicked.connect(self.cancel)
        self.worker.progressed.connect(self.show_progress)
        self.worker.failed.connect(self.complain)
        self.worker.busy_changed.connect(self._refresh)
        self._refresh()

    @property
    def busy(self) -> bool:
        return self.worker.busy

    def start(self, work: Callable[[Progress], Outcome], done: Callable[[Outcome], object]) -> None:
        """Call `work` in a thread, then `done` on the main thread. Does nothing while a job runs."""
        if self.busy:
            return

        def finish(outcome: Outcome) -> object:
            self.say(self._blocked)
            return done(outcome)

        self.show_progress(0, "Starting")
        self.worker.start(work, finish)

    def cancel(self) -> None:
        if self.worker.cancel():
            self.say("Cancelled.")

    def require_idle(self) -> None:
        """For actions other than Run, which must not be dropped silently while a job runs."""
        if self.busy:
            raise ValueError("Wait for the running job, or cancel it.")

    def block(self, reason: str) -> None:
        """Disable Run and say why. An empty `reason` enables it."""
        if not self.busy and (reason or self.status.text() == self._blocked):
            self.say(reason)
        self._blocked = reason
        self.run_button.setToolTip(reason)
        self._refresh()

    def say(self, text: str) -> None:
        self.status.say(text)

    def complain(self, text: str) -> None:
        self.status.say(text, problem=True)

    def attempt(self, action: Callable[[], object]) -> None:
        """Call `action` now, and show its error, if any, as the status."""
        if self.status.styleSheet():  # an earlier complaint
            self.say(self._blocked)
        try:
            action()
        except Exception as error:
            self.complain(describe(error))

    def show_progress(self, fraction: float, message: str) -> None:
        self.bar.setValue(round(100 * fraction))
        self.say(message)

    def _run(self) -> None:
        self.attempt(self._on_run)

    def _refresh(self) -> None:
        self.run_button.setEnabled(not self.busy and not self._blocked)
        self.cancel_button.setVisible(self.busy)
        self.cancel_button.setEnabled(self.busy)
        self.bar.setVisible(self.busy)
