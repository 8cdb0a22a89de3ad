"""Run, Cancel, progress and the line of status."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QLabel, QProgressBar, QPushButton, QVBoxLayout, QWidget

from ...compute.errors import describe
from ...compute.progress import Progress
from .controls import button
from .worker import Outcome, Worker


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

    def start(
        self,
        work: Callable[[Progress], Outcome],
        done: Callable[[Outcome], object],
        must_finish: bool = False,
    ) -> None:
        """Call `work` in a thread, then `done` on the main thread. Does nothing while a job runs."""
        if self.busy:
            return

        def finish(outcome: Outcome) -> object:
            self.say(self._blocked)
            return done(outcome)

        self.show_progress(0, "Starting")
        self.worker.start(work, finish, must_finish)

    def save(self, path: Path, write: Callable[[Progress], object]) -> None:
        """Call `write` in a thread, which closing the dock does not stop."""
        self.start(write, lambda _: self.say(f"Saved {path.name}"), must_finish=True)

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

    def button(self, text: str, tooltip: str, action: Callable[[], object]) -> QPushButton:
        """A button for any panel, whose error shows here."""
        return button(text, tooltip, lambda: self.attempt(action))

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
