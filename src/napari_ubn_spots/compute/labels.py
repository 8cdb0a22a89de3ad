"""Walking over the pixels of a ZYX array: neighbours, distances and growing labels."""

import numpy as np
from numpy import uint64

from .arrays import Array, Floats, Labels, Mask, Triple
from .kernels import inlined, kernel
from .parallel import each_pixel, in_ranges


def neighbour_offsets(shape: tuple[int, ...]) -> Array:
    """How far along the flattened array each neighbour is, in the order of the bits of `link_flags`."""
    plane, line = shape[1] * shape[2], shape[2]
    return np.array([-plane, plane, -line, line, -1, 1])


@inlined
def find_root(parents: Labels, node: int | np.int64) -> int:
    while parents[uint64(node)] != node:
        parents[uint64(node)] = parents[uint64(parents[uint64(node)])]
        node = parents[uint64(node)]
    return int(node)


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
        grown, in_depth = (
            np.empty(labels.shape, np.int32),
            (done + 1.5) // steps[0] > (done + 0.5) // steps[0],
        )
        in_ranges(_grow_rows, len(labels) * labels.shape[1], 2 * labels.size, labels, bool(in_depth), grown)
        labels = grown
    return labels


@kernel
def depth_in_box(inside: Floats, steps: Triple, deepest: float) -> Floats:
    """Each pixel's distance from the outside, up to `deepest`, in a small box of 1 inside and 0 outside.

    Each step away is tried for the whole box at once, since rows this short would not vectorise.
    """
    (depth, height, width), size = inside.shape, uint64(inside.size)
    given, work = inside.reshape(-1), np.empty((3, inside.size), np.float32)
    out, before, place = work[0], work[1], work[2]
    for i in range(size):
        out[i] = given[i] * np.float32(deepest * deepest)
    for axis, stride in enumerate((height * width, width, 1)):
        length, at = inside.shape[axis], uint64(0)
        for _ in range((1, depth, depth * height)[axis] if length > 1 else 0):
            for along in range(length):
                for _ in range(stride):
                    before[at], place[at], at = out[at], along, at + uint64(1)
        for offset in range(1, length):
            extra, shift, open_pixels = np.float32((offset * steps[axis]) ** 2), uint64(offset * stride), 0
            for i in range(size - shift):
                out[i] = min(out[i], before[i + shift] + extra if place[i + shift] > place[i] else out[i])
            for i in range(size - shift):
                j = i + shift
                out[j] = min(out[j], before[i] + extra if place[j] > place[i] else out[j])
            for i in range(size):
                open_pixels += out[i] > extra
            if open_pixels == 0:
                break
    for i in range(size):
        out[i] = np.sqrt(out[i])
    shaped: Floats = out.reshape(depth, height, width)
    return shaped


@kernel
def _look_up(start: int, stop: int, labels: Labels, out: Labels, table: Labels) -> None:
    for i in range(uint64(start), uint64(stop)):
        label = uint64(labels[i])
        out[i] = table[label if label < uint64(len(table)) else uint64(0)]


def look_up(table: Array, labels: Array, out: Array | None = None) -> Array:
    """`table[labels]` as int32 or float32, without numpy's copy of the labels as 64-bit indices.

    A label beyond the table counts as 0. `out` may be `labels`.
    """
    entries = table.astype(np.float32 if table.dtype.kind == "f" else np.int32, copy=False)
    out = np.empty(labels.shape, entries.dtype) if out is None else out
    each_pixel(_look_up, (np.ascontiguousarray(labels, np.int32), out.view(np.int32)), entries.view(np.int32))
    return out


def relabel(labels: Labels, kept: Mask) -> Labels:
    """The labels where `kept[label]`, numbered from 1 without gaps."""
    return look_up(np.cumsum(kept) * kept, labels)
