"""A frame blurred to a ladder of widths. The difference of two rungs responds to spots of that size.

Only the plane is blurred more and more. So a background that changes with depth alone gives no response.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count as count_from
from math import gcd
from typing import Self

import numpy as np

from ..compute.arrays import Array, Floats
from ..compute.filters import blur, gaussian_taps, noise_gain
from ..compute.kernels import kernel
from .signal import Signal, noise_variance

RATIO = 1.6
SIGMAS = 0.5 * RATIO ** np.arange(7)
LEVELS = len(SIGMAS) - 1
WIDTHS = np.sqrt(RATIO) * SIGMAS[:-1]
"""The Gaussian SD of the spot that each level responds to most."""
RESPONSE = (RATIO - 1) / (RATIO + 1)
"""That response, to a spot of height 1 in a plane."""
DEPTH_SIGMA = 1.0
_SAMPLE = 2**13
_SMOOTHEST = 0.02
CALM, USUAL, LOW_TAIL, HIGH_TAIL, LEAST = range(5)
"""The columns of `ScaleSpace.roughness`."""
_LEAST_HEIGHT = 3.0  # SDs of the noise from pixel to pixel, or of the level itself if that is less
_LEAST_SHARE = 0.35  # of the level's SD, which in a dense field is the spots' own
_BEND = 1, -2, 1  # along both axes, a sixth of it passes the noise whole, and hardly any of a spot


@lru_cache(64)
def white_response(centre: float, surround: float, is_stack: bool) -> float:
    """The SD that the difference of two blurs in the plane leaves of unit white noise."""
    near, far = gaussian_taps(centre), gaussian_taps(surround)
    shared = float(2 * near @ far[: len(near)] - near[0] * far[0]) ** 2
    squares = noise_gain((0.0, centre, centre)) ** 2 + noise_gain((0.0, surround, surround)) ** 2
    return float(np.sqrt(squares - 2 * shared) * noise_gain((DEPTH_SIGMA * is_stack, 0.0, 0.0)))


@cache
def _white_responses(is_stack: bool) -> Floats:
    return np.array([white_response(SIGMAS[k], SIGMAS[k + 1], is_stack) for k in range(LEVELS)], np.float32)


@kernel
def _responses(
    blurs: Floats, values: Floats, width: int, pixels: Array, gain: np.float32, least: np.float32
) -> tuple[Floats, float]:
    """In noise SDs, each level at the flat `pixels`, and the SD from pixel to pixel round them."""
    rows, total = np.empty((LEVELS, len(pixels)), np.float32), 0.0
    for level in range(LEVELS):
        for n, pixel in enumerate(pixels):
            surround = blurs[level + 1, pixel]
            rows[level, n] = (blurs[level, pixel] - surround) / np.sqrt(noise_variance(surround, gain, least))
    for pixel in pixels[::2]:
        twist = 0.0
        for i in range(3):
            for j in range(3):
                at = min(max(pixel + (i - 1) * width + j - 1, 0), len(values) - 1)
                twist += _BEND[i] * _BEND[j] * values[at]
        total += abs(twist) / np.sqrt(noise_variance(blurs[1, pixel], gain, least))
    return rows, 1.25 * total / 6 / ((len(pixels) + 1) // 2)


@dataclass(frozen=True)
class ScaleSpace:
    signal: Signal
    blurs: Floats
    """A ZYX image for each of `SIGMAS`."""

    @classmethod
    def of(cls, signal: Signal) -> Self:
        blurs = np.empty((len(SIGMAS), *signal.values.shape), np.float32)
        blur(signal.values, (DEPTH_SIGMA, SIGMAS[0], SIGMAS[0]), out=blurs[0])
        for k in range(1, len(SIGMAS)):
            # The narrowest blur is coarsely sampled, so its variance is less than its SD says.
            more = float(np.sqrt(SIGMAS[k] ** 2 - (SIGMAS[k - 1] ** 2 if k > 1 else 0.215)))
            blur(blurs[k - 1], (0.0, more, more), out=blurs[k], every=max(int(SIGMAS[k - 1]), 1))
        return cls(signal, blurs)

    @property
    def white(self) -> Floats:
        """Each level's SD under white noise of SD 1."""
        return _white_responses(len(self.signal.values) > 1)

    def roughness(self) -> Floats:
        """For each level, four measures of its SD over that of white noise, and the height that a peak needs.

        The four agree for Gaussian noise, and one bright object moves none of them much. Areas without any
        noise, such as a clipped background, are left out.
        """
        signal, width = self.signal, self.signal.values.shape[2]
        every = next(step for step in count_from(signal.values.size // _SAMPLE + 1) if gcd(step, width) == 1)
        pixels = every * np.flatnonzero(signal.usable.reshape(-1)[::every])
        blurs = self.blurs.reshape(len(SIGMAS), -1)
        noisy = pixels[np.abs(blurs[0].take(pixels) - blurs[1].take(pixels)) > 1e-4]
        pixels = noisy if len(noisy) > 0.01 * len(pixels) else pixels
        if not (count := len(pixels)):
            return np.tile(np.array([1, 1, 1, 1, _LEAST_HEIGHT], np.float32), (LEVELS, 1))
        signed, fine = _responses(
            blurs, signal.values.reshape(-1), width, pixels, signal.gain, signal.least_variance
        )
        signed.sort()
        tail = count // 10
        measures = np.zeros((LEVELS, LEAST + 1), np.float32)
        for column, rank, normal in (CALM, count // 4, 0.3186), (USUAL, count // 2, 0.6745):
            # The least size that a run of so many values stays within, which spares a second sort.
            measures[:, column] = np.maximum(-signed[:, : count - rank], signed[:, rank:]).min(1) / normal
        measures[:, LOW_TAIL:LEAST] = signed[:, [tail, -1 - tail]] / (-1.2816, 1.2816)
        measures /= self.white[:, None]
        usual = np.maximum(measures[:, USUAL], _SMOOTHEST)
        measures[:, LEAST] = np.maximum(_LEAST_HEIGHT * np.minimum(min(fine, 1), usual), _LEAST_SHARE * usual)
        return np.maximum(measures, np.float32(_SMOOTHEST))
