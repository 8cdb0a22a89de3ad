"""Names for the types that the stages exchange, and quick quantiles."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.int32]
Mask = NDArray[np.bool_]
Triple = tuple[float, float, float]
"""One number each for z, y and x."""
Columns = dict[str, Array]
"""A table, before it is worth the time that pandas takes to make one."""
Shape = tuple[int, ...]
Box = tuple[slice, ...]


def quantile(values: Array, share: float) -> float:
    """The value nearest to that rank. On small arrays `np.quantile` spends ten times as long on checks."""
    rank = int(share * (values.size - 1) + 0.5)
    flat = values.flatten()
    flat.partition(rank)
    return float(flat[rank])


def in_sds(level: float) -> float:
    """How many SDs of a normal distribution each end of its interval lies from the middle."""
    return NormalDist().inv_cdf((1 + level) / 2)


def weighted_quantiles(values: Floats, weights: Floats, shares: tuple[float, ...]) -> Floats:
    """Unlike `np.quantile` with weights, it interpolates, so a small change in a weight makes no jump."""
    order = values.argsort()
    ordered = weights[order]
    below = ordered.cumsum()
    return np.asarray(np.interp(np.multiply(shares, below[-1]), below - ordered / 2, values[order]))
