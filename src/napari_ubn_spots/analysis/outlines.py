"""The cells of an image: growing nuclei into them, and measuring each one, a slab at a time."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from skimage.segmentation import expand_labels

from ..compute.arrays import Array, Box
from ..compute.progress import Progress
from ..files.pyramid import boxes
from ..image.layout import FrameIndex, Layout
from ..image.lazy import Frames, is_lazy, load

_SLAB_PIXELS = 2**22


def grow_nuclei(nuclei: Any, layout: Layout, distance: float) -> Any:
    """Each pixel within `distance` of a nucleus gets the label of the nearest one in its frame."""
    steps = [layout.spacing["ZYX".index(axis)] if axis in "ZYX" else None for axis in layout.result_axes]
    grow = partial(_grow, steps=steps, distance=distance)
    if not is_lazy(nuclei):
        return grow(nuclei)
    depth = [
        min(math.ceil(distance / step), n) if step else 0 for step, n in zip(steps, nuclei.shape, strict=True)
    ]
    return nuclei.map_overlap(grow, depth=tuple(depth), boundary="none", dtype=nuclei.dtype)


def _grow(nuclei: Array, steps: list[float | None], distance: float) -> Array:
    grown = np.zeros_like(nuclei)
    frame = [1 if step is None else n for step, n in zip(steps, nuclei.shape, strict=True)]
    for box in boxes(nuclei.shape, frame):
        if nuclei[box].any():
            grown[box] = expand_labels(nuclei[box], distance, [step or 1.0 for step in steps])
    return grown


def lacks_depth(cells: Any, layout: Layout) -> bool:
    """Whether `cells` are outlines in a plane, which stand for every plane of a stack."""

    def fits(axes: str) -> bool:
        lengths = [layout.length(axis) for axis in layout.result_axes if axis in axes]
        return [n for n in lengths if n > 1] == [n for n in np.shape(cells) if n > 1]

    return not fits("TZYX") and not fits("ZYX")


def describe_cells(
    cells: Any, layout: Layout, *, flat: bool, fitted: Any, channels: Mapping[int, Frames], progress: Progress
) -> pd.DataFrame:
    """A row for each cell and frame: its position, size, mean intensities and whether it is cut.

    `cells` and `fitted` have the layout's `result_shape`. `fitted` is NaN where data are missing.
    """
    depth, height, width = layout.frame_shape
    slab = max(_SLAB_PIXELS // (height * width), 1), max(_SLAB_PIXELS // width, 1), width
    spatial = [axis for axis in layout.coordinates if axis in ("yx" if flat else "zyx")]
    parts = []
    for done, index in enumerate(layout.frames):
        for box in boxes(layout.frame_shape, slab):
            progress.step(done / len(layout.frames), "Measuring the cells")
            parts.append(_sums(cells, layout, index, box, spatial, fitted, channels))
    sums = pd.concat(parts).groupby(["t", "cell"], as_index=False).sum()
    table = sums[["t", "cell"]].assign(**{axis: sums[axis] / sums["pixels"] for axis in spatial})
    steps = dict(zip("tzyx", (layout.frame_interval or 0.0, *layout.spacing), strict=True))
    for axis in ["t"] * bool(layout.frame_interval and "t" in layout.coordinates) + spatial:
        table[f"{axis}_physical"] = table[axis] * steps[axis]
    table["cell_size"] = sums["pixels"] // (depth if flat else 1)
    table["physical_size"] = table["cell_size"] * math.prod(steps[axis] for axis in spatial)
    table["touches_edge"] = sums["cut"] > 0
    for channel in channels:
        table[f"mean_intensity_c{channel}"] = sums[f"light{channel}"] / sums[f"read{channel}"]
    return table


def _sums(
    cells: Any,
    layout: Layout,
    index: FrameIndex,
    box: Box,
    spatial: list[str],
    fitted: Any,
    channels: Mapping[int, Frames],
) -> pd.DataFrame:
    labels = load(layout.view(cells, index)[box])
    inside = np.nonzero(labels)
    group, names = pd.factorize(labels[inside].astype(np.int64))
    present = ~np.isnan(load(layout.view(fitted, index)[box])[inside])

    def total(values: Array) -> Array:
        return np.bincount(group, values, len(names))

    columns = {"t": index.t, "cell": names, "pixels": np.bincount(group, minlength=len(names))}
    cut = ~present
    for axis, at, start, length in zip("zyx", inside, box, layout.frame_shape, strict=True):
        if axis in spatial:
            position = at + start.start
            columns[axis] = total(position)
            cut |= (position == 0) | (position == length - 1)
    for channel, frames in channels.items():
        values = load(frames(FrameIndex(index.t, channel))[box])[inside]
        usable = present & np.isfinite(values)
        columns |= {f"light{channel}": total(np.where(usable, values, 0)), f"read{channel}": total(usable)}
    return pd.DataFrame(columns | {"cut": total(cut)})
