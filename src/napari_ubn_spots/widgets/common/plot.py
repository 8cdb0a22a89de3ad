"""A matplotlib canvas in napari's theme."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from napari.utils.theme import get_theme
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ...compute.atomic import replacing
from . import dialogs

ACCENT = "#3d9df2"
"""A colour for fitted lines and bands that reads on dark and light themes."""
CUT = "#f08c00"
"""The colour of a threshold, and of a second line."""


class Plot(QWidget):
    """One set of axes. `show_drawing` fills it, and it is drawn again when the theme changes."""

    def __init__(self, viewer: Any, height: int = 190) -> None:
        super().__init__()
        self._viewer, self._height = viewer, height
        self._draw: Callable[[Axes], object] = lambda axes: None
        self.figure = Figure(layout="constrained")
        self.axes = self.figure.add_subplot()
        self.canvas = FigureCanvasQTAgg(self.figure)  # type: ignore[no-untyped-call]
        self.ink = "black"
        """The theme's text colour, for data drawn in no colour of their own."""
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.canvas)
        self.setMinimumHeight(height)
        viewer.events.theme.connect(self._redraw)
        self._redraw()

    def sizeHint(self) -> QSize:
        return QSize(200, self._height)

    def show_drawing(self, draw: Callable[[Axes], object]) -> None:
        """Clear the axes and call `draw` on them."""
        self._draw = draw
        self._redraw()

    def save(self, path: Path) -> None:
        """Write the plot in the format that the suffix names."""
        with replacing(path) as temporary:
            self.figure.savefig(temporary, format=path.suffix[1:], dpi=300)

    def ask_and_save(self, name: str) -> None:
        if path := dialogs.path_to_save(self, f"{name}.png", dialogs.PICTURES):
            self.save(path)

    def _redraw(self, _event: object = None) -> None:
        theme, axes = get_theme(self._viewer.theme), self.axes
        paper, self.ink = theme.background.as_hex(), theme.text.as_hex()
        axes.clear()
        self._draw(axes)
        self.figure.set_facecolor(paper)
        axes.set_facecolor(paper)
        axes.tick_params(colors=self.ink, labelsize=7)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(self.ink)
        texts = [axes.title, axes.xaxis.label, axes.yaxis.label]
        if legend := axes.get_legend():
            legend.set_frame_on(False)
            texts += legend.get_texts()
        for text in texts:
            text.set(color=self.ink, fontsize=8, parse_math=False)
        self.canvas.draw_idle()  # type: ignore[no-untyped-call]
