"""From peaks to the sources that their fits start from."""

import numpy as np

from ..compute.arrays import Floats, Triple
from ..compute.kernels import kernel
from .model import SOURCE, Sources
from .propose import Peaks
from .scale_space import DEPTH_SIGMA, RATIO, SIGMAS
from .score import Judged
from .signal import Signal

_LIKE_THE_OTHERS = 0.3  # a peak whose rough log width is this near the usual one shares its prior
_OWN_SPREAD = 0.3
_WIDEST_CLIPPED = 3.5  # usual widths; up to this, a saturated peak is taken for a usual spot


@kernel
def _seeds(
    peaks: Peaks, over_roughness: Floats, values: Floats, ceiling: float, usual: Floats, spread: float
) -> Sources:
    sources: Sources = np.zeros(len(peaks), SOURCE)
    for n, source in enumerate(sources):
        peak = peaks[n]
        top = values[peak.pixel[0], peak.pixel[1], peak.pixel[2]]
        clipped, stretch = (
            top >= ceiling and peak.sign > 0,
            np.log(peak.width[2] ** 2 / usual[1] / usual[2]) / 2,
        )
        # The less a peak stands out, the less sure is its rough width.
        alike = abs(stretch) < _LIKE_THE_OTHERS + 2 * np.exp(-over_roughness[n])
        alike |= clipped and stretch < np.log(_WIDEST_CLIPPED)
        for axis in range(3):
            own = peak.width[axis] if axis else np.sqrt(peak.width[0] * usual[0])
            source.position[axis] = source.start[axis] = peak.position[axis]
            source.width[axis] = source.usual[axis] = usual[axis] if alike else own
        source.spread, source.leash, source.roughness = spread if alike else _OWN_SPREAD, 1, 1
        variance, near = source.width[1] * source.width[2], SIGMAS[peak.level] ** 2
        response = variance / (variance + near) - variance / (variance + RATIO**2 * near)
        if len(values) > 1:
            response *= source.width[0] / np.hypot(source.width[0], DEPTH_SIGMA)
        source.amplitude = peak.sign * peak.contrast / response
        if clipped:  # a plateau is wide because its spot is high: the flanks that show are far down
            hidden = np.exp(min(max(peak.width[2] ** 2 / variance - 1, 0), 4))
            source.amplitude = max(top * hidden, source.amplitude)
        else:
            source.background = top - source.amplitude
    return sources


def seed_sources(signal: Signal, found: Judged, usual: Triple, spread: float = _OWN_SPREAD) -> Sources:
    """`usual` are the widths that most spots have, and `spread` is the SD of their logarithm."""
    widths, heights = np.array([width or 1.0 for width in usual]), found.feature("over_roughness").copy()
    return _seeds(found.peaks, heights, signal.values, signal.ceiling, widths, spread)
