"""Leaving with a result: the saved review, tables, images, settings and code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtWidgets import QApplication, QGridLayout, QWidget

from ...compute.progress import Progress
from ...files.export import export_images, export_labels, export_rois
from ...files.results import SUFFIX, save_result
from ...files.settings import load_settings, save_settings
from ...files.tables import write_table
from ...result import SpotResult
from ...review.script import as_python
from ..common import dialogs
from ..common.controls import button, row, stack
from ..common.running import Note, RunBar
from .contributions import read_results
from .controller import ReviewController
from .inputs import Inputs
from .layers import LINK
from .unsaved import RESULT_FILTER, recoverable

Writer = Callable[[SpotResult, Path, Progress], None]
_CSV, _JSON = "Tables (*.csv)", "Settings (*.json)"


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
    "Export spots…": ("One row for each spot that is kept.", " spots.csv", _CSV, _table_writer("table")),
    "Export counts…": ("One row for each frame and channel.", " counts.csv", _CSV, _table_writer("summary")),
    "Export cells…": (
        "One row for each cell. Count in cells first.",
        " cells.csv",
        _CSV,
        _table_writer("cell_table"),
    ),
}


class SavePanel(QWidget):
    def __init__(self, controller: ReviewController, run_bar: RunBar) -> None:
        super().__init__()
        self._controller, self._run_bar = controller, run_bar
        self.buttons = {
            text: button(text, tooltip, lambda text=text: run_bar.attempt(lambda: self._export(text)))  # type: ignore[misc]
            for text, (tooltip, *_) in _EXPORTS.items()
        }
        self.buttons["Copy as Python"] = button(
            "Copy as Python", "Copy the call that gives this result.", lambda: run_bar.attempt(self._copy)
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

        self._run_bar.start(work, lambda _: self._run_bar.say(f"Saved {path.name}"), must_finish=True)

    def _copy(self) -> None:
        shown = self._controller.shown
        result, source = shown.result, shown.link.source
        held = f"viewer.layers[{next(iter(shown.layers.values())).name!r}].metadata[{LINK!r}].result"
        if clipboard := QApplication.clipboard():
            clipboard.setText(as_python(result, source.code if source else f"{held}.image", f"{held}.mask"))
        self._run_bar.say("Copied.")


class RecoveryPanel(QWidget):
    """Offers the reviews that were not saved when napari last closed, if there are any."""

    def __init__(self, viewer: Any, run_bar: RunBar) -> None:
        super().__init__()
        self._viewer, self._paths, self.note = viewer, recoverable(), Note()
        self.recover_button = button("Recover", "Open them again.", lambda: run_bar.attempt(self._recover))
        self.discard_button = button("Discard", "Delete them.", lambda: run_bar.attempt(self._discard))
        stack(self, self.note, row(self.recover_button, self.discard_button))
        names = ", ".join(path.stem.rpartition("-")[0] for path in self._paths[:5])
        self.note.say(f"napari was closed with an unsaved review of {names}.")
        if not self._paths:
            self.hide()

    def _recover(self) -> None:
        while self._paths:
            for data, options, kind in read_results(self._paths[0]):
                link = options["metadata"][LINK]
                link.saved_revision = None
                self._viewer.add_layer(Layer.create(data, options, kind))
            path = self._paths.pop(0)
            if not link.result.is_lazy:  # or its layers still read from the file
                path.unlink()
        self.hide()

    def _discard(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
        self.hide()


class SettingsFiles(QWidget):
    """Buttons that save the settings for the API and the command line, and load them."""

    def __init__(self, inputs: Inputs, run_bar: RunBar) -> None:
        super().__init__()
        self._inputs, self._run_bar = inputs, run_bar
        self.save_button = button(
            "Save settings…", "For `ubn-spots detect --settings`.", lambda: run_bar.attempt(self._save)
        )
        self.load_button = button(
            "Load settings…", "Fill in the controls.", lambda: run_bar.attempt(self._load)
        )
        stack(self, row(self.save_button, self.load_button))

    def _save(self) -> None:
        settings = self._inputs.form.settings()  # axes and pixel size only if typed: files have their own
        if path := dialogs.path_to_save(self, "spot settings.json", _JSON):
            save_settings(settings, path)
            self._run_bar.say(f"Saved {path.name}")

    def _load(self) -> None:
        if path := dialogs.path_to_open(self, _JSON):
            self._inputs.load(load_settings(path))
