"""While the user is asked about a candidate: its image alone in view, at a contrast that suits it."""

from typing import Any

from napari.layers import Image

from .layer_sync import ResultLayers
from .layers import users_layers


class Focus:
    """Changes how layers look, and puts it back. A contrast that the user sets meanwhile stays."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._hidden: list[Any] = []
        self._contrast: dict[Any, tuple[list[float], list[float]]] = {}  # the user's, and the last one set

    def show(self, shown: ResultLayers, others: list[ResultLayers], limits: tuple[float, float]) -> None:
        image = shown.link.image_layer
        unwanted = [layer for other in others if other is not shown for layer in other.layers.values()]
        if image is not None:  # other channels would drown a faint spot, and other images cover it
            unwanted += [layer for _, layer in users_layers(self._viewer, Image) if layer is not image]
        self._show_again([layer for layer in self._hidden if layer not in unwanted])
        for layer in unwanted:
            if layer.visible:
                self._hidden.append(layer)
                layer.visible = False
        if image is not None and not image.rgb:
            own, last = self._contrast.get(image, (list(image.contrast_limits),) * 2)
            if list(image.contrast_limits) == last:
                image.contrast_limits = limits
                self._contrast[image] = own, list(image.contrast_limits)

    def restore(self) -> None:
        self._show_again(list(self._hidden))
        for image, (own, last) in self._contrast.items():
            if list(image.contrast_limits) == last:
                image.contrast_limits = own
        self._contrast.clear()

    def _show_again(self, layers: list[Any]) -> None:
        for layer in layers:
            self._hidden.remove(layer)
            layer.visible = True
