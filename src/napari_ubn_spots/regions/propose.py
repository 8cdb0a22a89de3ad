"""Propose: every set of pixels that a person might mark as one object, overlapping freely.

A rule here may lose time, never an object: the scorer decides. There are two sources on each octave.
Contours follow any shape, and are cut at their necks. Blobs, the basins of a difference of Gaussians,
follow valleys and need no common level, which suits crowds, and dim objects beside bright ones.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise

import numpy as np

from ..compute.arrays import Array, Floats, Labels, Mask, Triple
from ..compute.filters import blur, in_pixels, local_maximum
from ..compute.parallel import parallel_map
from ..compute.resampling import halve, interpolate
from .contours import brightest_first, steep_areas
from .cuts import Stretch, cut, cut_at_necks
from .octaves import Octave

_BLURS = 1.2, 1.7, 2.4, 3.4  # pixels of the octave; the finest serves the finest octave alone
_BLOB_RIM, _BLOB_PEAK = 1.0, 3.6  # SDs that noise has in a difference of Gaussians
_TRIM = 0.1  # of a blob's peak; its zero lies outside the object
_LOWEST_CONTOUR, _GENTLEST_CONTOUR = 0.8, 0.25  # noise SDs above the floor, and noise SDs a pixel
_FEWEST_PIXELS = 4, 12  # on the two finest octaves, and on those whose small objects a finer one has
_THICKEST = 5.0  # area for each face of the outline; a disc has 0.39 of its radius


@dataclass(frozen=True)
class Readings:
    """Sets of an octave's pixels. Reading k has the flat indices `pixels[bounds[k, 0] : bounds[k, 1]]`."""

    octave: Octave
    pixels: Labels
    bounds: Array
    necks: Floats
    """For each, the saddles within it and to its neighbour: see `Stretch`."""
    blur: Floats
    """For a blob, the SD of its finer Gaussian. For a contour, 0."""
    band: Floats
    """An image: the middle difference of Gaussians."""


@lru_cache(256)
def band_gain(fine: float, broad: float, steps: Triple) -> float:
    """The SD that a difference of Gaussians leaves of unit white noise."""
    point = np.zeros((25 if np.isfinite(steps[0]) else 1, 25, 25), np.float32)
    point[len(point) // 2, 12, 12] = 1
    return float(np.linalg.norm(blur(point, in_pixels(fine, steps)) - blur(point, in_pixels(broad, steps))))


def middle_band_sd(octave: Octave) -> float:
    """The SD of noise in `Readings.band`."""
    return octave.noise * band_gain(_BLURS[1], _BLURS[2], octave.steps)


def _floor(octave: Octave) -> Floats:
    """What is left of the image without anything thin enough for this octave: its opening."""
    by = tuple(2 if step < 1.5 else 1 for step in octave.steps)
    lows = -local_maximum(halve(octave.smooth, by), (0, 1, 1), -1)
    coarse = np.ascontiguousarray(lows[:, ::2, ::2])
    opened = local_maximum(-local_maximum(coarse, (0, 4, 4), -1), (0, 3, 3))
    return interpolate(interpolate(blur(opened, (0.0, 1.5, 1.5)), lows.shape), octave.smooth.shape)


def _contours(
    octave: Octave, is_finest: bool, is_coarsest: bool, negligible: float, sought: Mask
) -> tuple[Labels, list[Stretch]]:
    """Objects too thin or too thick for this octave are left to the others, if there are any."""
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
        1.5 if in_plane else 1.7,
    ]
    faces = np.repeat(1 / np.array(octave.steps), 2)
    pixels, starts = steep_areas(brightest_first(flat, above), flat, *octave.links, faces, np.array(limits))
    return pixels, cut_at_necks(pixels, starts, heights, octave.steps, *octave.links)


def _blobs(octave: Octave, band: Floats, sd: float, sought: Mask) -> tuple[Labels, list[Stretch]]:
    # Most pixels above the rim are noise, far from any peak that counts.
    near_peak = local_maximum(band * sought, (round(3 / octave.steps[0]), 3, 3)) > _BLOB_PEAK * sd
    pixels = np.flatnonzero((band > _BLOB_RIM * sd) & sought & near_peak).astype(np.int32)
    places = np.full(band.size, -1, np.int32)
    return pixels, cut(pixels, band.take(pixels), places, *octave.links, _BLOB_PEAK * sd, _TRIM)


def _at_rim(settled: Mask, octave: Octave, pixels: Labels, bounds: Array) -> Mask:
    """Whether four pixels from all through each reading lie next to what is `settled`."""
    near = local_maximum(settled.astype(np.float32), (round(3 / octave.steps[0]), 3, 3))
    samples = bounds[:, :1] + (np.diff(bounds) * [0.1, 0.4, 0.6, 0.9]).astype(int)
    return np.asarray(near.take(pixels[samples]).all(1))


def propose(
    octave: Octave, octaves: list[Octave], negligible: float = 0.0, settled: Mask | None = None
) -> Readings:
    """The readings of one of the `octaves`. The finest has blobs alone: contours would cost too much there.

    Nothing is proposed that noise of the SD `negligible` could have made, nor in or at the rim of what is
    `settled` already.
    """
    rank, noise = octave.number - octaves[0].number, max(octave.noise, negligible)
    sought = octave.present if settled is None else octave.present & ~settled
    sigmas = _BLURS[rank > 0 :]
    blurred = (blur(octave.values, in_pixels(sigma, octave.steps)) for sigma in sigmas)
    bands = [np.subtract(fine, broad, out=fine) for fine, broad in pairwise(blurred)]
    jobs = (
        {0.0: partial(_contours, octave, rank == 1, octave is octaves[-1], negligible, sought)}
        if rank
        else {}
    )
    for (fine, broad), band in zip(pairwise(sigmas), bands, strict=True):
        jobs[fine] = partial(_blobs, octave, band, noise * band_gain(fine, broad, octave.steps), sought)
    each, stretches = zip(*parallel_map(lambda job: job(), jobs.values(), 32 * sought.size), strict=True)
    counts, pixels = [len(some) for some in stretches], np.concatenate(each)
    table = np.fromiter(chain.from_iterable(chain(*stretches)), float).reshape(-1, 4)
    bounds = table[:, :2].astype(int) + np.cumsum([0, *map(len, each[:-1])]).repeat(counts)[:, None]
    kept = bounds[:, 1] - bounds[:, 0] >= _FEWEST_PIXELS[octave.number > 1]
    if settled is not None:
        kept &= ~_at_rim(settled, octave, pixels, bounds)
    sources = np.repeat(list(jobs), counts)
    return Readings(octave, pixels, bounds[kept], table[kept, 2:], sources[kept], bands[-2])
