"""From peaks to the sources that their fits start from."""

import numpy as np

from ..compute.arrays import Floats, Triple
from .model import Sources, new_sources
from .propose import Peaks
from .scale_space import DEPTH_SIGMA, RATIO, SIGMAS
from .signal import Signal

_LIKE_THE_OTHERS = 0.3  # a peak whose rough log width is this near the usual one shares its prior
_OWN_SPREAD = 0.3
_WIDEST_CLIPPED = 3.5  # usual widths; up to this, a saturated peak is taken for a usual spot


def seed_sources(
    signal: Signal, peaks: Peaks, heights: Floats, usual: Triple | None, spread: float = _OWN_SPREAD
) -> Sources:
    """`heights` are the peaks' contrasts in SDs of the background, which say how sure their widths are."""
    widths, spreads = peaks.width.copy(), np.full(len(peaks), _OWN_SPREAD)
    top = signal.values[*peaks.pixel.T]
    clipped = (top >= signal.ceiling) & (peaks.sign > 0)
    if usual is not None:
        unit = np.array([width or 1.0 for width in usual])
        stretch = np.log(widths[:, 2] / np.sqrt(unit[1] * unit[2]))
        alike = np.abs(stretch) < _LIKE_THE_OTHERS + 2 / heights
        alike |= clipped & (stretch < np.log(_WIDEST_CLIPPED))
        widths[:, 0] = np.sqrt(widths[:, 0] * unit[0])
        widths[alike], spreads[alike] = unit, spread
    variance, near = widths[:, 1] * widths[:, 2], SIGMAS[peaks.level] ** 2
    response = variance / (variance + near) - variance / (variance + RATIO**2 * near)
    if len(signal.values) > 1:
        response *= widths[:, 0] / np.hypot(widths[:, 0], DEPTH_SIGMA)
    sources = new_sources(peaks.position, peaks.sign * peaks.contrast / response, widths, spreads)
    # A plateau is wide because its spot is high: the flanks that show are far down the Gaussian.
    hidden = np.exp(np.clip(peaks.width[:, 2] ** 2 / variance - 1, 0, 4))
    sources["amplitude"] = np.where(
        clipped, np.maximum(top * hidden, sources["amplitude"]), sources["amplitude"]
    )
    sources["background"] = np.where(clipped, 0, top - sources["amplitude"])
    return sources
