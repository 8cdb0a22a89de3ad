"""First guesses at sources: the filter's peaks, saturated areas, and the halves of elongated sources."""

import numpy as np
from scipy import ndimage

from ..compute.arrays import Array, Floats
from .contrast import SpotFilter, find_peaks
from .model import Optics, Signal, Sources, new_sources
from .refine import tree_of

_WIDEST_PLATEAU = 5.0  # widths; a saturated area of greater radius is background
_LEAST_TO_SPLIT = 9.0  # in SDs of the background; the shape of a weaker source is mostly noise
_ELONGATED = 0.7  # squared widths; what two sources 1.7 widths apart add to the variance along their axis


def at_peaks(
    contrast: Floats, scale: Floats, residual: Floats, polarity: str, least: float, optics: Optics
) -> Sources:
    """A source at each peak of `contrast`, the filtered `residual`, whose evidence passes `least`."""
    where = find_peaks(contrast, polarity, least)
    heights = contrast[where]
    seeds = new_sources(
        np.column_stack(where), heights / (scale[where] * SpotFilter(optics).response), optics
    )
    seeds["background"], seeds["evidence"] = residual[where] - seeds["amplitude"], np.abs(heights)
    if polarity != "both":
        return seeds
    # The filter draws a ring of the opposite sign round every spot.
    pairs = tree_of(seeds, optics).query_pairs(2 + 1.5 * optics.surround, output_type="ndarray")
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    return np.delete(seeds, pairs[heights[pairs[:, 1]] / heights[pairs[:, 0]] < -2, 0])


def at_plateaus(signal: Signal, optics: Optics) -> Sources:
    """A source for each small saturated area, whose flat top has no single peak."""
    if len(signal.saturated) < 4:
        return new_sources(np.empty((0, 3)), np.empty(0), optics)
    areas = ndimage.label(signal.values >= signal.ceiling)[0].flat[signal.saturated] - 1
    points, sizes = np.unravel_index(signal.saturated, signal.values.shape), np.bincount(areas)
    centres = np.column_stack([np.bincount(areas, axis) / sizes for axis in points])
    squares = (((np.column_stack(points) - centres[areas]) / optics.unit) ** 2).sum(1)
    radii = np.sqrt(np.bincount(areas, squares) / sizes * (1 + 2 / optics.dims))  # of a ball like the area
    spots = (radii > 1) & (radii < _WIDEST_PLATEAU)
    return new_sources(centres[spots], signal.ceiling * np.exp(np.minimum(radii[spots], 3) ** 2 / 2), optics)


def halves(sources: Sources, shape: tuple[int, ...], optics: Optics) -> tuple[Array, Sources]:
    """The rows of the sources that are clearly longer one way than another, and two sources for each."""
    first = 3 - optics.dims
    rows = np.flatnonzero(sources["evidence"] > _LEAST_TO_SPLIT * optics.roughness)
    moments = np.nan_to_num(sources["shape"][rows, first:, first:], posinf=0, neginf=0)
    least = _ELONGATED + 3 * optics.roughness / sources["evidence"][rows]
    # A bound on the eigenvalues' range saves working them out for most sources.
    uneven = (moments**2).sum((1, 2)) - np.einsum("kii->k", moments) ** 2 / optics.dims > least**2 / 2
    variances, directions = np.linalg.eigh(moments[uneven])
    excess = variances[:, -1] - np.maximum(variances[:, 0], 0.8)
    long = excess > least[uneven]
    rows, offsets = rows[uneven][long], np.zeros((np.count_nonzero(long), 3))
    offsets[:, first:] = directions[long, :, -1] * np.sqrt(np.minimum(excess[long, None], 3))
    parents = sources[np.tile(rows, 2)]
    positions = parents["position"] + np.concatenate([offsets, -offsets]) * optics.unit
    children = new_sources(np.clip(positions, 0, np.subtract(shape, 1)), 0.8 * parents["amplitude"], optics)
    children["background"] = parents["background"]
    return rows, children
