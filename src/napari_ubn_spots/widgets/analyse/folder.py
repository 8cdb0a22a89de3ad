"""Running the dock's recipe on a folder of images, and comparing its conditions."""

from functools import partial
from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, FileEdit, LineEdit
from napari.layers import Layer
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QScrollArea, QWidget

from ...analysis.conditions import Comparison
from ...analysis.figures import draw_conditions
from ...analysis.grouping import FOLDERS
from ...batch import Outcome, run_batch
from ...samples import write_experiment
from ..common import dialogs
from ..common.controls import Rows, button, choice, row
from ..common.dock import fill_page
from ..common.plot import Plot
from ..common.running import Note, RunBar
from ..detect.launch import image_layers
from .choices import Choices

_FOLDER = FileDialogMode.EXISTING_DIRECTORY
_MOST_REMARKS = 5


class FolderPanel(QScrollArea):
    """It scrolls by itself, so that its figure does not push the other tabs' buttons out of the dock."""

    def __init__(self, viewer: Any, choices: Choices) -> None:
        super().__init__()
        self._choices, self._viewer = choices, viewer
        self.outcome: Outcome | None = None
        self.images = FileEdit(
            mode=_FOLDER, label="Images", tooltip="The folder of images, with its subfolders."
        )
        self.output = FileEdit(mode=_FOLDER, label="Results", tooltip="The folder to write to.")
        self.masks = LineEdit(
            label="Cell masks",
            tooltip="A folder of label images named like the images, or a pattern such as {stem}_cells.tif.",
        )
        self.exports = CheckBox(text="Also write label TIFFs and ImageJ ROIs")
        conditions, control = choices.form["conditions"], choices.form["control"]
        conditions.native.setPlaceholderText("none, or: folders, a pattern, a table")
        self.masks.native.setPlaceholderText("none")
        self.output.line_edit.native.setPlaceholderText("beside the images' folder")
        for folder in (self.images, self.output):
            folder.line_edit.value, folder.choose_btn.text = "", "…"
            folder.line_edit.min_width = 60
        self.run_bar, self.answer, self.plot = RunBar(self._run), Note(), Plot(viewer, height=230)
        self.run_bar.run_button.setText("Run on the folder")
        self.question = choice(self._questions, label="Compare")
        self.page_button = button(
            "Open the page", "Every overlay, the figures and the methods.", self._open_page
        )
        self.sample_button = self.run_bar.button(
            "Make a sample…",
            "Write a small generated experiment to a folder, to try this on.",
            self._make_sample,
        )
        rows = Rows(self.images, self.output, self.masks, conditions, control)
        shown = self.question, self.plot, self.answer
        buttons = row(self.page_button, self.sample_button)
        fill_page(self, rows, self.exports, self.run_bar, *shown, buttons, rest=QWidget(), width=0)
        if bar := self.verticalScrollBar():
            bar.rangeChanged.connect(self._scroll_to_answer)
        self.question.changed.connect(self._show_comparison)
        self._show_comparison()

    def _run(self) -> None:
        if not self.images.line_edit.value.strip():
            raise ValueError("Choose the folder of images first.")
        images, recipe, masks = (
            Path(str(self.images.value)).resolve(),
            self._choices.recipe(),
            self.masks.value.strip(),
        )
        if self._choices.cells.value is not None and not masks:
            raise ValueError(
                f"{self._choices.cells.value.name} has the cells of this image only. Say where the other "
                "images' cell masks are, or choose something else under Count in."
            )
        if self._choices.are_layers:  # axes typed for one layer are not those of its file
            recipe = recipe.replace(axes=None)
        output = Path(
            self.output.line_edit.value.strip() or images.with_name(f"{images.name} spots")
        ).expanduser()
        self.outcome = None
        self._show_comparison()
        remarks: list[str] = []
        run = partial(run_batch, recipe, [images], output, cells=masks or None, tell=remarks.append)
        exports = ("labels", "rois") if self.exports.value else ()
        self.run_bar.start(
            lambda progress: run(exports=exports, progress=progress), partial(self._show, remarks)
        )

    def _show(self, remarks: list[str], outcome: Outcome) -> None:
        self.outcome, headline = outcome, str(outcome).rpartition("\n")[2]
        say = self.run_bar.complain if outcome.failed else self.run_bar.say
        say("\n".join([headline, *remarks[-_MOST_REMARKS:]]))
        self.question.reset_choices()
        self._show_comparison()

    def _scroll_to_answer(self) -> None:
        """A new answer lengthens the page, and is at its end. A failure must not scroll out of sight."""
        if self.outcome is not None and not self.outcome.failed:
            self.ensureWidgetVisible(self.page_button)

    def _questions(self) -> list[tuple[str, Comparison]]:
        return [(one.title, one) for one in self.outcome.comparisons] if self.outcome else []

    def _show_comparison(self) -> None:
        comparison = self.question.value if self.outcome else None
        self.page_button.setEnabled(self.outcome is not None)
        self.question.native.setVisible(len(self._questions()) > 1)
        self.plot.setVisible(comparison is not None)
        self.answer.say(str(comparison or ""))
        if comparison is not None:
            self.plot.show_drawing(lambda axes: draw_conditions(axes, comparison, self.plot.ink))

    def _open_page(self) -> None:
        if self.outcome is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.outcome.page.resolve())))

    def _make_sample(self) -> None:
        if parent := dialogs.folder_to_open(self):
            folder = parent / "foci experiment"
            if folder.exists():
                raise ValueError(f"{folder} is already there: choose another place.")
            self.images.value = write_experiment(folder)
            self._choices.form.show(conditions=FOLDERS)
            layers = [
                self._viewer.add_layer(Layer.create(*one)) for one in image_layers(min(folder.rglob("*.tif")))
            ]
            self._choices.image.value = layers[0]
