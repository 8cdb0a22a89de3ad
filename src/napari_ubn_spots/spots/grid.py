"""Walking over the pixels of a ZYX array: neighbours, distances and growing labels."""

import numpy as np
from numpy import uint64

from ..arrays import Array, Floats, Labels, Mask, Triple
from ..parallel import each_pixel, in_ranges, inlined, kernel, parallel_map


def neighbour_offsets(shape: tuple[int, ...]) -> Array:
    """How far along the flattened array each neighbour is, in the order of the bits of `link_flags`."""
    plane, line = shape[1] * shape[2], shape[2]
    return np.array([-plane, plane, -line, line, -1, 1])


@inlined
def find_root(parents: Labels, node: int) -> int:
    while parents[uint64(node)] != node:
        parents[uint64(node)] = parents[uint64(parents[uint64(node)])]
        node = parents[uint64(node)]
    return node


@kernel
def _grow_rows(start: int, stop: int, labels: Labels, in_depth: bool, out: Labels) -> None:
    depth, height, width = labels.shape
    for row in range(start, stop):
        z, y = row // height, row % height
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        front, back = (max(z - 1, 0), min(z + 1, depth - 1)) if in_depth else (z, z)
        for x in range(uint64(width)):
            out[z, y, x] = max(labels[z, up, x], labels[z, down, x], labels[front, y, x], labels[back, y, x])
        for x in range(uint64(width - 1)):
            out[z, y, x] = max(out[z, y, x], labels[z, y, x + uint64(1)])
        for x in range(uint64(width - 1)):
            out[z, y, x + uint64(1)] = max(out[z, y, x + uint64(1)], labels[z, y, x])
        for x in range(uint64(width)):
            out[z, y, x] = labels[z, y, x] if labels[z, y, x] else out[z, y, x]


def grow(labels: Labels, distance: int, steps: Triple) -> Labels:
    """Labels spread into the unlabelled pixels up to `distance` of the finest steps away."""
    for done in range(distance):
        grown, in_depth = np.empty_like(labels), (done + 1.5) // steps[0] > (done + 0.5) // steps[0]
        in_ranges(_grow_rows, len(labels) * labels.shape[1], labels.size, labels, bool(in_depth), grown)
        labels = grown
    return labels


@kernel
def _sweep_rows(start: int, stop: int, squares: Floats, step: float, along: float, out: Floats) -> None:
    """Shorten squared distances by paths across the rows of each plane, then along them if `along` > 0."""
    height, width = squares.shape[1:]
    line = np.empty(width, np.float32)
    for row in range(start, stop):
        z, y = row // height, row % height
        for x in range(uint64(width)):
            out[z, y, x] = squares[z, y, x]
        for offset in range(1, height):
            extra, open_pixels = np.float32((offset * step) ** 2), 0
            above, below = y - offset if y >= offset else y, y + offset if y + offset < height else y
            for x in range(uint64(width)):
                out[z, y, x] = min(out[z, y, x], min(squares[z, above, x], squares[z, below, x]) + extra)
                open_pixels += out[z, y, x] > extra
            if open_pixels == 0:
                break
        for x in range(uint64(width)):
            line[x] = out[z, y, x]
        for offset in range(1, width if along else 0):
            extra, open_pixels, shift = np.float32((offset * along) ** 2), 0, uint64(offset)
            for x in range(uint64(width - offset)):
                out[z, y, x] = min(out[z, y, x], line[x + shift] + extra)
            for x in range(uint64(width - offset)):
                out[z, y, x + shift] = min(out[z, y, x + shift], line[x] + extra)
            for x in range(uint64(width)):
                open_pixels += out[z, y, x] > extra
            if open_pixels == 0:
                break


def depth_inside(mask: Mask, steps: Triple, deepest: float = 128.0) -> Floats:
    """Each pixel's Euclidean distance from the outside of `mask`, in finest steps, up to `deepest`."""
    squares, (depth, height, width) = mask * np.float32(deepest**2), mask.shape
    out = np.empty_like(squares)
    if depth > 1:
        planes = (1, depth, height * width)
        in_ranges(_sweep_rows, depth, mask.size, squares.reshape(planes), steps[0], 0.0, out.reshape(planes))
        squares, out = out, squares
    in_ranges(_sweep_rows, depth * height, mask.size, squares, steps[1], steps[2], out)
    return np.sqrt(out, out=out)


def faces_between(labels: Labels, nonzero: bool = False) -> Array:
    """The flat indices of each pair of neighbours whose labels differ, and if asked are both `nonzero`."""
    flat, strides = labels.reshape(-1), neighbour_offsets(labels.shape)[1::2]

    def along(axis: int) -> Array:
        differs, stride = np.zeros(flat.size, bool), strides[axis]
        np.not_equal(flat[stride:], flat[:-stride], out=differs[:-stride])
        if nonzero:
            differs[:-stride] &= np.logical_and(flat[stride:], flat[:-stride])
        differs.reshape(labels.shape).swapaxes(axis, 0)[-1] = False
        first = np.flatnonzero(differs)
        return np.stack([first, first + stride], 1)

    axes = [axis for axis in range(3) if labels.shape[axis] > 1] or [0]
    return np.concatenate(parallel_map(along, axes, labels.size))


@kernel
def _look_up(start: int, stop: int, labels: Labels, out: Labels, table: Labels) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[i] = table[uint64(labels[i])]


def look_up(table: Array, labels: Labels) -> Labels:
    """`table[labels]`, without numpy's copy of the labels as 64-bit indices."""
    out = np.empty(labels.shape, np.int32)
    each_pixel(_look_up, (np.ascontiguousarray(labels), out), table.astype(np.int32))
    return out


def relabel(labels: Labels, kept: Mask) -> Labels:
    """The labels where `kept[label]`, numbered from 1 without gaps."""
    return look_up(np.cumsum(kept) * kept, labels)
