"""The results that a viewer holds, for every dock to share."""

import weakref
from collections.abc import Generator
from itertools import count
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QEvent, QObject, Signal

from ...samples import LayerData
from ..common import placement
from ..common.controls import delayed
from ..common.worker import finish_saves
from .layer_sync import ResultLayers
from .layers import (
    CENTRES,
    INPUT,
    LINK,
    MEDIAN,
    POINTS,
    ROLE,
    SPOTS,
    Link,
    can_take,
    layer_name,
    link_of,
    main_role,
    result_layers,
    role_of,
)
from .rings import ring_colours
from .unsaved import keep_for_recovery, may_close


class ViewerResults(QObject):
    """Finds results among the layers, whether a run or the reader made them. A window has one."""

    listed = Signal()
    """A result has come or gone."""
    changed = Signal(object)
    """The `ResultLayers` whose result has changed."""
    picked = Signal(object, int)
    failed = Signal(str)
    review_kept = Signal(str)
    """The name under which a run has set aside a layer with the user's work."""
    layer_joined = Signal(object)

    @classmethod
    def of(cls, viewer: Any) -> "ViewerResults":
        found: ViewerResults | None = viewer.window._qt_window.findChild(cls)
        return found or cls(viewer)

    def __init__(self, viewer: Any) -> None:
        window = viewer.window._qt_window  # napari has no public way to hear that it closes
        super().__init__(window)
        self.viewer = viewer
        self._held: dict[Link, ResultLayers] = {}
        self._tidying = delayed(self, self._forget_removed)
        window.installEventFilter(self)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removing.connect(self._on_removing)
        viewer.layers.events.removed.connect(self._on_removed)
        for layer in list(viewer.layers):
            self._adopt(layer)
        for shown in self.all:
            shown.pull()
            shown.outline()

    @property
    def all(self) -> list[ResultLayers]:
        """The results that have a layer, the oldest first."""
        return [shown for shown in self._held.values() if shown.layers]

    def holds(self, shown: ResultLayers) -> bool:
        return shown in self.all

    def of_link(self, link: Link | None) -> ResultLayers | None:
        """A result's layers, if it has any."""
        return next((shown for shown in self.all if shown.link is link), None)

    def showing(self, layer: Any) -> ResultLayers | None:
        """The result that a layer shows."""
        link = None if layer is None else link_of(layer)
        return None if link is None else self._held.get(link)

    def made_from(self, layer: Any) -> list[ResultLayers]:
        """The latest result of each channel of an image layer."""
        return [shown for shown in self.all if layer is not None and shown.link.image_layer is layer]

    def show(self, link: Link, layers: dict[str, LayerData]) -> Generator[None, None, ResultLayers | None]:
        """Show a new result, one layer a step, in the free layers of its channel's last result."""
        source, channel = link.image_layer, link.result.settings.channel
        names: dict[str, str] = {}
        spare: dict[str | None, Any] = {}
        for earlier in list(self._held.values()):
            same_layer = source is not None and earlier.link.image_layer is source
            if same_layer and earlier.result.settings.channel == channel:
                names = {role: layer_name(earlier.result, role) for role in layers}
                link.first_colour, spare = earlier.link.first_colour, self._retire(earlier)
        if not names:
            link.first_colour = self._free_colour()
        for role, (data, options, kind) in layers.items():
            options |= link.grid.placement | {"name": layer_name(link.result, role)}
            if role == MEDIAN and source is not None and not source.rgb:
                options |= {"colormap": source.colormap, "contrast_limits": source.contrast_limits}
            if role == POINTS:
                options["border_color"] = ring_colours(link.result, link.first_colour)
            old: Any = spare.get(role)
            if old in self.viewer.layers and can_take(old, data, len(link.grid.axes)):
                _refill(spare.pop(role), data, options, rename=old.name == names[role])
                self._adopt(old)
            else:
                if old in self.viewer.layers:
                    self.viewer.layers.remove(spare.pop(role))
                layer = Layer.create(data, options, kind)
                yield
                self._add(layer, link)
            yield
        for layer in spare.values():
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        if (shown := self._held.get(link)) is not None:
            shown.colour_rings()
            self.viewer.layers.selection.active = shown.main_layer
        return shown

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is None or event.type() != QEvent.Type.Close:
            return False
        finish_saves()
        unsaved = [shown.link for shown in self._held.values() if shown.is_unsaved]
        if not len(self.viewer.layers):  # `viewer.close()` has emptied it, and cannot be stopped
            keep_for_recovery(unsaved)
            self._held.clear()
        elif not may_close(self.viewer.window._qt_window, unsaved):
            event.ignore()
            return True
        return False

    def _add(self, layer: Any, link: Link) -> None:
        """Hidden layers go below the user's own, which so stay at hand in the list."""
        layers = self.viewer.layers
        own_hidden = sum(link_of(other) is link and not other.visible for other in layers)
        layers.insert(len(layers) if layer.visible else own_hidden, layer)

    def _free_colour(self) -> int:
        taken = {
            shown.link.first_colour + k
            for shown in self.all
            if POINTS in shown.layers
            for k in range(len({index.c for index in shown.result.calibrations}))
        }
        return next(colour for colour in count() if colour not in taken)

    def _retire(self, shown: ResultLayers) -> dict[str | None, Any]:
        """Free a result's layers. Those with the user's work stay, hidden, as a result of their own."""
        link, keep = shown.link, (SPOTS, POINTS, CENTRES) if shown.holds_users_work else ()
        if keep and (role := main_role(link.result)) not in shown.layers:  # the user has deleted it
            link.owners.pop(role, None)
            self.viewer.add_layer(Layer.create(*result_layers(link)[role]))
        link.input_layer = None
        spare = {}
        for own, layer in shown.layers.items():
            if own in keep:
                layer.name, layer.visible = f"{layer.name} (reviewed)", False
            else:
                shown.release(layer)
                layer.metadata = {key: value for key, value in layer.metadata.items() if key != LINK}
                spare[own] = layer
        if keep:
            self.review_kept.emit(shown.main_layer.name)
        self._forget_removed()
        self.listed.emit()
        return spare

    def _adopt(self, layer: Any) -> None:
        link = link_of(layer)
        if link is None:
            return
        if role_of(layer) == INPUT:
            link.input_layer = weakref.ref(layer)
            del layer.metadata[LINK], layer.metadata[ROLE]
            return
        if link not in self._held:
            self._held[link] = shown = ResultLayers(self.viewer, link, self)
            shown.changed.connect(self._on_changed)
            shown.picked.connect(self._on_picked)
            shown.failed.connect(self.failed)
            shown.follow_input()
        self._held[link].watch(layer)
        self.layer_joined.emit(layer)
        self.listed.emit()

    def _forget_removed(self) -> None:
        """An unsaved review outlasts its layers while its image is open, so that Run can bring it back."""
        for link, shown in list(self._held.items()):
            if not shown.layers and not (link.image_layer in self.viewer.layers and shown.is_unsaved):
                self._held.pop(link).close()

    def _on_changed(self) -> None:
        self.changed.emit(self.sender())

    def _on_picked(self, label: int) -> None:
        self.picked.emit(self.sender(), label)

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        if role_of(event.value) == SPOTS:
            self._held[event.value.metadata[LINK]].outline()

    def _on_removing(self, _event: object) -> None:
        """napari flushes pending OpenGL commands on a removal, into whichever context is current.

        Without any plugin, that crashes it: show two stacks and points with the axes rolled, roll back,
        clear the layers before the next draw, and add an image and labels.
        """
        self.viewer.window._qt_viewer.canvas.native.makeCurrent()

    def _on_removed(self, event: Any) -> None:
        if (shown := self.showing(event.value)) is not None:
            shown.pull(event.value)
            shown.release(event.value)
            self.listed.emit()
        self._tidying.start(0)


def _refill(layer: Any, data: Any, options: dict[str, Any], rename: bool) -> None:
    """New contents for a layer, which keeps the look that the user gave it."""
    if "size" in options:
        layer.selected_data = set()
    layer.data = data
    layer.metadata = layer.metadata | options["metadata"]
    placement.apply({name: options[name] for name in placement.TRANSFORMS if name in options}, layer)
    for name in options.keys() & {"features", "contrast_limits", "size"}:
        setattr(layer, name, options[name])
    if len(data) and not isinstance(options.get("border_color", ""), str):  # several channels
        layer.border_color = options["border_color"]
    if "features" in options:
        layer.visible = options.get("visible", True)
    if rename:
        layer.name = options["name"]
