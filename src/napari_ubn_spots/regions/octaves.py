"""The frame at full resolution and at each half of it, so that an object is judged where it is a few pixels
thick. Large and small objects then look alike, and cost alike."""

from dataclasses import dataclass
from functools import cached_property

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
    median: Floats
    spread: Floats
    """The field's posterior median and SD. The SD rises where links are broken."""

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


def _halved(finer: Octave, with_field: bool) -> Octave:
    z, y, x = by = tuple(2 if step < 1.5 else 1 for step in finer.steps)
    values = halve(finer.values, by)
    depth_step = finer.steps[0] * z / 2 if len(values) > 1 else np.inf
    steps = depth_step, finer.steps[1] * y / 2, finer.steps[2] * x / 2
    is_sharp = with_field and finer.number == 0
    smooth = halve(finer.smooth, by) if is_sharp else blur(values, same_noise_as(0.9, steps))
    return Octave(
        finer.number + 1,
        finer.sign,
        tuple(np.multiply(finer.factors, by).tolist()),
        steps,
        finer.noise / float(np.sqrt(np.prod(by))),
        np.ones(values.shape, bool) if finer.present.all() else halve(finer.present, by) > 0.5,
        values,
        smooth,
        *((halve(finer.median, by), halve(finer.spread, by)) if with_field else (smooth, smooth)),
    )


def build_octaves(frame: Frame, posterior: Posterior | None, sign: int) -> list[Octave]:
    """From the finest grid to the coarsest. `sign` is 1 for bright objects and -1 for dark ones.

    Without a posterior, as in the calibration, the full resolution is left out.
    """
    y, x = (step if np.isfinite(step) else 1.0 for step in frame.steps[1:])
    values, steps = frame.values if sign > 0 else -frame.values, (frame.steps[0], y, x)
    smooth = median = spread = values
    if posterior is not None:
        median, spread = posterior.median(), posterior.sd
        median = median if sign > 0 else np.negative(median, out=median)
        smooth = _denoised(values, median, posterior.least_variance, steps)
    octaves = [
        Octave(0, sign, (1, 1, 1), steps, frame.independent_sd, frame.present, values, smooth, median, spread)
    ]
    while len(octaves) < 3 or (
        2 ** len(octaves) <= ALIGNMENT and max(octaves[-1].values.shape[1:]) >= 2 * _SMALLEST_GRID
    ):
        octaves.append(_halved(octaves[-1], posterior is not None))
    return octaves[posterior is None :]
