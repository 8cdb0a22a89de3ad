"""Objects of the polarity that is not sought, such as dust among bright spots.

Left in, they would make the plain background between them look like spots.
"""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..compute.arrays import Floats, Mask
from ..compute.coarse import Coarse
from ..compute.labels import grow
from ..compute.parallel import pixelwise
from ..compute.resampling import interpolate

_WIDEST_OBJECT = 110  # coarse pixels


def _local_median(sample: Floats, shape: tuple[int, ...]) -> Floats:
    """An array of `shape`, from a `sample` of every eighth row and column."""
    shapes = [(shape[0], -(-shape[1] // k), -(-shape[2] // k)) for k in (4, 2, 1)]
    windows = sliding_window_view(np.pad(sample, [(0, 0), (2, 2), (2, 2)], "reflect"), (5, 5), (1, 2))
    # Sorting is several times quicker than scipy's median filter.
    medians = np.sort(windows.reshape(*sample.shape, 25))[..., 12]
    return reduce(interpolate, shapes, medians)


def _is_network(below: Mask) -> bool:
    """Whether much of `below` is connected over a long way, as the background between crowded spots is."""
    parts = np.empty(below.shape, np.int32)
    count = ndimage.label(below, np.ones((3, 3, 3)), output=parts)
    longest = np.minimum(_WIDEST_OBJECT, 0.7 * np.array(below.shape[1:]))
    extents = np.array([[cut.stop - cut.start for cut in box[1:]] for box in ndimage.find_objects(parts)])
    sizes = np.bincount(parts[below])[1:]
    return count > 0 and bool(sizes[(extents > longest).any(1)].sum() > 0.3 * sizes.sum())


def opposite_objects(
    fit: Floats, coarse: Coarse, noise: float, background: tuple[float, float]
) -> tuple[Floats, Mask]:
    """The background's local level, and what lies far below it. `background` is its range in the frame."""
    low, high = background
    # In a clump of objects the nearby median is not the background, so the frame's range limits it.
    level = _local_median(fit[:, ::8, ::8], fit.shape)
    np.clip(level, low, high, out=level)
    departure = pixelwise(np.subtract, fit, level)
    if departure.min() > -0.5 * noise:
        return level, np.zeros(fit.shape, bool)
    spread = _local_median(np.abs(departure[:, ::8, ::8]), fit.shape)
    margin = pixelwise(
        lambda value: (5 * value).clip(-np.inf, (high - low) / 2) + 0.5 * noise, spread, out=spread
    )
    below = pixelwise(
        lambda value, most, present: (value < -most) & present, departure, margin, coarse.present
    )
    around = grow(pixelwise(lambda mask: mask.astype(np.int32), below), 3, coarse.steps) > 0
    # These are the gaps in a crowd, with no background between them.
    if np.count_nonzero(around) > 0.75 * around.size or _is_network(below):
        return level, np.zeros_like(below)
    return level, around & (departure < margin)
