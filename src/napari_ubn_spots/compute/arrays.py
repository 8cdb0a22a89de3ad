"""Names for the types that the stages exchange, and a quick quantile."""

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
    return float(np.partition(values, rank, axis=None)[rank])
