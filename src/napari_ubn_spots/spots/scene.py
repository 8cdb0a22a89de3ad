"""A frame as the spot stages see it: spots bright, illumination flattened, and smoothed for finding."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, uint64

from ..arrays import Floats
from ..image.filters import blur, in_pixels, local_maximum, same_noise_as
from ..image.frame import Frame
from ..image.pyramid import enlarge, halve, interpolate
from ..parallel import each_pixel, kernel
from .coarse import Coarse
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


def _local_minimum(fit: Floats) -> Floats:
    return enlarge(-local_maximum(-fit[:, ::4, ::4], (0, 4, 4)), (1, 4, 4), fit.shape)


def build_scene(frame: Frame, median: Floats, variance: float, sign: int, overview: Overview) -> Scene:
    """`median` is the field's, which is overwritten, and `variance` that of its values far from any edge.

    The field alone is no guide: it flattens a faint object whose outline costs more than it explains.
    """
    coarse = Coarse.of(frame.present, frame.steps)
    fit = halve(median, coarse.factors)
    smooth = blur(fit, in_pixels(0.7, coarse.steps))
    trend = illumination(smooth, coarse.present, coarse.steps, frame.independent_sd)
    spare = interpolate(trend, median.shape)
    values = spare - frame.values if sign < 0 else frame.values - spare
    np.subtract(*((spare, median) if sign < 0 else (median, spare)), out=median)
    broad = same_noise_as(_BROAD, frame.steps)
    guide, fine = blur(values, broad), blur(median, in_pixels(_FINE, frame.steps))
    each_pixel(_add_detail, (guide, fine, blur(median, broad, out=spare)), 1.2 * variance)
    del spare, fine
    level, opposite = opposite_objects(sign * fit, coarse, frame.independent_sd, overview.background(sign))
    # Inside a large spot the local minimum is no floor. Noise has lowered the frame's percentile a little.
    floor = np.minimum(_local_minimum(sign * fit), overview.lowest(sign) + 0.25 * frame.independent_sd)
    floor += _LOWEST_OUTLINE * frame.independent_sd
    level -= sign * trend
    if opposite.any():
        np.maximum(
            guide,
            interpolate(level, guide.shape),
            out=guide,
            where=enlarge(opposite, coarse.factors, guide.shape),
        )
        coarse = replace(coarse, present=coarse.present & ~opposite)
    return Scene(
        frame, sign, coarse, sign * trend, sign * (fit - trend), level, floor - sign * trend, values, guide
    )
