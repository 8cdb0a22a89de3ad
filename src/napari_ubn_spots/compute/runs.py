"""Sums over the pixels of each label, which skip the background."""

from functools import cached_property

import numpy as np
from numpy import uint64

from .arrays import Array, Floats, Labels, Mask
from .coarse import Coarse
from .kernels import kernel
from .parallel import each_block, in_ranges


@kernel
def _run_totals(start: int, stop: int, bounds: Array, first: Floats, second: Floats, totals: Floats) -> None:
    """The sum over each run of `first`, times `second` unless that is empty."""
    for run in range(start, stop):
        total = 0.0
        for i in range(uint64(bounds[0, run]), uint64(bounds[1, run])):
            total += first[i] * second[i] if len(second) else first[i]
        totals[run] = total


@kernel
def _mark_positive(bounds: Array, labels: Array, values: Floats, found: Mask) -> None:
    for run, label in enumerate(labels):
        for i in range(bounds[0, run], 0 if found[label] else bounds[1, run]):
            found[label] |= values[i] > 0


@kernel
def _moments(bounds: Array, labels: Array, shape: tuple[int, ...], out: Floats) -> None:
    """Add to each label's row its pixels' sums of z, y and x."""
    for run in range(len(labels)):
        row, x = divmod(uint64(bounds[0, run]), uint64(shape[2]))
        z, y = divmod(row, uint64(shape[1]))
        sums, length = out[labels[run]], bounds[1, run] - bounds[0, run]
        sums[0] += length * z
        sums[1] += length * y
        sums[2] += length * (x + (length - 1) / 2)


@kernel
def _cover(
    start: int, stop: int, bounds: Array, chosen: Mask, shape: tuple[int, ...], factors: Array, out: Labels
) -> None:
    for run in range(start, stop):
        if chosen[run]:
            row, x = divmod(bounds[0, run], shape[2])
            z, y = divmod(row, shape[1])
            for column in range(x // factors[2], (x + bounds[1, run] - bounds[0, run] - 1) // factors[2] + 1):
                out[z // factors[0], y // factors[1], column] = 1


class Runs:
    """A label image as runs of pixels along x. Results are indexed by label, from 0 to `count`."""

    def __init__(self, labels: Labels, count: int) -> None:
        self.shape, self.count = labels.shape, count
        flat, width = labels.reshape(-1), labels.shape[2]

        def find(block: slice) -> tuple[Array, Array]:
            part = flat[block]
            changes = np.empty(len(part) + 1, bool)
            np.not_equal(part[1:], part[:-1], out=changes[1:-1])
            changes[0] = changes[-block.start % width :: width] = changes[-1] = True
            cuts = np.flatnonzero(changes)
            owners = part[cuts[:-1]]
            inside = np.flatnonzero(owners > 0)
            return np.stack([cuts[inside], cuts[inside + 1]]) + block.start, owners[inside]

        bounds, owners = zip(*each_block(find, flat.size), strict=True)
        self.bounds, self.labels = np.concatenate(bounds, 1), np.concatenate(owners, dtype=np.intp)
        self.sizes: Floats = np.asarray(
            np.bincount(self.labels, self.bounds[1] - self.bounds[0], count + 1), float
        )

    @cached_property
    def centres(self) -> list[Floats]:
        sums = np.zeros((self.count + 1, 3))
        _moments(self.bounds, self.labels, self.shape, sums)
        return list(sums.T / np.maximum(self.sizes, 1))

    def sum(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Each label's sum of float32 `values`, or of their products with `weights`."""
        second = np.empty(0, np.float32) if weights is None else weights.reshape(-1)
        totals = np.empty(len(self.labels))
        in_ranges(_run_totals, len(totals), 24 * len(totals), self.bounds, values.reshape(-1), second, totals)
        return np.asarray(np.bincount(self.labels, totals, self.count + 1), float)

    def any_positive(self, values: Floats) -> Mask:
        found = np.zeros(self.count + 1, bool)
        _mark_positive(self.bounds, self.labels, values.reshape(-1), found)
        return found

    def mean(self, values: Floats) -> Floats:
        return self.sum(values) / np.maximum(self.sizes, 1)

    def cover(self, chosen: Mask, coarse: Coarse) -> Labels:
        """On the coarse grid, 1 where a block holds a pixel of a `chosen` label."""
        out, count = np.full(coarse.present.shape, 0, np.int32), len(self.labels)
        given = self.bounds, chosen[self.labels], self.shape, np.array(coarse.factors)
        in_ranges(_cover, count, 24 * count, *given, out)
        return out
