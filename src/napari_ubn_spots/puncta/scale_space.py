"""A frame blurred to a ladder of widths. The difference of two rungs responds to spots of that size.

Only the plane is blurred more and more. So a background that changes with depth alone gives no response.
"""

from dataclasses import dataclass
from functools import cache
from itertools import count as count_from
from typing import Self

import numpy as np

from ..compute.arrays import Floats
from ..compute.filters import blur, gaussian_taps, noise_gain
from .signal import Signal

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
_TWIST = np.outer([1, -2, 1], [1, -2, 1]).ravel() / 6  # passes the noise whole, and hardly any of a spot


def white_response(centre: float, surround: float, is_stack: bool) -> float:
    """The SD that the difference of two blurs in the plane leaves of unit white noise."""
    near, far = gaussian_taps(centre), gaussian_taps(surround)
    shared = float(2 * near @ far[: len(near)] - near[0] * far[0]) ** 2
    squares = noise_gain((0.0, centre, centre)) ** 2 + noise_gain((0.0, surround, surround)) ** 2
    return float(np.sqrt(squares - 2 * shared) * noise_gain((DEPTH_SIGMA * is_stack, 0.0, 0.0)))


@cache
def _white_responses(is_stack: bool) -> Floats:
    return np.array([white_response(SIGMAS[k], SIGMAS[k + 1], is_stack) for k in range(LEVELS)], np.float32)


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
            blur(blurs[k - 1], (0.0, more, more), out=blurs[k])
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
        every = next(
            step for step in count_from(signal.values.size // _SAMPLE + 1) if np.gcd(step, width) == 1
        )
        pixels = every * np.flatnonzero(signal.usable.reshape(-1)[::every])
        blurs = self.blurs.reshape(len(SIGMAS), -1).take(pixels, 1)
        noisy = np.abs(blurs[0] - blurs[1]) > 1e-4
        if np.count_nonzero(noisy) > 0.01 * len(noisy):
            blurs, pixels = blurs[:, noisy], pixels[noisy]
        if not (count := len(pixels)):
            return np.tile(np.array([1, 1, 1, 1, _LEAST_HEIGHT], np.float32), (LEVELS, 1))
        noise = np.sqrt(np.maximum(1 + signal.gain * blurs[1:], signal.least_variance))
        signed = np.sort((blurs[:-1] - blurs[1:]) / (noise * self.white[:, None]))
        sizes, tail = np.sort(np.abs(signed)), count // 10
        measures = [sizes[:, count // 4] / 0.3186, sizes[:, count // 2] / 0.6745]
        measures += [-signed[:, tail] / 1.2816, signed[:, -1 - tail] / 1.2816]
        around = np.add.outer([-width, 0, width], [-1, 0, 1]).reshape(-1, 1)
        twists = _TWIST @ signal.values.take(pixels[::2] + around, mode="clip") / noise[0, ::2]
        fine, usual = 1.25 * np.abs(twists).mean(), np.maximum(measures[USUAL], _SMOOTHEST)
        least = np.clip(_LEAST_HEIGHT * min(fine, 1), _LEAST_SHARE * usual, _LEAST_HEIGHT * usual)
        return np.asarray(np.maximum(np.stack([*measures, least], 1), _SMOOTHEST), np.float32)
