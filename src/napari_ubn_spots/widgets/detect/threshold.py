"""The count of spots, and the threshold under a histogram of their probabilities."""

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QAbstractSlider, QLabel, QWidget

from ...compute.arrays import Floats
from ...image.layout import FrameIndex
from ...result import SpotResult
from ...result.selection import kept_rows
from ...settings import SPOT_LIMITS, Settings
from ..common.controls import stack
from ..common.plot import ACCENT, CUT
from ..common.running import Note

_BINS = 25
_HANDLE = 8  # half the width of a slider's handle, by which its track is inset


class Histogram(QWidget):
    """Bars on a log scale that line up with a slider. Painted directly, to keep up with it."""

    def __init__(self, slider: Any) -> None:
        super().__init__()
        self._slider, self.counts = slider, np.zeros(_BINS, int)
        self.setFixedHeight(30)
        self.setToolTip("How many candidates have each probability, on a log scale. The line is the cut.")
        slider.changed.connect(lambda _: self.update())

    def show_values(self, probabilities: Floats) -> None:
        self.counts = np.histogram(probabilities, _BINS, (0, 1))[0]
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter, height, cut = QPainter(self), self.height(), self._slider.value
        width = self._slider.native.findChild(QAbstractSlider).width() - 2 * _HANDLE
        tops = np.log1p(self.counts) / np.log1p(max(self.counts.max(), 1)) * height
        for k, top in enumerate(tops):
            bar = QRectF(_HANDLE + width * k / _BINS, height - top, width / _BINS - 1, top)
            painter.fillRect(bar, QColor(ACCENT if (k + 0.5) / _BINS >= cut else "#868e93"))
        painter.fillRect(QRectF(_HANDLE + width * cut - 1, 0, 2, height), QColor(CUT))
        painter.end()


def spots(count: int) -> str:
    return f"{count} spot{'s' * (count != 1)}"


def describe_count(result: SpotResult, index: FrameIndex) -> str:
    summary = result.summary
    here = summary.iloc[list(result.calibrations).index(index)]
    lines = [
        f"{spots(int(here['count']))}, {here['expected_false']:.1f} expected to be false",
        f"True count: {here['count_lower']:.0f} to {here['count_upper']:.0f} "
        f"({100 * result.settings.level:g}% interval)",
    ]
    if len(summary) > 1:
        lines.insert(0, f"{spots(len(result.table))} in all. In this frame:")
    return "\n".join([*lines, *describe_limits(result)])


def describe_limits(result: SpotResult) -> list[str]:
    """A line for each limit on size or brightness that hides spots."""
    settings, lines = result.settings, []
    given = {name: value for name in SPOT_LIMITS if (value := getattr(settings, name))}
    unlimited = settings.replace(**dict.fromkeys(given)) if given else settings
    for name, value in given.items():
        wider, own = (
            kept_rows(result.candidate_table, unlimited.replace(**one)) for one in ({}, {name: value})
        )
        if hidden := int(wider.sum() - own.sum()):
            lines.append(f"{Settings.model_fields[name].title} {value:g} hides {spots(hidden)}")
    return lines


class ThresholdPanel(QWidget):
    def __init__(self, slider: Any) -> None:
        super().__init__()
        self.count, self.histogram = Note(), Histogram(slider)
        self.count.setToolTip("The interval is for the number of real spots, below the threshold too.")
        title = QLabel(slider.label)
        title.setToolTip(slider.tooltip)
        stack(self, self.count, title, self.histogram, slider).setSpacing(2)
