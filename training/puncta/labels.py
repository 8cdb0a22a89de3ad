"""Which candidates are the point sources of a specimen, and which of those a person would mark."""

import numpy as np
from scipy.spatial import KDTree

from napari_ubn_spots.compute.arrays import Array, Floats

from .specimens import Specimen

NOTHING, SPECK, SPOT = range(3)
_FURTHEST, _FURTHEST_PIXELS = 1.3, 1.4  # widths, and at least pixels
_WIDTH_ERROR = 0.9  # of the logarithm


def label(specimen: Specimen, positions: Floats, widths: Floats, evidence: Floats) -> Array:
    """`NOTHING`, `SPECK` or `SPOT` for each candidate. A source goes to the one most like it, spots first.

    `evidence` is each candidate's height in noise SDs, by a filter that matches it.
    """
    real = np.full(len(positions), NOTHING)
    if not len(positions) or not len(specimen.positions):
        return real
    squeeze = np.array([min(np.median(specimen.widths) / max(specimen.depth, 1), 1.5), 1, 1])
    nearest = list(range(1, min(len(positions), 5) + 1))
    gaps, rows = map(np.asarray, KDTree(positions * squeeze).query(specimen.positions * squeeze, nearest))
    # Smoothing and deconvolution change every spot's width alike.
    close = gaps < np.maximum(specimen.widths, 1.5)[:, None]
    strongest = rows[np.arange(len(rows)), (evidence[rows] * close).argmax(1)]
    ratios = (widths[strongest] / specimen.widths)[close.any(1)]
    seen = specimen.widths[:, None] * (np.clip(np.median(ratios), 0.6, 2.6) if len(ratios) else 1)
    errors = np.abs(np.log(widths[rows] / seen))
    allowed = (
        gaps < np.maximum(_FURTHEST * np.maximum(seen, specimen.widths[:, None]), _FURTHEST_PIXELS)
    ) & (errors < _WIDTH_ERROR)
    spots, ranks = np.nonzero(allowed)
    taken = set()
    for pair in np.lexsort(((gaps / seen + errors)[allowed], ~specimen.marked[spots])):
        spot, row = spots[pair], rows[spots[pair], ranks[pair]]
        if spot not in taken and not real[row]:
            taken.add(spot)
            real[row] = SPOT if specimen.marked[spot] else SPECK
    spots = np.flatnonzero(real == SPOT)
    real[spots[specimen.eye.overlooks(positions[spots], evidence[spots])]] = SPECK
    return real
