"""Writing an image as OME-Zarr 0.5, block by block, with a pyramid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from ..compute.arrays import Array, Box, Shape
from ..image.layout import Layout
from .stored import LONG_UNITS, short_unit

_CHUNK_PIXELS = 2**20
_COARSEST = 2**20  # pixels in a frame of the last level
_EVERY_CHUNK: Any = {"write_empty_chunks": True}
_AXIS_TYPES = {"T": "time", "C": "channel"}


def boxes(shape: Sequence[int], block: Sequence[int]) -> Iterator[Box]:
    """The blocks that cover `shape`."""
    cuts = [
        [slice(start, min(start + step, n)) for start in range(0, n, step)]
        for n, step in zip(shape, block, strict=True)
    ]
    return product(*cuts)


def stored_axes(layout: Layout) -> str:
    """The result's axes in the order that OME-Zarr and OME-TIFF demand."""
    return "".join(axis for axis in "TCZYX" if axis in layout.result_axes)


def to_stored(array: Any, layout: Layout) -> Any:
    """A view of one of a result's arrays, with `stored_axes`."""
    named = array[tuple(slice(None) if axis in "TCZYX" else 0 for axis in layout.result_axes)]
    order = [axis for axis in layout.result_axes if axis in "TCZYX"]
    return named.transpose([order.index(axis) for axis in stored_axes(layout)])


def from_stored(array: Any, layout: Layout) -> Any:
    """The inverse of `to_stored`."""
    named = array.transpose(
        [stored_axes(layout).index(axis) for axis in layout.result_axes if axis in "TCZYX"]
    )
    return named[tuple(slice(None) if axis in "TCZYX" else None for axis in layout.result_axes)]


def create_array(parent: zarr.Group, name: str, shape: Shape, dtype: Any, chunks: Shape, **more: Any) -> Any:
    """An array with checksums. Empty chunks are written too, so that a missing one shows as damage."""
    return parent.create_array(
        name,
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        compressors=[BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()],
        config=_EVERY_CHUNK,
        **more,
    )


def level_steps(layout: Layout) -> list[Shape]:
    """Each level's step in z, y and x. The finer axes are halved first, so that voxels tend to cubes."""
    shape, steps = np.array(layout.frame_shape), [np.ones(3, int)]
    while np.prod(np.ceil(shape / steps[-1])) > _COARSEST:
        size = np.where(shape > steps[-1], steps[-1] * np.array(layout.spacing), np.inf)
        steps.append(steps[-1] * np.where(size < 1.5 * size.min(), 2, 1))
    return [tuple(step.tolist()) for step in steps]


def _chunk_shape(shape: Shape, tile: Shape | None) -> Shape:
    """About a million pixels in z, y and x. Chunks divide `tile`, so that no two tiles share one."""
    chunks = list(shape if tile is None else map(min, shape, tile))
    while math.prod(chunks) > _CHUNK_PIXELS:
        free = [tile is None or tile[axis] >= shape[axis] or chunks[axis] % 2 == 0 for axis in range(3)]
        # A viewer reads planes, so chunks are flatter than they are wide.
        lengths = [n * weight * can for n, weight, can in zip(chunks, (8, 1, 1), free, strict=True)]
        lengths[0] *= chunks[0] > 1
        if not any(lengths):
            break
        axis = int(np.argmax(lengths))
        chunks[axis] = -(-chunks[axis] // 2)
    return tuple(chunks)


@dataclass(frozen=True)
class Pyramid:
    """The levels of one image. Each holds every second pixel of the one before, which suits labels too."""

    levels: list[Any]
    steps: list[Shape]

    def write(self, box: Box, values: Array, levels: int = 1) -> None:
        """Write a block to the first `levels` levels. It must start on a chunk's corner in each."""
        for array, steps in zip(self.levels[:levels], self.steps, strict=False):
            coarse = tuple(
                slice(cut.start // n, -(-cut.stop // n)) for cut, n in zip(box, steps, strict=True)
            )
            array[coarse] = values[tuple(slice(None, None, n) for n in steps)]

    def blocks(self, level: int, pixels: int = 0) -> list[Box]:
        """Blocks of whole chunks that cover `level`, each of one chunk or of up to `pixels` pixels."""
        shape, block = self.levels[level].shape, list(self.levels[level].chunks)
        for axis in reversed(range(len(block))):
            block[axis] = min(shape[axis], block[axis] * max(1, pixels // math.prod(block)))
        return list(boxes(shape, block))

    def coarsen(self, level: int, box: Box) -> None:
        """Fill a block of `level` from the level before."""
        ratios = [n // finer for n, finer in zip(self.steps[level], self.steps[level - 1], strict=True)]
        fine = tuple(slice(cut.start * n, cut.stop * n, n) for cut, n in zip(box, ratios, strict=True))
        self.levels[level][box] = self.levels[level - 1][fine]


def on_stored_axes(zyx: Sequence[Any], layout: Layout, other: Any = 1) -> tuple[Any, ...]:
    given = dict(zip("ZYX", zyx, strict=True))
    return tuple(given.get(axis, other) for axis in stored_axes(layout))


def multiscales(name: str, layout: Layout, unit: str | None, steps: list[Shape]) -> dict[str, Any]:
    """The OME metadata of an image."""
    long = {short: long for long, short in LONG_UNITS.items()}.get(short_unit(unit) or "")
    length = {"unit": long} if long else {}
    units = dict.fromkeys("ZYX", length) | {"T": {"unit": "second"} if layout.frame_interval else {}}
    axes = [
        {"name": axis.lower(), "type": _AXIS_TYPES.get(axis, "space")} | units.get(axis, {})
        for axis in stored_axes(layout)
    ]
    scales = [on_stored_axes(np.multiply(step, layout.spacing).tolist(), layout, 1.0) for step in steps]
    if stored_axes(layout)[0] == "T":
        scales = [(layout.frame_interval or 1.0, *scale[1:]) for scale in scales]
    datasets = [
        {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": list(scale)}]}
        for level, scale in enumerate(scales)
    ]
    return {"version": "0.5", "multiscales": [{"name": name, "axes": axes, "datasets": datasets}]}


def create_pyramid(
    group: zarr.Group, dtype: Any, layout: Layout, steps: list[Shape], tile: Shape | None = None
) -> Pyramid:
    """Empty levels in `group`. Tiles of an even shape `tile` can each write the first two by themselves."""
    lengths = dict(zip(layout.result_axes, layout.result_shape, strict=True))
    axes, levels = stored_axes(layout), []
    for level, step in enumerate(steps):
        frame = tuple(-(-n // by) for n, by in zip(layout.frame_shape, step, strict=True))
        part = tuple(-(-n // by) for n, by in zip(tile, step, strict=True)) if tile and level < 2 else None
        shape = tuple((lengths | dict(zip("ZYX", frame, strict=True)))[axis] for axis in axes)
        chunks = on_stored_axes(_chunk_shape(frame, part), layout)
        levels.append(
            create_array(group, str(level), shape, dtype, chunks, dimension_names=list(axes.lower()))
        )
    return Pyramid(levels, [on_stored_axes(step, layout) for step in steps])


def open_pyramid(group: Any, layout: Layout, steps: list[Shape]) -> Pyramid:
    """The levels that `create_pyramid` made, to write more of them."""
    levels = [group[str(level)].with_config(_EVERY_CHUNK) for level in range(len(steps))]
    return Pyramid(levels, [on_stored_axes(step, layout) for step in steps])
