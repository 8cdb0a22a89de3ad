"""Setting the count's interval by how far off the counts of unseen images are."""

from typing import Any, NamedTuple, cast

import numpy as np
from scipy.optimize import minimize

from napari_ubn_spots.compute.arrays import Floats
from napari_ubn_spots.puncta.score import CountRule, count_error
from napari_ubn_spots.scoring.count import count_intervals
from napari_ubn_spots.settings.puncta import PunctaReference

_PRICE_OF_A_MISS = 2 / 0.05  # at this price, the best score goes to a true 95% interval


class Count(NamedTuple):
    true: int
    probability: Floats
    reference: PunctaReference


def fit_count_rule(counts: list[Count]) -> CountRule:
    """The rule with the best interval score: the width, plus a price for how far the truth lies outside."""
    true = np.array([count.true for count in counts])
    scale = np.maximum(true, [max(count.probability.sum(), 10) for count in counts])

    def bounds(values: Floats) -> Floats:
        errors = [count_error(one.reference, CountRule(*np.exp(values))) for one in counts]
        return np.hstack(
            [
                count_intervals(one.probability, np.zeros(len(one.probability), int), 1, error, 0.95)
                for one, error in zip(counts, errors, strict=True)
            ]
        )

    def score(values: Floats) -> float:
        lower, upper = bounds(values)
        outside = np.maximum(lower - true, 0) + np.maximum(true - upper, 0)
        return float(np.mean((upper - lower + _PRICE_OF_A_MISS * outside) / scale))

    start = np.log([1.0, 0.3, 0.03, 0.3, 1.0])
    options = {"initial_simplex": start + np.vstack([np.zeros(5), 0.7 * np.eye(5)]), "maxfev": 150}
    best = minimize(score, start, method="Nelder-Mead", options=cast(Any, options)).x
    lower, upper = bounds(best)
    print(f"puncta counts: {np.mean((lower <= true) & (true <= upper)):.0%} lie within their 95% intervals")
    return CountRule(*np.exp(best).round(3).tolist())
