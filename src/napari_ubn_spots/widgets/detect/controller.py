"""The results that a viewer holds, and the one that the dock shows."""

import weakref
from collections.abc import Iterator
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from ...result import SpotResult
from ...samples import LayerData
from ..common import placement
from .layer_sync import Mirror
from .layers import INPUT, LINK, MEDIAN, POINTS, ROLE, SPOTS, Link, layer_name, link_of, role_of


class Desk(QObject):
    """Finds results among the layers, whether a run or the reader made them."""

    switched = Signal()
    """Another result, or none, is now the current one."""
    changed = Signal()
    """The current result, or anything in it, has changed."""
    picked = Signal(int)
    failed = Signal(str)
    review_kept = Signal(str)
    """The name under which a run has set aside a layer with the user's work."""
    layer_joined = Signal(object)

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.current: Mirror | None = None
        self._mirrors: dict[Link, Mirror] = {}

    def open(self) -> None:
        self.viewer.layers.events.inserted.connect(self._on_inserted)
        self.viewer.layers.events.removed.connect(self._on_removed)
        for layer in list(self.viewer.layers):
            self._adopt(layer)
        for mirror in self._mirrors.values():
            mirror.pull()
            mirror.outline()

    def close(self) -> None:
        self.viewer.layers.events.disconnect(self)
        for mirror in self._mirrors.values():
            for layer in mirror.layers.values():
                mirror.release(layer)
        self._mirrors.clear()
        self.current = None

    @property
    def result(self) -> SpotResult | None:
        return None if self.current is None else self.current.link.result

    @property
    def mirror(self) -> Mirror:
        """The current result's layers, for an action that needs a result."""
        if self.current is None:
            raise ValueError("There is no result yet: press Run.")
        return self.current

    def mirror_of(self, layer: Any) -> Mirror | None:
        """The result that a layer shows, or else the latest that was made from it."""
        if layer is None:
            return None
        if (link := link_of(layer)) in self._mirrors:
            return self._mirrors[link]
        return next((mirror for mirror in self._mirrors.values() if mirror.link.image_layer is layer), None)

    def holds(self, mirror: Mirror) -> bool:
        return mirror.link in self._mirrors

    def switch_to(self, mirror: Mirror | None) -> None:
        if mirror is not self.current:
            self.current = mirror
            self.switched.emit()
            self.changed.emit()

    def show(self, link: Link, layers: dict[str, LayerData]) -> Iterator[None]:
        """Show a new result, one layer a step, in the layers of its input's last result if they are free."""
        source = link.image_layer
        earlier = self.mirror_of(source)
        names = {role: layer_name(earlier.link.result, role) for role in layers} if earlier else {}
        spare = self._retire(earlier) if earlier else {}
        for role, (data, options, kind) in layers.items():
            options |= link.grid.placement | {"name": layer_name(link.result, role)}
            if role == MEDIAN and source is not None and not source.rgb:
                options |= {"colormap": source.colormap, "contrast_limits": source.contrast_limits}
            old: Any = spare.get(role)
            if old in self.viewer.layers and _can_reuse(old, data, kind, len(link.grid.axes)):
                _refill(spare.pop(role), data, options, rename=old.name == names[role])
                self._adopt(old)
            else:
                if old in self.viewer.layers:
                    self.viewer.layers.remove(spare.pop(role))
                layer = Layer.create(data, options, kind)
                yield
                self.viewer.add_layer(layer)
            yield
        for layer in spare.values():
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        if (mirror := self._mirrors.get(link)) is not None:
            self.viewer.layers.selection.active = mirror.main_layer
            self.switch_to(mirror)

    def _retire(self, mirror: Mirror) -> dict[str | None, Any]:
        """Free a result's layers. Those with the user's work stay, hidden, as a result of their own."""
        keep = (SPOTS, POINTS) if mirror.holds_users_work else ()
        mirror.link.input_layer = None
        spare = {}
        for role, layer in mirror.layers.items():
            if role in keep:
                layer.name, layer.visible = f"{layer.name} (reviewed)", False
                self.review_kept.emit(layer.name)
            else:
                mirror.release(layer)
                layer.metadata = {key: value for key, value in layer.metadata.items() if key != LINK}
                spare[role] = layer
        self._forget_empty()
        return spare

    def _adopt(self, layer: Any) -> None:
        link = link_of(layer)
        if link is None:
            return
        if role_of(layer) == INPUT:
            link.input_layer = weakref.ref(layer)
            del layer.metadata[LINK], layer.metadata[ROLE]
            return
        if link not in self._mirrors:
            self._mirrors[link] = mirror = Mirror(self.viewer, link, self)
            mirror.changed.connect(self.changed)
            mirror.picked.connect(self._on_picked)
            mirror.failed.connect(self.failed)
            mirror.follow_input()
        self._mirrors[link].watch(layer)
        self.layer_joined.emit(layer)

    def _forget_empty(self) -> None:
        for link, mirror in list(self._mirrors.items()):
            if not mirror.layers:
                if mirror is self.current:
                    self.switch_to(None)
                self._mirrors.pop(link).deleteLater()

    def _on_picked(self, label: int) -> None:
        if self.sender() is self.current:
            self.picked.emit(label)

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        if role_of(event.value) == SPOTS:
            self._mirrors[event.value.metadata[LINK]].outline()

    def _on_removed(self, event: Any) -> None:
        if (link := link_of(event.value)) in self._mirrors:
            self._mirrors[link].release(event.value)
            self._forget_empty()


def _can_reuse(layer: Any, data: Any, kind: str, ndim: int) -> bool:
    return bool(layer.ndim == ndim and (kind == "points" or not (layer.multiscale or isinstance(data, list))))


def _refill(layer: Any, data: Any, options: dict[str, Any], rename: bool) -> None:
    """New contents for a layer, which keeps the look that the user gave it."""
    if "size" in options:
        layer.selected_data = set()
    layer.data = data
    layer.metadata = layer.metadata | options["metadata"]
    placement.apply({name: options[name] for name in placement.TRANSFORMS if name in options}, layer)
    for name in options.keys() & {"features", "contrast_limits", "size"}:
        setattr(layer, name, options[name])
    if "features" in options:
        layer.visible = options.get("visible", True)
    if rename:
        layer.name = options["name"]
