"""The frame at full resolution and at each half of it, so that an object is judged where it is a few pixels
thick. Large and small objects then look alike, and cost alike."""

import math
import operator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Mask, Triple
from ..compute.filters import blur, in_pixels, same_noise_as
from ..compute.kernels import kernel
from ..compute.labels import neighbour_offsets
from ..compute.parallel import each_pixel
from ..compute.resampling import halve
from ..field.intervals import Posterior
from ..field.sweeps import link_flags
from ..image.frame import ALIGNMENT, Frame

_FINE, _BROAD = 0.7, 2.2  # pixels
_BAND, _FINEST_BAND = (1.25, 2.0), (1.2, 1.8)  # the SDs of a difference of Gaussians, in an octave's pixels
_SMALLEST_GRID = 8  # pixels along the longer side of a plane


@dataclass(frozen=True)
class Octave:
    """Standardised ZYX arrays on one grid, in which the objects sought are bright."""

    number: int
    sign: int
    """What the frame was multiplied by: -1 if the objects are dark."""
    factors: tuple[int, ...]
    """How many of the frame's pixels lie along each side of one of this grid's."""
    steps: Triple
    """In units of `2 ** number` of the frame's finest steps. Infinite in z for a plane."""
    noise: float
    """The SD of white noise that would average out as slowly as that of `values`."""
    present: Mask
    values: Floats
    smooth: Floats
    """The values denoised: on the two finest grids, with the edges that the field found kept sharp."""
    band: Floats
    """A difference of Gaussians, over the SD that the noise has in it."""
    field: tuple[Floats, Floats] | None = None
    """On those two grids, the posterior's median and SD. The SD rises where links are broken."""

    @property
    def dimensions(self) -> int:
        return 3 if len(self.values) > 1 else 2

    @cached_property
    def links(self) -> tuple[Array, Array]:
        """Flat `link_flags`, in which a missing pixel is no neighbour, and the offset of each neighbour."""
        flags = link_flags(self.present.shape)
        if not self.present.all():
            for axis in range(3):
                lines, absent = flags.swapaxes(axis, 0), (~self.present).swapaxes(axis, 0).view(np.uint8)
                lines[1:] -= absent[:-1] * np.uint8(1 << 2 * axis)
                lines[:-1] -= absent[1:] * np.uint8(2 << 2 * axis)
        return flags.reshape(-1), neighbour_offsets(flags.shape)


@kernel
def _add_detail(start: int, stop: int, smooth: Floats, fine: Floats, broad: Floats, variance: float) -> None:
    for i in range(uint64(start), uint64(stop)):
        detail = fine[i] - broad[i]
        smooth[i] += detail - detail * float32(variance) / (detail * detail + float32(variance))


def _denoised(values: Floats, median: Floats, variance: float, steps: Triple) -> Floats:
    """The values blurred, with the field's sharp detail put back.

    The field alone would not do: it flattens a faint object whose outline costs more than it explains.
    """
    wide = same_noise_as(_BROAD, steps)
    smooth = blur(values, wide)
    each_pixel(
        _add_detail, (smooth, blur(median, in_pixels(_FINE, steps)), blur(median, wide)), 1.2 * variance
    )
    return smooth


@lru_cache(256)
def _band_gain(sigmas: tuple[float, float], steps: Triple) -> float:
    """The SD that a difference of Gaussians leaves of unit white noise."""
    point = np.zeros((25 if np.isfinite(steps[0]) else 1, 25, 25), np.float32)
    point[len(point) // 2, 12, 12] = 1
    return float(np.linalg.norm(np.subtract(*(blur(point, in_pixels(sigma, steps)) for sigma in sigmas))))


def _band(values: Floats, sigmas: tuple[float, float], steps: Triple, noise: float) -> Floats:
    band, broad = (blur(values, in_pixels(sigma, steps)) for sigma in sigmas)
    band -= broad
    band *= float32(1 / (noise * _band_gain(sigmas, steps)))
    return band


def _halved(finer: Octave) -> Octave:
    z, y, x = by = tuple(2 if step < 1.5 else 1 for step in finer.steps)
    values, noise = halve(finer.values, by), finer.noise / math.sqrt(z * y * x)
    depth_step = finer.steps[0] * z / 2 if len(values) > 1 else np.inf
    steps = depth_step, finer.steps[1] * y / 2, finer.steps[2] * x / 2
    return Octave(
        finer.number + 1,
        finer.sign,
        tuple(map(operator.mul, finer.factors, by)),
        steps,
        noise,
        np.ones(values.shape, bool) if finer.present.all() else halve(finer.present, by) > 0.5,
        values,
        blur(values, same_noise_as(0.9, steps)),
        _band(values, _BAND, steps, noise),
    )


def _full_octave(frame: Frame, sign: int) -> Octave:
    """The frame's own grid, with nothing worked out yet. `sign` is 1 for bright objects and -1 for dark."""
    values = frame.values if sign > 0 else -frame.values
    y, x = (step if np.isfinite(step) else 1.0 for step in frame.steps[1:])
    steps = frame.steps[0], y, x
    return Octave(0, sign, (1, 1, 1), steps, frame.independent_sd, frame.present, values, values, values)


def plain_octaves(frame: Frame, sign: int) -> list[Octave]:
    """From half the resolution to the coarsest grid, without the field."""
    octaves = [_halved(_full_octave(frame, sign))]
    while len(octaves) < 2 or (
        2 ** len(octaves) < ALIGNMENT and max(octaves[-1].values.shape[1:]) >= 2 * _SMALLEST_GRID
    ):
        octaves.append(_halved(octaves[-1]))
    return octaves


def field_octaves(frame: Frame, posterior: Posterior, half: Octave) -> tuple[Octave, Octave]:
    """The two finest octaves as the field shows them. The finest has no band until `with_band`."""
    full, median = _full_octave(frame, half.sign), posterior.median()
    median = median if half.sign > 0 else np.negative(median, out=median)
    smooth = _denoised(full.values, median, posterior.least_variance, full.steps)
    halved = [halve(image, half.factors) for image in (smooth, median, posterior.sd)]
    return (
        replace(full, smooth=smooth, field=(median, posterior.sd)),
        replace(half, smooth=halved[0], field=(halved[1], halved[2])),
    )


def with_band(octave: Octave) -> Octave:
    """The finest octave's band is costly, so it is made only if that octave is read."""
    if octave.number:
        return octave
    return replace(octave, band=_band(octave.values, _FINEST_BAND, octave.steps, octave.noise))
