"""A frame as the spot stages see it: spots bright, illumination flattened, and smoothed for finding."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Floats, Mask, Triple
from ..compute.coarse import Coarse
from ..compute.filters import blur, in_pixels, local_maximum, same_noise_as
from ..compute.kernels import kernel
from ..compute.parallel import both, each_pixel, pixelwise
from ..compute.resampling import enlarge, halve, interpolate
from ..image.frame import Frame
from .opposite import opposite_objects
from .overview import Overview
from .trend import illumination

_FINE, _BROAD = 0.7, 2.2  # pixels
_LOWEST_OUTLINE = 0.2  # noise SDs above the background; ignoring what is lower saves most of the search


@dataclass(frozen=True)
class Scene:
    frame: Frame
    sign: int
    """1 for bright spots and -1 for dark ones. The other arrays are multiplied by it."""
    coarse: Coarse
    trend: Floats
    """On the coarse grid."""
    fit: Floats
    """The field's median without the trend, on the coarse grid."""
    usual: Floats
    """The level that most pixels nearby have, without the trend, on the coarse grid."""
    floor: Floats
    """Likewise, the level below which no outline can lie."""
    values: Floats
    """The frame's values without the trend."""
    guide: Floats
    """`values` blurred, with the sharp detail that the field found put back."""


@kernel
def _add_detail(start: int, stop: int, guide: Floats, fine: Floats, broad: Floats, variance: float) -> None:
    for i in range(uint64(start), uint64(stop)):
        detail = fine[i] - broad[i]
        guide[i] += detail - detail * float32(variance) / (detail * detail + float32(variance))


def _guide(values: Floats, median: Floats, variance: float, steps: Triple) -> Floats:
    """`Scene.guide`, in the place of `median`."""
    wide = same_noise_as(_BROAD, steps)
    fine, broad = blur(median, in_pixels(_FINE, steps)), blur(median, wide)
    each_pixel(_add_detail, (blur(values, wide, out=median), fine, broad), 1.2 * variance)
    return median


def _levels(
    fit: Floats, coarse: Coarse, noise: float, sign: int, overview: Overview
) -> tuple[Floats, Floats, Mask]:
    """The usual level and the floor, both with the trend, and the objects of the other polarity."""
    usual, opposite = opposite_objects(fit, coarse, noise, overview.background(sign))
    # Inside a large spot the local minimum is no floor. Noise has lowered the frame's percentile a little.
    floor = np.minimum(-local_maximum(fit[:, ::4, ::4], (0, 4, 4), -1), overview.lowest(sign) + 0.25 * noise)
    return usual, enlarge(floor + _LOWEST_OUTLINE * noise, (1, 4, 4), fit.shape), opposite


def build_scene(frame: Frame, median: Floats, variance: float, sign: int, overview: Overview) -> Scene:
    """`median` is the field's, which is overwritten, and `variance` that of its values far from any edge.

    The field alone is no guide: it flattens a faint object whose outline costs more than it explains.
    """
    coarse, noise = Coarse.of(frame.present, frame.steps), frame.independent_sd
    fit = halve(median, coarse.factors)
    trend, levels = both(
        lambda: illumination(blur(fit, in_pixels(0.7, coarse.steps)), coarse.present, coarse.steps, noise),
        lambda: _levels(fit if sign > 0 else -fit, coarse, noise, sign, overview),
        16 * fit.size,
    )
    usual, floor, opposite = levels
    values = interpolate(trend, median.shape)
    flatten = np.subtract if sign > 0 else lambda values, trend: trend - values
    pixelwise(flatten, median, values, out=median)
    pixelwise(flatten, frame.values, values, out=values)
    guide = _guide(values, median, variance, frame.steps)
    fit, trend = pixelwise(flatten, fit, trend, out=fit), trend if sign > 0 else -trend
    for level in (usual, floor):
        pixelwise(np.subtract, level, trend, out=level)
    if opposite.any():
        least = pixelwise(lambda there, level: np.where(there, level, -np.inf), opposite, usual)
        pixelwise(np.maximum, guide, enlarge(least, coarse.factors, guide.shape), out=guide)
        coarse = replace(coarse, present=coarse.present & ~opposite)
    return Scene(frame, sign, coarse, trend, fit, usual, floor, values, guide)
