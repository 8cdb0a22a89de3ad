"""The region effect of a flat spot.

A faint outline has gaps in the field, and the spot's level leaks out through them. Once the outline is
known, every link inside it holds and every link across it is broken. Where that explains the pixels as
well as the field does, it replaces the field's posterior.
"""

import numpy as np
from scipy.special import expit

from ..arrays import Floats, Mask
from ..field.intervals import Posterior
from ..image.frame import Frame
from .outline import Outlines
from .runs import Runs

_FIELD_OVERFIT = 0.04  # of the noise variance a pixel: what the field gains by following the noise


def adopt_flat_spots(
    frame: Frame, posterior: Posterior, median: Floats, outlines: Outlines, real: Mask, sign: int
) -> None:
    """Overwrite `posterior` in and around each `real` spot that is flat and sharp-edged."""
    zones = Runs(outlines.zones, outlines.count)
    inside = expit(np.float32(1.5) * outlines.odds)
    pixels, along = np.maximum(zones.sum(inside, inside), 1e-9), zones.sum(inside, outlines.excess)
    residual = np.subtract(frame.values, median, out=inside)
    flat_error = zones.sum(outlines.excess, outlines.excess) - along**2 / pixels
    allowance = _FIELD_OVERFIT * frame.noise.correlation * zones.sizes
    chosen = zones.paint(real & (flat_error < zones.sum(residual, residual) + allowance)) > 0
    np.subtract(frame.values, np.float32(sign) * outlines.excess, out=posterior.mean, where=chosen)
    np.copyto(posterior.jump, zones.paint(sign * along / pixels), where=chosen)
    np.copyto(posterior.odds, outlines.odds, where=chosen)
    np.maximum(
        posterior.sd,
        zones.paint(np.sqrt(2 * frame.noise.correlation / pixels)),
        out=posterior.sd,
        where=chosen,
    )
