"""Where a layer's pixels lie in napari's world, as plain keyword arguments for another layer."""

from typing import Any

import numpy as np
import pint
from napari.utils.transforms import Affine, CompositeAffine

from ...compute.arrays import Array
from ...image.layout import Layout
from ...result import SpotResult

Placement = dict[str, Any]
_PHYSICAL = ("scale", "translate", "rotate", "shear")
TRANSFORMS = (*_PHYSICAL, "affine", "units", "axis_labels")


def placement_of(layer: Any) -> Placement:
    return {
        **{name: np.asarray(getattr(layer, name)).tolist() for name in _PHYSICAL},
        "affine": layer.affine.affine_matrix.tolist(),
        "units": [str(unit) for unit in layer.units],
        "axis_labels": list(layer.axis_labels),
    }


def calibrated(axes: str, steps: dict[str, float], unit: str | None) -> Placement:
    """The placement of an image with these `axes`, and pixel sizes by axis."""
    unit = unit if unit and unit in pint.get_application_registry() else "pixel"
    return {
        "scale": [steps.get(axis, steps.get("X", 1.0)) if axis in "ZYX" else 1.0 for axis in axes],
        "units": [unit if axis in "ZYX" else "pixel" for axis in axes],
        "axis_labels": [axis.lower() for axis in axes],
    }


def input_placement(result: SpotResult) -> Placement:
    """The placement of a result's input: the one it had in napari, or else its pixel size."""
    steps = dict(zip("ZYX", result.layout.spacing, strict=True))
    known = {name: result.placement[name] for name in TRANSFORMS if name in result.placement}
    return known or calibrated(result.layout.axes.removesuffix("S"), steps, result.unit)


def shifted(placement: Placement, origin: Any, factor: Any = 1.0) -> Placement:
    """The placement of an array that starts at pixel `origin`, with pixels `factor` times as large."""
    translate = _physical(placement)(np.asarray(origin, float))
    scale = np.multiply(placement["scale"], factor)
    return placement | {"translate": translate.tolist(), "scale": scale.tolist()}


def _physical(placement: Placement) -> Any:
    parts = {name: placement[name] for name in _PHYSICAL if name in placement}
    return CompositeAffine(**parts, ndim=len(parts["scale"]))


def to_world(placement: Placement) -> Any:
    """napari's transform from pixels to the world."""
    affine = placement.get("affine", np.eye(len(placement["scale"]) + 1))
    return Affine(affine_matrix=np.array(affine)).compose(_physical(placement))


def apply(placement: Placement, layer: Any) -> None:
    """Move a layer, touching only what differs, since each change makes napari redraw."""
    now = placement_of(layer)
    for name, value in placement.items():
        if now[name] != value:
            setattr(layer, name, value)


class Grid:
    """The axes of the input's layer, on which every layer of a result lies.

    Results have no colour axis, nor a channel axis if one channel was picked. Where the layer has that
    axis, they get it back with length 1, or napari would match their other axes to the wrong sliders.
    """

    def __init__(self, layout: Layout, placement: Placement) -> None:
        self.layout, self.axes = layout, layout.axes[: len(placement["scale"])]
        self._lacking = [axis not in layout.result_axes for axis in self.axes]
        self.origin = np.multiply(self._lacking, layout.channel or 0)
        self.placement = shifted(placement, self.origin)

    def expand(self, array: Any) -> Any:
        """An array with the result's axes, as a view with the layer's."""
        return array[tuple(None if lacking else slice(None) for lacking in self._lacking)]

    def squeeze(self, array: Any) -> Any:
        """The inverse of `expand`."""
        return array[tuple(0 if lacking else slice(None) for lacking in self._lacking)]

    def to_result(self, points: Array) -> Array:
        """Coordinates on the layer's axes, as coordinates on the result's."""
        return np.asarray(points)[..., np.logical_not(self._lacking)]

    def from_result(self, points: Array) -> Array:
        expanded = np.zeros((*points.shape[:-1], len(self.axes)))
        expanded[..., np.logical_not(self._lacking)] = points
        return expanded

    def to_world(self, points: Array) -> Array:
        return np.asarray(to_world(self.placement)(self.from_result(points)))

    def from_world(self, points: Any) -> Array:
        """World positions, which may have further leading axes, as coordinates on the result's axes."""
        return self.to_result(
            to_world(self.placement).inverse(np.asarray(points, float)[..., -len(self.axes) :])
        )


def unit_symbol(unit: Any) -> str | None:
    """Such as "µm", or None for pixels. pint's versions write different signs for micro."""
    return None if str(unit) == "pixel" else f"{unit:~P}".replace("\N{GREEK SMALL LETTER MU}", "µ")
