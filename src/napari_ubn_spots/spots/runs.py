"""Sums over the pixels of each label, and painting by label, that skip the background."""

import numpy as np
from numpy import uint64

from ..arrays import Array, Floats, Labels
from ..parallel import in_ranges, kernel


@kernel
def _run_totals(start: int, stop: int, bounds: Array, first: Floats, second: Floats, totals: Floats) -> None:
    """The sum over each run of `first`, times `second` unless that is empty."""
    for run in range(start, stop):
        total = 0.0
        for i in range(uint64(bounds[0, run]), uint64(bounds[1, run])):
            total += first[i] * second[i] if len(second) else first[i]
        totals[run] = total


@kernel
def _paint_runs(start: int, stop: int, bounds: Array, colours: Floats, out: Floats) -> None:
    for run in range(start, stop):
        for i in range(uint64(bounds[0, run]), uint64(bounds[1, run])):
            out[i] = colours[run]


class Runs:
    """A label image as runs of pixels along x. Results are indexed by label, from 0 to `count`."""

    def __init__(self, labels: Labels, count: int) -> None:
        self.shape, self.count = labels.shape, count
        flat = labels.reshape(-1)
        changes = np.ones(flat.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:-1])
        changes[:: labels.shape[2]] = True
        cuts = np.flatnonzero(changes)
        inside = np.flatnonzero(flat[cuts[:-1]] > 0)
        self.bounds = np.stack([cuts[inside], cuts[inside + 1]])
        self.labels = flat[self.bounds[0]].astype(np.intp)
        self.lengths = self.bounds[1] - self.bounds[0]
        self.sizes = self.per_label(self.lengths)

    def per_label(self, of_runs: Array) -> Floats:
        return np.asarray(np.bincount(self.labels, of_runs, self.count + 1), float)

    def sum(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Each label's sum of float32 `values`, or of their products with `weights`."""
        totals = np.empty(len(self.labels))
        second = np.empty(0, np.float32) if weights is None else weights.reshape(-1)
        in_ranges(_run_totals, len(totals), 8 * len(totals), self.bounds, values.reshape(-1), second, totals)
        return self.per_label(totals)

    def mean(self, values: Floats) -> Floats:
        return self.sum(values) / np.maximum(self.sizes, 1)

    def paint(self, of_labels: Array, background: float = 0.0) -> Floats:
        """A float32 image with each label's value in its pixels."""
        out, colours = np.full(self.shape, background, np.float32), of_labels.astype(np.float32)[self.labels]
        in_ranges(_paint_runs, len(colours), 8 * len(colours), self.bounds, colours, out.reshape(-1))
        return out

    def centres(self) -> list[Floats]:
        z, y, x = np.unravel_index(self.bounds[0], self.shape)
        middles = z, y, x + (self.lengths - 1) / 2
        return [self.per_label(middle * self.lengths) / np.maximum(self.sizes, 1) for middle in middles]
