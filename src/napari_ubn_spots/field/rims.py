"""Which side of an edge a pixel lies on, from its own value and the run of the outline through it."""

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Floats, Triple
from ..compute.filters import blur, same_noise_as
from ..compute.kernels import kernel
from ..compute.parallel import each_pixel
from .sweeps import logistic

# Chosen on simulated ellipses and ellipsoids at contrasts of 1 to 3, for few wrong pixels and for
# calibrated probabilities.
_REACH = 1.6
_PULL, _FAR_PULL, _UNSHRINK = 9.0, 6.0, 1.8
_CAUTION = 0.68  # mean-field odds are too sure, because they ignore that neighbours move together


@kernel
def _update(start: int, stop: int, evidence: Floats, near: Floats, wide: Floats) -> None:
    """From the sides blurred once and twice, to the log odds in `near` and the new sides in `wide`."""
    for i in range(uint64(start), uint64(stop)):
        # Blurring alone would shrink every curved outline; subtracting a second blur undoes that.
        vote = min(max(near[i] + float32(_UNSHRINK) * (near[i] - wide[i]), float32(-1)), float32(1))
        odds = evidence[i] + vote * (float32(_PULL) + float32(_FAR_PULL) * vote * vote)
        near[i], wide[i] = float32(_CAUTION) * odds, float32(2) * logistic(odds) - float32(1)


def side_log_odds(evidence: Floats, sides: Floats, steps: Triple, rounds: int) -> Floats:
    """The log odds that each pixel is on the upper side, by mean-field updates under a smooth outline.

    `evidence` is each pixel's log likelihood ratio. `sides` starts at 1 for upper and -1 for lower, and
    is overwritten.
    """
    sigma = same_noise_as(_REACH, steps)
    odds = np.empty(sides.shape, np.float32)
    for _ in range(rounds):
        blur(sides, sigma, out=odds)
        each_pixel(_update, (evidence, odds, blur(odds, sigma, out=sides)))
    return odds


@kernel
def _logistic_of(start: int, stop: int, odds: Floats, out: Floats, scale: float) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[i] = logistic(float32(scale) * odds[i])


def side_probability(odds: Floats, sharpness: float = 1.0) -> Floats:
    out = np.empty(odds.shape, np.float32)
    each_pixel(_logistic_of, (odds, out), sharpness)
    return out
