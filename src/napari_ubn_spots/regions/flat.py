"""The region effect of a flat spot.

A faint outline has gaps in the field, and the spot's level leaks out through them. Once the outline is
known, every link inside it holds and every link across it is broken. Where that explains the pixels as
well as the field does, it replaces the field's posterior.
"""

import numpy as np
from numpy import uint64

from ..compute.arrays import Floats, Labels, Mask
from ..compute.kernels import kernel
from ..compute.parallel import each_pixel, pixelwise
from ..field.intervals import Posterior
from ..field.rims import side_probability
from ..image.frame import Frame
from .outline import Levels, Outlines

_FIELD_OVERFIT = 0.04  # of the noise variance a pixel: what the field gains by following the noise


@kernel
def _overwrite(
    start: int,
    stop: int,
    zones: Labels,
    values: Floats,
    excess: Floats,
    inside: Floats,
    mean: Floats,
    sd: Floats,
    jump: Floats,
    odds: Floats,
    spots: Floats,
) -> None:
    """`spots` has each zone's sign, or 0 to leave it alone, then its contrast and that contrast's SD."""
    for i in range(uint64(start), uint64(stop)):
        zone = uint64(zones[i])
        sign = spots[zone, 0]
        if sign != 0:
            mean[i] = values[i] - excess[i]
            jump[i] = spots[zone, 1]
            sd[i] = max(sd[i], spots[zone, 2])
            odds[i] = sign * inside[i]


def overwrite_flat_spots(
    frame: Frame, posterior: Posterior, outlines: Outlines, levels: Levels, real: Mask
) -> None:
    """Replace `posterior` in and around each `real` spot that is flat and sharp-edged."""
    zones, inside, excess = outlines.runs, side_probability(outlines.odds, 1.5), levels.excess
    pixels, along = np.maximum(zones.sum(inside, inside), 1e-9), zones.sum(inside, excess)
    residual = pixelwise(np.subtract, frame.values, posterior.median(out=inside), out=inside)
    allowance = _FIELD_OVERFIT * frame.noise.correlation * zones.sizes
    is_flat = zones.sum(excess, excess) - along**2 / pixels < zones.sum(residual, residual) + allowance
    sign = levels.sign * (real & is_flat & (levels.sign * along > 0))
    if not sign.any():
        return
    spots = np.stack([sign, along / pixels, np.sqrt(2 * frame.noise.correlation / pixels)], 1)
    given = outlines.zones, frame.values, excess, outlines.odds
    each_pixel(_overwrite, (*given, posterior.mean, posterior.sd, posterior.jump, posterior.odds), spots)
