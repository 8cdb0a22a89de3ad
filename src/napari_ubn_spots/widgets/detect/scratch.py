"""A layer of the dock's own, which comes and goes without changing the user's selection."""

from typing import Any

from napari.layers import Layer

from ...compute.arrays import Array
from ..common import placement
from .layers import ROLE


class ScratchLayer:
    def __init__(self, viewer: Any, role: str, kind: str, **style: Any) -> None:
        self._viewer, self._role, self._kind, self._style = viewer, role, kind, style
        self.layer: Any = None

    def show(self, name: str, data: Array, where: placement.Placement) -> None:
        layers = self._viewer.layers
        if self.layer in layers and self.layer.ndim == len(where["scale"]):
            # Each of these steps makes napari redraw the layer, and measure the extent of all layers.
            with self.layer.events.data.blocker():
                self.layer.data = data
            placement.apply(where, self.layer)
            if not self.layer.visible:
                self.layer.visible = True
        else:
            self.remove()
            selected = list(layers.selection)
            options = {"name": name, "metadata": {ROLE: self._role}, **self._style, **where}
            self.layer = Layer.create(data, options, self._kind)
            layers.append(self.layer)
            layers.selection = selected
        self.layer.editable = False

    def hide(self) -> None:
        if self.layer is not None:
            self.layer.visible = False

    def remove(self) -> None:
        layer, self.layer = self.layer, None
        if layer in self._viewer.layers:
            self._viewer.layers.remove(layer)
