"""How well sets of pixels match the labelled objects."""

import numpy as np

from napari_ubn_spots.compute.arrays import Array, Floats, Labels
from napari_ubn_spots.compute.kernels import kernel
from napari_ubn_spots.regions.propose import Readings

_LEAST_SWALLOWED = 0.06  # of the set of pixels


@kernel
def _best_matches(owners: Labels, bounds: Array, sizes: Array) -> tuple[Floats, Array]:
    overlaps, held, shared = np.zeros(len(bounds)), np.zeros(len(bounds), np.int64), np.zeros(len(sizes))
    for number in range(len(bounds)):
        own = owners[bounds[number, 0] : bounds[number, 1]]
        for label in own:
            shared[label] += 1
        for label in own:
            if label and shared[label]:
                overlap = shared[label] / (len(own) + sizes[label] - shared[label])
                overlaps[number] = max(overlaps[number], overlap)
                held[number] += shared[label] > max(sizes[label] / 2, _LEAST_SWALLOWED * len(own))
            shared[label] = 0
    return overlaps, held


def match_readings(readings: Readings, truth: Labels) -> tuple[Floats, Array]:
    """Each reading's IoU with the object that it matches best, and how many objects lie mostly in it."""
    shape, factors = readings.octave.values.shape, readings.octave.factors
    centres = (
        np.minimum(np.arange(n) * by + by // 2, most - 1)
        for n, by, most in zip(shape, factors, truth.shape, strict=True)
    )
    coarse = truth[np.ix_(*centres)].ravel()
    return _best_matches(coarse[readings.pixels], readings.bounds, np.bincount(coarse))


def match_labels(labels: Labels, count: int, truth: Labels) -> tuple[Floats, Array]:
    """For the labels 1 to `count`, the IoU with the best matching object, and that object's label."""
    sizes, pixels = np.bincount(truth.ravel()), np.flatnonzero(labels)
    pairs = labels.take(pixels).astype(int) * len(sizes) + truth.take(pixels)
    shared = np.bincount(pairs, minlength=(count + 1) * len(sizes)).reshape(count + 1, -1)[1:]
    overlaps = shared / np.maximum(shared.sum(1, keepdims=True) + sizes - shared, 1)
    overlaps[:, 0] = 0
    return overlaps.max(1), overlaps.argmax(1)
