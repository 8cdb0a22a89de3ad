"""Leaving with a result: the saved review, tables, images, settings and code."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QApplication, QGridLayout, QWidget

from ...compute.progress import Progress
from ...files.export import export_images, export_labels, export_rois
from ...files.results import SUFFIX, save_result
from ...files.tables import write_table
from ...result import SpotResult
from ...review.script import as_python
from ..common import dialogs
from ..common.controls import stack
from ..common.running import RunBar
from .controller import ReviewController
from .layers import LINK
from .unsaved import RESULT_FILTER

Writer = Callable[[SpotResult, Path, Progress], None]


def _table_writer(name: str) -> Writer:
    return lambda result, path, _: write_table(getattr(result, name), path)


_EXPORTS: dict[str, tuple[str, str, str, Writer]] = {
    "Save result…": (
        "The images, the table and the review, to reopen.",
        SUFFIX,
        RESULT_FILTER,
        save_result,
    ),
    "Export images…": (
        "The mask and the posterior, for Fiji.",
        " results.ome.tif",
        "OME-TIFF (*.ome.tif)",
        export_images,
    ),
    "Export labels…": (
        "The mask alone, as a plain label image.",
        " labels.tif",
        "TIFF (*.tif)",
        export_labels,
    ),
    "Export ROIs…": ("The spots, for ImageJ's ROI Manager.", " RoiSet.zip", "ROI sets (*.zip)", export_rois),
    "Export spots…": (
        "One row for each spot that is kept.",
        " spots.csv",
        dialogs.TABLES,
        _table_writer("table"),
    ),
    "Export counts…": (
        "One row for each frame and channel.",
        " counts.csv",
        dialogs.TABLES,
        _table_writer("summary"),
    ),
    "Export cells…": (
        "One row for each cell. Count in cells first.",
        " cells.csv",
        dialogs.TABLES,
        _table_writer("cell_table"),
    ),
}


class SavePanel(QWidget):
    def __init__(self, controller: ReviewController, run_bar: RunBar) -> None:
        super().__init__()
        self._controller, self._run_bar = controller, run_bar
        self.buttons = {
            text: run_bar.button(text, tooltip, partial(self._export, text))
            for text, (tooltip, *_) in _EXPORTS.items()
        }
        self.buttons["Copy as Python"] = run_bar.button(
            "Copy as Python", "Copy the call that gives this result.", self._copy
        )
        grid = QGridLayout()
        for position, made in enumerate(self.buttons.values()):
            grid.addWidget(made, *divmod(position, 2))
        stack(self, grid).addStretch()
        controller.changed.connect(self._refresh)

    def _refresh(self) -> None:
        result = self._controller.result
        self.buttons["Export cells…"].setEnabled(result is not None and result.cells is not None)

    def _export(self, text: str) -> None:
        _, ending, filters, write = _EXPORTS[text]
        self._run_bar.require_idle()
        shown = self._controller.shown
        shown.pull()
        link, result, revision = shown.link, shown.result, shown.link.review.revision
        path = dialogs.path_to_save(self, f"{result.name}{ending}", filters)
        if path is None:
            return
        if result.source and path.exists() and Path(result.source).exists() and path.samefile(result.source):
            raise ValueError(f"{path} is the input image, so it is not overwritten.")

        def work(progress: Progress) -> None:
            write(result, path, progress)
            if write is save_result:
                link.saved_revision = revision

        self._run_bar.save(path, work)

    def _copy(self) -> None:
        shown = self._controller.shown
        result, source = shown.result, shown.link.source
        held = f"viewer.layers[{next(iter(shown.layers.values())).name!r}].metadata[{LINK!r}].result"
        if clipboard := QApplication.clipboard():
            clipboard.setText(as_python(result, source.code if source else f"{held}.image", f"{held}.mask"))
        self._run_bar.say("Copied.")
