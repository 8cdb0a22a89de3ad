"""Objects of the polarity that is not sought, such as dust among bright spots.

Left in, they would make the plain background between them look like spots.
"""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Floats, Mask
from ..image.pyramid import interpolate
from .coarse import Coarse
from .grid import grow


def _local_median(values: Floats) -> Floats:
    shapes = [(len(values), -(-values.shape[1] // k), -(-values.shape[2] // k)) for k in (4, 2, 1)]
    padded = np.pad(values[:, ::8, ::8], [(0, 0), (2, 2), (2, 2)], "reflect")
    windows = sliding_window_view(padded, (5, 5), (1, 2))
    medians = np.sort(windows.reshape(*windows.shape[:3], 25))[
        ..., 12
    ]  # five times quicker than scipy's filter
    return reduce(interpolate, shapes, medians)


def opposite_objects(
    fit: Floats, coarse: Coarse, noise: float, background: tuple[float, float]
) -> tuple[Floats, Mask]:
    """The background's local level, and what lies far below it. `background` is its range in the frame."""
    low, high = background
    # In a clump of objects the nearby median is not the background, so the frame's range limits it.
    level = np.clip(_local_median(fit), low, high)
    departure = fit - level
    if departure.min() > -0.5 * noise:
        return level, np.zeros(fit.shape, bool)
    margin = np.minimum(5 * _local_median(np.abs(departure)), (high - low) / 2) + 0.5 * noise
    below = (departure < -margin) & coarse.present
    rim = np.concatenate([below[:, [0, -1]].ravel(), below[..., [0, -1]].ravel()])
    if rim.mean() > 0.5:  # if it surrounds the image, it is itself the background
        return level, np.zeros_like(below)
    return level, (grow(below.astype(np.int32), 3, coarse.steps) > 0) & (departure < margin)
