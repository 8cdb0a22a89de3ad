"""Cutting a frame into tiles, each fitted in a window that overlaps its neighbours."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...compute.arrays import Array, Box, Shape
from ...files.pyramid import boxes
from ...image.frame import ALIGNMENT
from ...image.layout import Layout

_WIDEST_HALO = 128


@dataclass(frozen=True)
class Tiling:
    """Lengths are in z, y and x. Bounds are arrays of two rows: the first pixel, and one past the last."""

    frame: Shape
    tile: Shape
    halo: Shape

    @property
    def cores(self) -> list[Array]:
        return [bounds_of(box) for box in boxes(self.frame, self.tile)]

    @property
    def window(self) -> Array:
        """The shape of the largest window."""
        return np.asarray(np.minimum(self.frame, np.add(self.tile, 2 * np.array(self.halo))))

    def around(self, bounds: Array, reach: Array | None = None) -> Array:
        """A window for `bounds` with the halo, or with `reach` on each side."""
        wide = bounds + [[-1], [1]] * np.array(self.halo if reach is None else reach)
        wide[0] -= wide[0] % ALIGNMENT
        wide[1] += wide[1] % 2
        return np.asarray(np.clip(wide, 0, self.frame))

    def gaps(self, bounds: Array, outer: Array) -> Array:
        """How far `bounds` stay from each side of `outer`. The frame's own edges are infinitely far."""
        is_edge = outer == np.array([[0, 0, 0], self.frame])
        return np.where(is_edge, np.inf, (bounds - outer) * [[1], [-1]])

    def tiles_under(self, bounds: Array) -> list[int]:
        """The positions in `cores` of the tiles that `bounds` touch."""
        counts = -(-np.array(self.frame) // self.tile)
        ranges = map(range, bounds[0] // self.tile, (bounds[1] - 1) // self.tile + 1)
        return [int(np.ravel_multi_index(place, counts)) for place in product(*ranges)]


def bounds_of(box: Box) -> Array:
    return np.array([[cut.start for cut in box], [cut.stop for cut in box]])


def box_of(bounds: Array, within: Array | None = None) -> Box:
    """The slices that take `bounds` out of the frame, or out of an array that covers `within`."""
    return tuple(map(slice, *(bounds if within is None else bounds - within[0]).tolist()))


def common(first: Array, second: Array) -> Array:
    """The bounds of the intersection, which may be empty."""
    start = np.maximum(first[0], second[0])
    return np.array([start, np.maximum(start, np.minimum(first[1], second[1]))])


def plan_tiles(layout: Layout, pixels: int, chunks: int | tuple[int, ...] | None = None) -> Tiling:
    """Tiles of about `chunks`, or else those with the least overlap whose windows have at most `pixels`."""
    frame = layout.frame_shape
    if chunks is not None:
        sizes = layout.to_zyx(tuple(np.atleast_1d(chunks)), "chunks")
        if min(sizes) < 1:
            raise ValueError(f"chunks={chunks!r} must be at least 1")
        tile = tuple(ALIGNMENT * math.ceil(size / ALIGNMENT) for size in sizes)
        return Tiling(frame, tile, _halo(layout, pixels))
    halo = _halo(layout, pixels)
    choices = np.meshgrid(*(_lengths(n, pixels) for n in frame), indexing="ij", sparse=True)
    window = math.prod(np.minimum(n, tile + 2.0 * h) for n, tile, h in zip(frame, choices, halo, strict=True))
    work = math.prod(n + 2.0 * h * ((n - 1) // tile) for n, tile, h in zip(frame, choices, halo, strict=True))
    best = np.unravel_index(np.argmin(np.where(window <= pixels, work, np.inf)), np.shape(work))
    return Tiling(frame, tuple(int(tile.flat[at]) for tile, at in zip(choices, best, strict=True)), halo)


def _lengths(length: int, pixels: int) -> Array:
    """Tile lengths that cut `length` into about equal parts."""
    wanted = np.geomspace(ALIGNMENT, max(min(length, pixels), ALIGNMENT), 96)
    return np.unique(ALIGNMENT * np.ceil(length / np.ceil(length / wanted - 1e-9) / ALIGNMENT)).astype(int)


def _halo(layout: Layout, pixels: int) -> Shape:
    """Wide where that is cheap. It need not hold a whole spot: those that no window holds are refitted."""
    depth = layout.frame_shape[0]
    side = math.sqrt(pixels / min(depth, pixels ** (1 / 3)))
    across = (
        _WIDEST_HALO
        if depth == 1
        else int(np.clip(side / 12 // ALIGNMENT * ALIGNMENT, ALIGNMENT, _WIDEST_HALO))
    )
    return ALIGNMENT, across, across
