"""Other layers, brought onto the pixels of the image that is fitted."""

from typing import Any

import numpy as np
from napari.layers import Shapes
from skimage import draw

from ...compute.arrays import Array, Mask
from .placement import Grid, placement_of, to_world


def pixels_on(grid: Grid, layer: Any) -> Any:
    """The data of an Image or Labels layer that lies on `grid`, cut to its time point and channel.

    A layer that was never scaled or moved, such as a mask just read from a file, counts as lying there.
    """
    layout, own = grid.layout, to_world(placement_of(layer)).affine_matrix
    if getattr(layer, "rgb", False):
        raise ValueError(f"{layer.name} is an RGB image: split it into its colours first")
    data = layer.data[0] if layer.multiscale else layer.data
    # A layer's first pixel is off the grid's where the grid is one time point or channel of it.
    start = np.zeros(layer.ndim)
    if not np.allclose(own, np.eye(len(own))) or layer.ndim == len(grid.axes):
        ends = np.vstack([np.zeros(len(grid.axes)), np.eye(len(grid.axes))[-2:]])
        world = np.asarray(to_world(grid.placement)(ends))
        padded = np.pad(world, [(0, 0), (max(layer.ndim - len(grid.axes), 0), 0)])[:, -layer.ndim :]
        seen = to_world(placement_of(layer)).inverse(padded)
        if not np.allclose(seen[:, -2:], ends[:, -2:], atol=0.01) and not np.allclose(own, np.eye(len(own))):
            raise ValueError(
                f"{layer.name} does not lie on the image's pixels: its scale or position differs"
            )
        start = seen[0].round()
    if layer.ndim != len(grid.axes):
        return data
    lengths = [layout.length(axis) if axis in layout.result_axes else 1 for axis in grid.axes]
    key = tuple(
        slice(int(first), int(first) + 1) if axis in "TCS" and wanted == 1 < n else slice(None)
        for axis, wanted, n, first in zip(grid.axes, lengths, data.shape, start, strict=True)
    )
    return data[key]


def outlines(grid: Grid, layer: Any) -> list[Array]:
    """The vertices of each shape of a Shapes layer, as y and x on `grid`."""
    axes = grid.layout.result_axes
    plane = [axes.index("Y"), axes.index("X")]
    padding = [(0, 0), (max(len(grid.axes) - layer.ndim, 0), 0)]
    transform = to_world(placement_of(layer))
    return [grid.from_world(np.pad(transform(vertices), padding))[:, plane] for vertices in layer.data]


def mask_from(grid: Grid, layer: Any) -> Any:
    """Where a Labels or Shapes layer lets the fit go. A shape reaches through every slice and frame."""
    if not isinstance(layer, Shapes):
        labels = pixels_on(grid, layer)
        return labels.copy() if isinstance(labels, np.ndarray) else labels  # the user may paint on
    inside: Mask = np.zeros(grid.layout.frame_shape[1:], bool)
    for kind, vertices in zip(layer.shape_type, outlines(grid, layer), strict=True):
        if kind == "ellipse":  # given by the corners of its box
            angle = np.linspace(0, 2 * np.pi, 100)[:, None]
            across, along = vertices[1] - vertices[0], vertices[3] - vertices[0]
            vertices = vertices.mean(axis=0) + (np.cos(angle) * across + np.sin(angle) * along) / 2
        if kind not in ("line", "path"):
            inside[draw.polygon(vertices[:, 0], vertices[:, 1], inside.shape)] = True
    if not inside.any():
        raise ValueError(f"{layer.name} has no rectangle, ellipse or polygon on the image")
    return inside if grid.axes.index("Y") < grid.axes.index("X") else inside.T
