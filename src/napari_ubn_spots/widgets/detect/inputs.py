"""The top of the dock: which image to fit, how it is read, and with which settings."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ...image.layout import Layout
from ...settings import SPOT_LIMITS, Settings
from ..common.controls import Rows, choice, folded, stack
from ..common.form import SettingsForm
from ..common.overlays import mask_from
from ..common.placement import TRANSFORMS, Grid, to_world
from ..common.running import Note
from .layers import users_layers
from .source import Origin, Source, describe_source, origin_of, read_source

_OF_THE_LAYER = ("axes", "spacing", "frame_interval")
_OF_THE_KIND = (*SPOT_LIMITS, "lesson")
_IN_VIEW = ("kind", "polarity", "channel")
_HELD = ("noise", "smoothing", "edge_cost", "u", "spot_width")


class Inputs(QWidget):
    changed = Signal()
    """Something that the fit depends on has changed."""
    layer_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self.form = viewer, SettingsForm(Settings, self)
        self._layer: Any = None
        self._origin = Origin()
        self._typed: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
        self._before_holding: dict[str, str] = {}
        self._kind: str = self.form["kind"].value
        self._of_other_kinds: dict[str, dict[str, Any]] = {}
        self.image = choice(lambda: users_layers(viewer, Image), label="Image", tooltip="The layer to fit.")
        self.level = choice(self._levels, label="Resolution", tooltip="The level of the pyramid to fit.")
        self.frames = ComboBox(
            choices=["all", "current"],
            label="Time points",
            tooltip="Fit the whole movie, or the frame in view.",
        )
        self.within = choice(
            lambda: [("whole image", None), *users_layers(viewer, Shapes, Labels)],
            label="Only within",
            tooltip="Fit only inside the shapes or the labels of another layer.",
        )
        self.hold = CheckBox(
            text="Hold settings",
            tooltip="Keep all that was learned from the frame in view, each channel's own, so that the next "
            "images are treated alike.",
        )
        self.reading = Note()
        form = self.form
        placed = (*_OF_THE_LAYER, *_IN_VIEW, "min_probability")
        self._in_view = Rows(*(form[name] for name in _IN_VIEW), self.frames, self.level)
        self._more = Rows(self.within, *(form[name] for name in form.controls if name not in placed))
        self.axes_fold = folded("Axes and pixel size", Rows(*(form[name] for name in _OF_THE_LAYER)))
        self.more_fold = folded("More settings", self._more)
        stack(self, Rows(self.image), self.reading, self._in_view, self.axes_fold, self.more_fold)
        self.image.changed.connect(self._on_image_chosen)
        form.changed.connect(self._on_setting_changed)
        for control in (self.level, self.frames, self.within):
            control.changed.connect(self._announce)

    @property
    def layer(self) -> Any:
        return self._layer

    def reset_choices(self) -> None:
        self.image.reset_choices()
        self.within.reset_choices()
        self._on_image_chosen()

    def source(self) -> Source:
        """What Run would fit. Raises a `ValueError` that tells the user what is in the way."""
        if self._layer is None:
            raise ValueError("Open an image first: spots are detected in an Image layer.")
        source = read_source(self._layer, self._origin, self.form.settings(), self.level.value or 0)
        layout = source.layout
        if self.frames.value == "all" or layout.length("T") == 1:
            return source
        point = to_world(source.placement).inverse(self._viewer.dims.point[-self._layer.ndim :])
        return replace(source, time=min(max(round(point[layout.axes.index("T")]), 0), layout.length("T") - 1))

    def limit(self, source: Source) -> Any:
        limit = self.within.value
        return None if limit is None else mask_from(Grid(source.layout, source.placement), limit)

    def refresh(self) -> str:
        """Show how the layer is read. Returns what keeps it from being fitted, if anything."""
        layout, problem = None, ""
        try:
            source = read_source(self._layer, self._origin, self._own_settings(), self.level.value or 0)
            layout = source.layout
            self.reading.say(describe_source(source))
            self.form["axes"].native.setPlaceholderText(layout.axes)
            steps = source.settings.spacing or (1,)
            self.form["spacing"].native.setPlaceholderText(" x ".join(f"{step:.4g}" for step in steps))
        except ValueError:
            self.reading.say("")
            if self._layer is not None:
                self.axes_fold.expand(animate=False)
        self._offer(layout)
        try:
            self.source()
        except ValueError as error:
            problem = str(error)
        return problem

    def load(self, settings: Settings) -> None:
        self.show_kind(settings.kind)
        self.form.show(**dict(settings))
        self._before_holding = dict.fromkeys(_HELD, "")
        with self.hold.changed.blocked():
            self.hold.value = bool(settings.held)
        self.refresh()  # the channels on offer depend on the axes
        self.form.show(channel=settings.channel)
        self.form.changed.emit("min_probability")
        self._announce()

    def show_kind(self, kind: str) -> None:
        """Limits and lessons for one kind of spot never suit another, so each kind keeps its own."""
        self.form.show(kind=kind)
        if kind != self._kind:
            self._of_other_kinds[self._kind] = {name: self.form.value(name) for name in _OF_THE_KIND}
            self.form.show(**self._of_other_kinds.pop(kind, dict.fromkeys(_OF_THE_KIND)))
            self._kind = kind

    def hold_settings(self, chosen: Settings | None) -> None:
        """Fix the settings that a fit chose, or with `None` bring back what the boxes held before."""
        if chosen is None:
            self.form.show(held=None, **self._before_holding)
        else:
            self._before_holding = {name: self.form[name].value for name in _HELD}
            self.form.show(**{name: getattr(chosen, name) for name in (*_HELD, "held")})
        self._announce()

    def _own_settings(self) -> Settings:
        if self._layer is None:
            raise ValueError("no layer")
        return self.form.settings(*_OF_THE_LAYER)

    def _offer(self, layout: Layout | None) -> None:
        channels: list[tuple[str, int | None]] = [("all", None)]
        if layout is not None and "S" in layout.axes and "S" not in (self._origin.axes or "S"):
            channels = [(str(c), c) for c in range(layout.shape[-1])]  # napari shows channels as colours
        elif layout is not None and "S" in layout.axes:
            channels = [("luminance", None), ("red", 0), ("green", 1), ("blue", 2)]
        elif layout is not None and layout.length("C") > 1:
            names = dict(enumerate(self._origin.channel_names))
            channels += [(f"{c} {names.get(c, '')}".strip(), c) for c in range(layout.length("C"))]
        self.form.offer_channels(channels)
        self._in_view.offer(self.form["channel"], len(channels) > 1)
        self._in_view.offer(self.frames, layout is not None and layout.length("T") > 1)
        self._in_view.offer(self.level, len(self.level.choices) > 1)

    def _levels(self) -> list[tuple[str, int]]:
        shapes = [] if self._layer is None else self._layer.level_shapes
        return [(f"{level}: {' x '.join(map(str, shape))}", level) for level, shape in enumerate(shapes)]

    def _on_image_chosen(self) -> None:
        old, layer = self._layer, self.image.value
        if layer is old:
            return
        if old is not None:
            old.events.disconnect(self)
            self._typed[old] = {name: self.form[name].value for name in _OF_THE_LAYER}
        self._layer, self._origin = layer, Origin() if layer is None else origin_of(layer)
        self.form.show(**dict.fromkeys(_OF_THE_LAYER))
        with self.level.changed.blocked():
            self.level.reset_choices()
            self.level.native.setCurrentIndex(0)
        if layer is not None:
            self.form.show(**self._typed.get(layer, {}))
            if layer not in self._typed and "ubn_spots_kind" in layer.metadata:
                self.show_kind(layer.metadata["ubn_spots_kind"])
            for name in (*TRANSFORMS, "data"):
                getattr(layer.events, name).connect(self._announce)
        self.layer_changed.emit()
        self._announce()

    def _on_setting_changed(self, name: str) -> None:
        if name == "kind":
            self.show_kind(self.form["kind"].value)
        if name != "min_probability":
            self._announce()

    def _announce(self, _event: object = None) -> None:
        self.changed.emit()
