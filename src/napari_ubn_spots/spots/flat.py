"""The region effect of a flat spot.

A faint outline has gaps in the field, and the spot's level leaks out through them. Once the outline is
known, every link inside it holds and every link across it is broken. Where that explains the pixels as
well as the field does, it replaces the field's posterior.
"""

import numpy as np
from numpy import uint64

from ..arrays import Floats, Labels, Mask
from ..field.intervals import Posterior
from ..field.sides import side_probability
from ..image.frame import Frame
from ..parallel import each_pixel, kernel
from .outline import Outlines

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
            mean[i] = values[i] - sign * excess[i]
            jump[i] = sign * spots[zone, 1]
            sd[i] = max(sd[i], spots[zone, 2])
            odds[i] = inside[i]


def adopt_flat_spots(frame: Frame, posterior: Posterior, outlines: Outlines, real: Mask, sign: int) -> None:
    """Overwrite `posterior` in and around each `real` spot that is flat and sharp-edged."""
    zones, inside = outlines.runs, side_probability(outlines.odds, 1.5)
    pixels, along = np.maximum(zones.sum(inside, inside), 1e-9), zones.sum(inside, outlines.excess)
    residual = np.subtract(frame.values, posterior.quantile(0.5), out=inside)
    flat_error = zones.sum(outlines.excess, outlines.excess) - along**2 / pixels
    allowance = _FIELD_OVERFIT * frame.noise.correlation * zones.sizes
    chosen = real & (flat_error < zones.sum(residual, residual) + allowance)
    spots = np.stack([chosen * sign, along / pixels, np.sqrt(2 * frame.noise.correlation / pixels)], 1)
    given = outlines.zones, frame.values, outlines.excess, outlines.odds
    each_pixel(_overwrite, (*given, posterior.mean, posterior.sd, posterior.jump, posterior.odds), spots)
