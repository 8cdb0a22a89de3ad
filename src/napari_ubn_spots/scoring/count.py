"""The credible interval of a count. An image and its cells use this one rule."""

import numpy as np
from scipy.special import expit, logit

from ..compute.arrays import Array, Floats, in_sds
from ..compute.kernels import kernel
from ..settings import CountError


@kernel
def _quantiles(probability: Floats, starts: Array, level: float) -> Floats:
    """For each run of `probability`, the central interval of how many come true independently."""
    out, mass = np.zeros((2, len(starts) - 1)), np.empty(len(probability) + 2)
    for run in range(len(starts) - 1):
        first, last, mass[0] = 0, 0, 1.0
        for chance in probability[starts[run] : starts[run + 1]]:
            last += 1
            mass[last] = 0.0
            for count in range(last, first, -1):
                mass[count] += chance * (mass[count - 1] - mass[count])
            mass[first] *= 1 - chance
            first += mass[first] < 1e-15  # dropping empty tails keeps the distribution short
            last -= mass[last] < 1e-15
        below = 0.0
        for count in range(first, last + 1):
            if below < (1 - level) / 2:
                out[0, run] = count
            if below < (1 + level) / 2:
                out[1, run] = count
            below += mass[count]
    return out


def count_intervals(
    probability: Floats, group: Array, groups: int, error: CountError, level: float
) -> tuple[Array, Array]:
    """The least and the greatest number of real spots in each of `groups`, given each candidate's `group`.

    Three things add in quadrature: each candidate's own doubt, the error in the log odds that all share,
    and the spots that have no candidate, whose share is taken as exponential about its mean. Objects that
    are hidden under wrong outlines move the interval up, though in some images there are none.
    """
    normal, odds = in_sds(level), logit(probability)

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(group, values, groups), float)

    order, expected = np.argsort(group, kind="stable"), total(probability)
    low, high = _quantiles(probability[order], np.searchsorted(group[order], np.arange(groups + 1)), level)
    strict, lenient = (expit(odds + side * normal * error.shared_sd) for side in (-1, 1))
    fewer, more = total(strict) - expected, total(lenient) - expected
    # An outline that turns out to be right no longer hides what lies under it.
    doubt = total(probability * (1 - probability))
    revealed = error.hidden_per_doubt * np.maximum(doubt - total(lenient * (1 - lenient)), 0)
    more = np.maximum(more - revealed, 0)
    missed = error.missed_share * expected
    most_missed = -np.log((1 - level) / 2) * missed
    hidden = error.hidden_share * expected + error.hidden_per_doubt * doubt
    below = fewer**2 + np.maximum(expected - low, 0) ** 2 + normal**2 * hidden + hidden**2
    above = more**2 + np.maximum(high - expected, 0) ** 2 + most_missed**2 + normal**2 * (missed + hidden)
    lower, upper = expected + hidden - np.sqrt(below), expected + hidden + np.sqrt(above)
    return np.rint(np.maximum(lower, 0)).astype(int), np.rint(upper).astype(int)
