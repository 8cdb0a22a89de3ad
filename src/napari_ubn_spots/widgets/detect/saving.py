"""Leaving with a result: the saved review, tables, images, settings and code."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QApplication, QGridLayout, QWidget

from ...compute.progress import Progress
from ...files.export import export_images
from ...files.results import SUFFIX, save_result
from ...files.settings import load_settings, save_settings
from ...files.tables import write_table
from ...result import SpotResult
from ...review.script import as_python
from ..common import dialogs
from ..common.controls import button, row, stack
from ..common.running import RunBar
from .controller import Desk
from .inputs import Inputs
from .layers import LINK

Writer = Callable[[SpotResult, Path, Progress], None]
_CSV, _JSON = "Tables (*.csv)", "Settings (*.json)"


def _table_writer(name: str) -> Writer:
    return lambda result, path, _: write_table(getattr(result, name), path)


_EXPORTS: dict[str, tuple[str, str, str, Writer]] = {
    "Save result…": (
        "The images, the table and the review, to reopen.",
        SUFFIX,
        f"Results (*{SUFFIX})",
        save_result,
    ),
    "Export images…": (
        "The mask and the posterior, for Fiji.",
        " results.ome.tif",
        "OME-TIFF (*.ome.tif)",
        export_images,
    ),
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
    def __init__(self, desk: Desk, run_bar: RunBar) -> None:
        super().__init__()
        self._desk, self._run_bar = desk, run_bar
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
        desk.changed.connect(self._refresh)

    def _refresh(self) -> None:
        result = self._desk.result
        self.buttons["Export cells…"].setEnabled(result is not None and result.cells is not None)

    def _export(self, text: str) -> None:
        _, ending, filters, write = _EXPORTS[text]
        self._run_bar.require_idle()
        mirror = self._desk.mirror
        mirror.pull()
        result = mirror.link.result
        path = dialogs.path_to_save(self, f"{result.name}{ending}", filters)
        if path is None:
            return
        if result.source and path.exists() and Path(result.source).exists() and path.samefile(result.source):
            raise ValueError(f"{path} is the input image, so it is not overwritten.")
        self._run_bar.start(
            lambda progress: write(result, path, progress), lambda _: self._run_bar.say(f"Saved {path.name}")
        )

    def _copy(self) -> None:
        mirror = self._desk.mirror
        result, source = mirror.link.result, mirror.link.source
        held = f"viewer.layers[{next(iter(mirror.layers.values())).name!r}].metadata[{LINK!r}].result"
        if clipboard := QApplication.clipboard():
            clipboard.setText(as_python(result, source.code if source else f"{held}.image", f"{held}.mask"))
        self._run_bar.say("Copied.")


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
