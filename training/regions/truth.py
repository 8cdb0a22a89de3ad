"""How well sets of pixels match the labelled objects."""

import numpy as np

from napari_ubn_spots.compute.arrays import Array, Floats, Labels
from napari_ubn_spots.compute.kernels import kernel
from napari_ubn_spots.regions.propose import Readings


@kernel
def _best_matches(owners: Labels, bounds: Array, sizes: Array) -> tuple[Floats, Array]:
    overlaps, matches, shared = np.zeros(len(bounds)), np.zeros(len(bounds), np.int64), np.zeros(len(sizes))
    for number in range(len(bounds)):
        own = owners[bounds[number, 0] : bounds[number, 1]]
        for label in own:
            shared[label] += 1
        for label in own:
            overlap = shared[label] / (len(own) + sizes[label] - shared[label])
            if label and overlap > overlaps[number]:
                overlaps[number], matches[number] = overlap, label
            shared[label] = 0
    return overlaps, matches


def match_readings(readings: Readings, truth: Labels) -> tuple[Floats, Array]:
    """Each reading's IoU with the object that it matches best, and that object's label."""
    shape, factors = readings.octave.values.shape, readings.octave.factors
    centres = (
        np.minimum(np.arange(n) * by + by // 2, most - 1)
        for n, by, most in zip(shape, factors, truth.shape, strict=True)
    )
    coarse = truth[np.ix_(*centres)].ravel()
    return _best_matches(coarse[readings.pixels], readings.bounds, np.bincount(coarse))


def match_labels(labels: Labels, count: int, truth: Labels) -> tuple[Floats, Array]:
    """The same for the labels 1 to `count` of an image."""
    pixels = np.flatnonzero(labels)
    pixels = pixels[np.argsort(labels.take(pixels), kind="stable")]
    cuts = np.searchsorted(labels.take(pixels), np.arange(1, count + 2))
    return _best_matches(truth.take(pixels), np.stack([cuts[:-1], cuts[1:]], 1), np.bincount(truth.ravel()))
