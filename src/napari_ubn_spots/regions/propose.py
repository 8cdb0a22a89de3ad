"""Propose: every set of pixels that a person might mark as one object, overlapping freely.

A rule here may lose time, never an object: the scorer decides. There are two sources on each octave.
Contours follow any shape, and are cut at their necks. Blobs, the basins of a difference of Gaussians,
follow valleys and need no common level, which suits crowds, and dim objects beside bright ones.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..compute.arrays import Array, Floats, Labels, Mask
from ..compute.filters import blur, local_maximum
from ..compute.parallel import in_ranges, parallel_map
from ..compute.resampling import halve, interpolate
from .contours import brightest_first, steep_areas
from .cuts import FEWEST_PIXELS, cut, cut_at_necks, slopes_of_peaks
from .octaves import Octave

_BLOB_RIM, BLOB_PEAK = 1.0, 3.6  # SDs that noise has in an octave's band
_TRIM = 0.1  # of a blob's peak; its zero lies outside the object
_LOWEST_CONTOUR, _GENTLEST_CONTOUR = 0.8, 0.25  # noise SDs above the floor, and noise SDs a pixel
# On the two finest octaves, and on those whose small objects a finer one has.
_FEWEST_PIXELS = FEWEST_PIXELS, 12
_SMALLEST_CUT = 20, 45  # likewise
_LARGEST_BLOB = 8.0  # its radius in pixels; the next octave has the larger ones
_THICKEST = 4.2  # area for each face of the outline; a disc has 0.39 of its radius
Part = tuple[Labels, Labels, Floats]
"""The `pixels`, `bounds` and `necks` of one source's readings."""


@dataclass(frozen=True)
class Readings:
    """Sets of an octave's pixels. Reading k has the flat indices `pixels[bounds[k, 0] : bounds[k, 1]]`."""

    octave: Octave
    pixels: Labels
    bounds: Array
    necks: Floats
    """For each, the saddles within it and to its neighbour: each as a share of the lower peak."""
    is_blob: Mask


def _floor(octave: Octave) -> Floats:
    """What is left of the image without anything thin enough for this octave: its opening."""
    by = tuple(2 if step < 1.5 else 1 for step in octave.steps)
    lows = -local_maximum(halve(octave.smooth, by), (0, 1, 1), -1)
    coarse = np.ascontiguousarray(lows[:, ::2, ::2])
    opened = local_maximum(-local_maximum(coarse, (0, 4, 4), -1), (0, 3, 3))
    return interpolate(interpolate(blur(opened, (0.0, 1.5, 1.5)), lows.shape), octave.smooth.shape)


def _contours(octave: Octave, is_coarsest: bool, negligible: float, sought: Mask, is_cut: bool) -> Part:
    """Objects too thin or too thick for this octave are left to the others, if there are any."""
    is_finest = octave.number == 1
    heights = octave.smooth - (octave.smooth.min() if is_coarsest else _floor(octave))
    lowest = max(_LOWEST_CONTOUR * octave.noise, negligible * (3 if is_finest else 1))
    above, noise = np.flatnonzero((heights > lowest) & sought), max(octave.noise, negligible)
    flat, in_plane = heights.reshape(-1), octave.dimensions == 2
    share = 1 if in_plane else 2 / (2 + 1 / octave.steps[0])
    limits = [
        _GENTLEST_CONTOUR * noise * (1 if in_plane else 0.8),
        6 if is_finest else 20,
        0 if is_finest else 0.9 * share,
        np.inf if is_coarsest else _THICKEST * share,
        1.9 if in_plane else 2.25,
    ]
    faces = np.repeat(1 / np.array(octave.steps), 2)
    pixels, starts = steep_areas(brightest_first(flat, above), flat, *octave.links, faces, np.array(limits))
    smallest = _SMALLEST_CUT[not is_finest] * (octave.dimensions - 1) if is_cut else flat.size + 1
    given = pixels, starts, heights, octave.steps, *octave.links, smallest
    bounds, necks = zip(*in_ranges(cut_at_necks, len(starts) - 1, 32 * len(pixels), *given), strict=True)
    return pixels, np.concatenate(bounds), np.concatenate(necks)


def _blobs(octave: Octave, sd: float, sought: Mask, largest: float) -> Part:
    flat, places, peak = octave.band.reshape(-1), np.full(sought.size, -1, np.int32), BLOB_PEAK * sd
    pixels = slopes_of_peaks(flat, sought.reshape(-1), *octave.links, peak, _BLOB_RIM * sd, places)
    bounds, necks = np.empty((len(pixels), 2), np.int32), np.empty((len(pixels), 2), np.float32)
    count = cut(pixels, flat[pixels], places, *octave.links, peak, _TRIM, bounds, necks)
    kept = np.flatnonzero(bounds[:count, 1] - bounds[:count, 0] <= largest)
    return pixels, bounds[kept], necks[kept]


def _at_rim(settled: Mask, octave: Octave, pixels: Labels, bounds: Array) -> Mask:
    """Whether four pixels from all through each reading lie next to what is `settled`."""
    samples = pixels[bounds[:, :1] + (np.diff(bounds) * [0.1, 0.4, 0.6, 0.9]).astype(int)]
    places, near = np.unravel_index(samples, settled.shape), np.zeros(samples.shape, bool)
    for axis, stride in enumerate(octave.links[1][1::2]):
        if reach := round(3 / octave.steps[axis]):
            near |= settled.take(samples - stride * np.minimum(places[axis], reach))
            near |= settled.take(samples + stride * np.minimum(settled.shape[axis] - 1 - places[axis], reach))
    return np.asarray(near.all(1))


def propose(
    octave: Octave,
    is_coarsest: bool,
    negligible: float = 0.0,
    settled: Mask | None = None,
    is_quick: bool = False,
) -> Readings:
    """The readings of one octave. The full resolution has blobs alone: contours would cost too much there.

    Nothing is proposed that noise of the SD `negligible` could have made, nor in or at the rim of what is
    `settled` already. A survey `is_quick`: it leaves contours uncut.
    """
    sought = octave.present if settled is None else octave.present & ~settled
    radius = np.inf if is_coarsest else _LARGEST_BLOB * (1 if octave.number else 0.75)
    largest = np.pi * radius**2 * (max(radius / octave.steps[0], 1))
    jobs = [partial(_blobs, octave, max(negligible / octave.noise, 1.0), sought, largest)]
    if octave.number:
        jobs.append(partial(_contours, octave, is_coarsest, negligible, sought, not is_quick))
    each, stretches, necks = zip(*parallel_map(lambda job: job(), jobs, 40 * sought.size), strict=True)
    counts, pixels = [len(some) for some in stretches], np.concatenate(each)
    bounds = np.concatenate(stretches) + np.cumsum([0, *map(len, each[:-1])]).repeat(counts)[:, None]
    kept = bounds[:, 1] - bounds[:, 0] >= _FEWEST_PIXELS[octave.number > 1]
    if settled is not None:
        kept &= ~_at_rim(settled, octave, pixels, bounds)
    return Readings(
        octave, pixels, bounds[kept], np.concatenate(necks)[kept], np.flatnonzero(kept) < counts[0]
    )
