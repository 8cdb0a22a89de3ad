"""How long work says how far it is, and how it is stopped."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace


class Cancelled(Exception):
    """The work stopped because `Progress.cancel` was called."""


@dataclass(frozen=True)
class Progress:
    """A channel between long work and whoever waits for it.

    `report(fraction, message)` is called from the working threads. `cancel` may be called from any
    thread, and makes the work raise `Cancelled` at its next step.

    Examples
    --------
    >>> Progress(print).part(0.5, 1).step(0.5, "Fitting")
    0.75 Fitting
    """

    report: Callable[[float, str], None] | None = None
    _stop: threading.Event = field(default_factory=threading.Event)
    _start: float = 0.0
    _span: float = 1.0

    def cancel(self) -> None:
        self._stop.set()

    def check(self) -> None:
        """Raise `Cancelled` if the work should stop."""
        if self._stop.is_set():
            raise Cancelled

    def step(self, fraction: float, message: str) -> None:
        """Say that `fraction` of this work is done, and stop here if cancelled."""
        self.check()
        if self.report is not None:
            self.report(self._start + self._span * fraction, message)

    def part(self, start: float, end: float) -> "Progress":
        """The channel for a sub-task that takes this work from `start` to `end`."""
        return Progress(self.report, self._stop, self._start + self._span * start, self._span * (end - start))

    def silent(self) -> "Progress":
        """A channel that is cancelled with this one but reports nothing."""
        return replace(self, report=None)
