"""The Detect spots dock."""

import weakref
from collections.abc import Iterator
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtWidgets import QScrollArea, QTabWidget

from ...samples import LayerData
from ...settings import LIMITS
from ..common.controls import ViewWatcher
from ..common.dock import DockWidget, fill_page
from ..common.running import Note, RunBar
from ..common.worker import Worker
from . import jobs
from .browser import Browser
from .controller import Desk
from .inputs import Inputs
from .layers import Link
from .measure import MeasurePanel
from .preview import PreviewPanel
from .profile import ProfilePanel
from .saving import SavePanel, SettingsFiles
from .threshold import ThresholdPanel, describe_count
from .view import current_frame

_WARMING = "Getting ready, {:.0%}. This takes a while only the first time, when the detector is compiled."


class DetectWidget(DockWidget["Dock"]):
    """Detects spots in the active image layer. The tools for review appear when there is a result."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, Dock)
        self.native.installEventFilter(self.dock)


class Dock(QScrollArea):
    """The panels, and the wiring between them and the viewer."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._is_open = viewer, False
        self.desk, self.inputs, self.run_bar = Desk(viewer, self), Inputs(viewer), RunBar(self._run)
        self.form = self.inputs.form
        self.preview = PreviewPanel(viewer, self.inputs)
        self.threshold = ThresholdPanel(self.form["min_probability"])
        self.browser = Browser(self.desk, self.run_bar)
        self.profile = ProfilePanel(self.desk, self.run_bar)
        self.measure = MeasurePanel(self.desk, self.run_bar)
        self.saving = SavePanel(self.desk, self.run_bar)
        self.settings_files = SettingsFiles(self.inputs, self.run_bar)
        self.warming, self._warming_note = Worker(self), Note()
        self._lay_out()
        self._wire()
        self._open()

    def sizeHint(self) -> QSize:
        return QSize(350, 700)

    def _lay_out(self) -> None:
        self.inputs.more_fold.addWidget(self.settings_files)
        self.tabs = QTabWidget()
        panels = {
            "Review": self.browser,
            "Profile": self.profile,
            "Measure": self.measure,
            "Save": self.saving,
        }
        for title, panel in panels.items():
            panel.setContentsMargins(2, 4, 2, 2)
            self.tabs.addTab(panel, title)
        parts = self.inputs, self.preview, self.run_bar, self._warming_note, self.threshold
        fill_page(self, *parts, rest=self.tabs, width=330)

    def _wire(self) -> None:
        self.inputs.changed.connect(self._check_inputs)
        self.inputs.layer_changed.connect(self._follow_input)
        self.inputs.hold.changed.connect(lambda on: self.run_bar.attempt(lambda: self._hold(on)))
        self.form.changed.connect(self._on_setting_changed)
        self.desk.switched.connect(self._on_switched)
        self.desk.changed.connect(self._show_counts)
        self.desk.failed.connect(self.run_bar.complain)
        self.desk.review_kept.connect(lambda name: self.run_bar.say(f"Your review is kept as {name}."))
        self.preview.shown.connect(self._show_counts)
        self.browser.clicked.connect(self.profile.pass_through)
        self.browser.visited.connect(self.profile.recentre)
        self.measure.table_filled.connect(self._show_table)
        ViewWatcher(self._viewer, self).settled.connect(self._show_counts)
        self.warming.progressed.connect(lambda done, _: self._warming_note.say(_WARMING.format(done)))
        self.warming.busy_changed.connect(lambda _: self._warming_note.say(""))

    def _open(self) -> None:
        self._is_open, layers = True, self._viewer.layers
        self.desk.open()
        self.browser.open()
        for event in (
            layers.events.inserted,
            layers.events.removed,
            layers.events.moved,
            layers.events.renamed,
        ):
            event.connect(self._on_layers_changed)
        layers.selection.events.active.connect(self._follow_selection)
        self._on_layers_changed()
        self._follow_selection()
        self._check_inputs()
        self._show_counts()
        self.measure.plot.hide()
        self.warming.start(jobs.warm_up, lambda _: None)

    def _close(self) -> None:
        self._is_open = False
        self.run_bar.cancel()
        self.warming.cancel()
        self._viewer.layers.events.disconnect(self)
        self._viewer.layers.selection.events.disconnect(self)
        self.preview.switch.value = False
        self.browser.release()
        self.desk.close()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """napari closes a dock by taking its widget out, and tells the widget nothing."""
        if event is not None and watched is not None and watched is self.parent():
            leaving = event.type() == QEvent.Type.ParentChange and watched.parent() is None
            if self._is_open and (leaving or event.type() == QEvent.Type.Close):
                self._close()
            elif not self._is_open and event.type() == QEvent.Type.Show:
                self._open()
        return super().eventFilter(watched, event)

    def _run(self) -> None:
        source = self.inputs.source()
        mask, placement = self.inputs.limit(source), source.placement
        self.preview.switch.value = False
        self.run_bar.start(lambda progress: jobs.fit(source, mask, placement, progress), self._show_result)

    def _show_result(self, outcome: tuple[Link, dict[str, LayerData]]) -> Iterator[None]:
        link, layers = outcome
        source = link.source
        if source is None or source.layer not in self._viewer.layers:
            self.run_bar.say("The image was removed, so its result was dropped.")
            return
        link.input_layer = weakref.ref(source.layer)
        link.amend(name=source.name, placement=source.placement)
        asked = {name: self.form[name].value for name in LIMITS}
        yield from self.desk.show(link, layers)
        for name, value in asked.items():  # the user may have moved them during the run
            self.form[name].value = value

    def _on_layers_changed(self, _event: object = None) -> None:
        self.inputs.reset_choices()
        self.preview.area.reset_choices()
        self.measure.reset_choices()
        if self.desk.current is None and not self.run_bar.busy:
            self._follow_selection()

    def _follow_selection(self, _event: object = None) -> None:
        active = self._viewer.layers.selection.active
        mirror = self.desk.mirror_of(active)
        image = active if mirror is None else mirror.link.image_layer
        if any(image is layer for layer in self.inputs.image.choices):
            self.inputs.image.value = image
            self.desk.switch_to(mirror)
        elif mirror is not None:
            self.desk.switch_to(mirror)

    def _follow_input(self) -> None:
        if self.inputs.layer is not None:
            self.desk.switch_to(self.desk.mirror_of(self.inputs.layer))

    def _check_inputs(self) -> None:
        self.run_bar.block(self.inputs.refresh())

    def _on_setting_changed(self, name: str) -> None:
        if name in LIMITS and self.desk.current is not None:
            try:
                limits = self.form.settings(*LIMITS)
            except ValueError:  # half typed; the status line already says so
                return
            with self.desk.mirror.changing() as review:
                review.select(**{name: getattr(limits, name) for name in LIMITS})

    def _on_switched(self) -> None:
        if (result := self.desk.result) is not None:
            self.form.show(**{name: getattr(result.settings, name) for name in LIMITS})

    def _show_counts(self) -> None:
        result, previewed = self.desk.result, self.preview.latest
        self.tabs.setVisible(result is not None)
        self.inputs.hold.native.setVisible(result is not None or self.inputs.hold.value)
        self.threshold.setVisible(result is not None or previewed is not None)
        if (shown := previewed.fit if previewed else result) is not None:
            self.threshold.histogram.show_values(
                shown.candidate_table["probability"].to_numpy()[shown.possible]
            )
        frame = result and current_frame(self._viewer, self.desk.mirror.link.grid)
        self.threshold.count.say(describe_count(result, frame) if result and frame else "")

    def _show_table(self, name: str) -> None:
        self.browser.shows.value = name
        self.tabs.setCurrentWidget(self.browser)

    def _hold(self, on: bool) -> None:
        chosen = None
        if on:
            link = self.desk.mirror.link
            frame = current_frame(self._viewer, link.grid)
            chosen = link.result.chosen_settings(*frame)
            if link.result.layout.length("C") > 1:  # one channel's noise is not another's
                chosen = chosen.replace(channel=frame.c)
        self.inputs.hold_settings(chosen)
        self._show_counts()
