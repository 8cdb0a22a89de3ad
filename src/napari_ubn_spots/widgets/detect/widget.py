"""The Detect spots dock."""

from collections.abc import Iterator
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtWidgets import QScrollArea

from ...result import SpotResult
from ...samples import LayerData
from ...settings import CHOSEN, LIMITS, Calibration, Settings
from ..common.dock import DockWidget, Tabs, fill_page
from ..common.running import Note, RunBar
from ..common.settings_files import SettingsFiles
from ..common.worker import Worker
from . import jobs
from .browser import Browser
from .controller import ReviewController
from .gallery import Gallery
from .inputs import Inputs
from .layer_sync import ResultLayers
from .layers import Link, result_layers
from .measure import MeasurePanel
from .preview import PreviewPanel
from .profile import ProfilePanel
from .saving import SavePanel
from .source import layer_spacing
from .teaching import TeachPanel
from .threshold import ThresholdPanel, describe_count
from .unsaved import RecoveryPanel
from .view import ViewWatcher, current_frame


class DetectWidget(DockWidget["DetectDock"]):
    """Detects spots in the active image layer. The tools for review appear when there is a result."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, DetectDock)
        self.native.installEventFilter(self.dock)


class DetectDock(QScrollArea):
    """The panels, and the wiring between them and the viewer."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._is_open = viewer, False
        self.controller, self.inputs, self.run_bar = (
            ReviewController(viewer, self),
            Inputs(viewer),
            RunBar(self._run),
        )
        self.form = self.inputs.form
        self.preview = PreviewPanel(viewer, self.inputs)
        self.threshold = ThresholdPanel(self.form["min_probability"])
        self.browser = Browser(self.controller, self.run_bar)
        self.teaching = TeachPanel(self.controller, self.browser, self.form, self.run_bar)
        self.gallery = Gallery(self.controller, self.browser, self.run_bar)
        self.profile = ProfilePanel(self.controller, self.run_bar)
        self.measure = MeasurePanel(self.controller, self.run_bar)
        self.saving = SavePanel(self.controller, self.run_bar)
        # The form has axes and a pixel size only if they were typed: each file of a batch has its own.
        self.settings_files = SettingsFiles(
            Settings, "spot settings", self.form.settings, self.inputs.load, self.run_bar
        )
        self.recovery = RecoveryPanel(viewer, self.run_bar)
        self.warming, self._warming_note = Worker(self), Note()
        self._lay_out()
        self._wire()
        self._open()

    def sizeHint(self) -> QSize:
        return QSize(350, 700)

    def _lay_out(self) -> None:
        self.inputs.more_fold.addWidget(self.settings_files)
        self.inputs.more_fold.addWidget(self.teaching.folder_button)
        self.tabs = Tabs()
        panels = {
            "Review": self.browser,
            "Gallery": self.gallery,
            "Profile": self.profile,
            "Measure": self.measure,
            "Save": self.saving,
        }
        for title, panel in panels.items():
            panel.setContentsMargins(2, 4, 2, 2)
            self.tabs.addTab(panel, title)
        parts = (
            self.recovery,
            self.inputs,
            self.preview,
            self.run_bar,
            self._warming_note,
            self.threshold,
            self.teaching,
        )
        fill_page(self, *parts, rest=self.tabs, width=330)

    def _wire(self) -> None:
        self.inputs.changed.connect(self._check_inputs)
        self.inputs.changed.connect(self._show_carried)
        self.inputs.layer_changed.connect(self._follow_input)
        self.inputs.hold.changed.connect(lambda on: self.run_bar.attempt(lambda: self._hold(on)))
        self.form.changed.connect(self._on_setting_changed)
        self.controller.switched.connect(self._on_switched)
        self.controller.changed.connect(self._show_counts)
        self.controller.failed.connect(self.run_bar.complain)
        self.controller.review_kept.connect(lambda name: self.run_bar.say(f"Your review is kept as {name}."))
        self.preview.shown.connect(self._show_counts)
        self.browser.clicked.connect(self.profile.pass_through)
        self.browser.visited.connect(self.profile.recentre)
        self.measure.table_filled.connect(self._show_table)
        ViewWatcher(self._viewer, self).settled.connect(self._show_counts)
        self.warming.progressed.connect(
            lambda _, text: self._warming_note.say(text * (not self.run_bar.busy))
        )
        self.warming.busy_changed.connect(lambda _: self._warming_note.say(""))

    def _open(self) -> None:
        self._is_open, layers = True, self._viewer.layers
        self.controller.open()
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
        jobs.load_units()
        self.warming.start(jobs.warm_up, lambda _: None)

    def _close(self) -> None:
        self._is_open = False
        self.run_bar.worker.leave()
        self.warming.cancel()
        self._viewer.layers.events.disconnect(self)
        self._viewer.layers.selection.events.disconnect(self)
        self.preview.switch.value = False
        self.teaching.stop()
        self.browser.release()
        self.controller.close()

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
        self.teaching.stop()
        mask, placement = self.inputs.limit(source), source.placement
        self.preview.switch.value = False
        self.run_bar.start(lambda progress: jobs.fit(source, mask, placement, progress), self._show_result)

    def _show_result(self, outcome: tuple[Link, dict[str, LayerData]]) -> Iterator[None]:
        link, layers = outcome
        source = link.source
        if source is None or source.layer not in self._viewer.layers:
            self.run_bar.say("The image was removed, so its result was dropped.")
            return
        if not source.spacing_is_typed:  # the user may have scaled the layer during the run
            scaled = layer_spacing(source.layer, link.result.layout.axes, source.origin, source.level)
            if scaled != (link.result.settings.spacing, link.result.unit):
                link.review.result = link.result.with_spacing(*scaled)
                layers = result_layers(link)
        link.amend(name=source.name, placement=source.placement)
        same_kind = self.form["kind"].value == link.result.settings.kind
        asked = {name: self.form.value(name) for name in LIMITS if same_kind}
        self.controller.switch_to((yield from self.controller.results.show(link, layers)))
        if any(self.form.value(name) != value for name, value in asked.items()):
            self.form.show(**asked)  # the user has moved them during the run
            self.form.changed.emit("min_probability")

    def _on_layers_changed(self, _event: object = None) -> None:
        self.inputs.reset_choices()
        self.preview.area.reset_choices()
        self.measure.reset_choices()
        if self.controller.current is None and not self.run_bar.busy:
            self._follow_selection()

    def _follow_selection(self, _event: object = None) -> None:
        active = self._viewer.layers.selection.active
        shown = self.controller.results.showing(active)
        image = active if shown is None else shown.link.image_layer
        if any(image is layer for layer in self.inputs.image.choices):
            self.inputs.image.value = image
            self.controller.switch_to(shown or self._result_of_input())
        elif shown is not None:
            self.controller.switch_to(shown)

    def _result_of_input(self) -> ResultLayers | None:
        made, channel = self.controller.results.made_from(self.inputs.layer), self.form["channel"].value
        return next((shown for shown in made if shown.result.settings.channel == channel), None)

    def _follow_input(self) -> None:
        if self.inputs.layer is not None:
            self.controller.switch_to(self._result_of_input())

    def _select_channel(self) -> None:
        """Or the next change among the layers would lead back to the channel whose layer is selected."""
        self._follow_input()
        shown = self.controller.current
        self._viewer.layers.selection.active = (shown and shown.main_layer) or self.inputs.layer

    def _check_inputs(self) -> None:
        self.run_bar.block(self.inputs.refresh())

    def _on_setting_changed(self, name: str) -> None:
        if name == "channel":
            self._select_channel()
        result = self.controller.result
        if name in LIMITS and result is not None:
            names = LIMITS if result.settings.kind == self.form["kind"].value else ("min_probability",)
            try:
                limits = self.form.settings("kind", *names)
            except ValueError:  # half typed; the status line already says so
                return
            with self.controller.shown.changing() as review:
                review.select(**{name: getattr(limits, name) for name in names})

    def _on_switched(self) -> None:
        if (shown := self.controller.current) is not None:
            settings = shown.result.settings
            self.inputs.show_kind(settings.kind)
            self.form.show(**{name: getattr(settings, name) for name in LIMITS})
            if shown.link.image_layer is self.inputs.layer:
                self.form.show(channel=settings.channel)
            self.inputs.changed.emit()

    def _show_carried(self) -> None:
        """Held settings and a lesson act on the next run, so they show even without a result."""
        self.teaching.refresh()
        self.inputs.hold.native.setVisible(self.controller.current is not None or self.inputs.hold.value)

    def _show_counts(self) -> None:
        result, previewed = self.controller.result, self.preview.latest
        self.tabs.setVisible(result is not None)
        self._show_carried()
        self.threshold.setVisible(result is not None or previewed is not None)
        if (shown := previewed.fit if previewed else result) is not None:
            self.threshold.histogram.show_values(
                shown.candidate_table["probability"].to_numpy()[shown.possible]
            )
        frame = result and current_frame(self._viewer, self.controller.shown.link.grid)
        self.threshold.count.say(describe_count(result, frame) if result and frame else "")

    def _show_table(self, name: str) -> None:
        self.browser.shows.value = name
        self.tabs.setCurrentWidget(self.browser)

    def _hold(self, on: bool) -> None:
        chosen = None
        if on:
            link = self.controller.shown.link
            chosen = link.result.chosen_settings(current_frame(self._viewer, link.grid).t)
            others = [shown.result for shown in self.controller.results.made_from(link.image_layer)]
            held = {c: one for other in others for c, one in _first_frame(other).items()} | (
                chosen.held or {}
            )
            if len(held) > 1:  # channels that were run one by one
                chosen = chosen.replace(held=held, **dict.fromkeys(CHOSEN))
        self.inputs.hold_settings(chosen)


def _first_frame(result: SpotResult) -> dict[int, Calibration]:
    return {index.c: chosen for index, chosen in result.calibrations.items() if index.t == 0}
