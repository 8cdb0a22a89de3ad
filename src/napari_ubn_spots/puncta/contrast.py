"""The spot filter, a difference of Gaussians, and its peaks."""

from functools import lru_cache

import numpy as np

from ..arrays import Array, Floats, Triple
from ..image.filters import blur, gaussian_taps
from ..parallel import in_ranges, kernel
from .model import Optics, Signal


class SpotFilter:
    """Centre minus surround, scaled so that white noise has SD 1 at every level of a `Signal`."""

    def __init__(self, optics: Optics) -> None:
        self.centre = optics.widths((1 + optics.taper) ** -0.5)
        self.surround = optics.widths(optics.surround)
        self.noise = np.sqrt(
            _overlap(self.centre, self.centre)
            - 2 * _overlap(self.centre, self.surround)
            + _overlap(self.surround, self.surround)
        )
        self.response = (2 + optics.taper) ** (-optics.dims / 2) * (1 + optics.taper) ** (optics.dims / 2) - (
            1 + optics.surround**2
        ) ** (-optics.dims / 2)
        """To a source of amplitude 1, before scaling."""

    @property
    def peak_rate(self) -> float:
        """The constant of Rice's formula for the peaks in filtered white noise, for each pixel."""
        dims = int(np.count_nonzero(self.centre))
        pairs = [
            (1, self.centre, self.centre),
            (-2, self.centre, self.surround),
            (1, self.surround, self.surround),
        ]
        slopes = sum(
            factor * _overlap(a, b) * 2 * (1 - np.exp(-0.5 / (np.square(a) + np.square(b))[-dims:]))
            for factor, a, b in pairs
        )
        return float(np.sqrt(slopes / self.noise**2).prod() / (2 * np.pi) ** ((dims + 1) / 2))

    def first(self, signal: Signal) -> tuple[Floats, Floats]:
        """The filtered signal, and the `scale` of each pixel, which undoes the growth of the noise."""
        centre = blur(signal.values, self.centre)
        scale = signal.variance(centre)
        np.divide(np.float32(1 / self.noise), np.sqrt(scale, out=scale), out=scale)
        return self._finish(centre, signal.values, scale), scale

    def __call__(self, values: Floats, scale: Floats) -> Floats:
        return self._finish(blur(values, self.centre), values, scale)

    def _finish(self, centre: Floats, values: Floats, scale: Floats) -> Floats:
        centre -= blur(values, self.surround)
        centre *= scale
        return centre


@lru_cache(64)
def _overlap(first: Triple, second: Triple) -> float:
    """The inner product of two blurs' weights."""
    total = 1.0
    for a, b in zip(map(gaussian_taps, first), map(gaussian_taps, second), strict=True):
        shared = min(len(a), len(b))
        total *= float(2 * a[:shared] @ b[:shared] - a[0] * b[0])
    return total


@kernel
def _keep_peaks(start: int, stop: int, contrast: Floats, pixels: Array) -> None:
    """Set to -1 each flat index in `pixels` that has a neighbour further from zero on the same side."""
    depth, height, width = contrast.shape
    for k in range(start, stop):
        row, x = divmod(pixels[k], width)
        z, y = divmod(row, height)
        top = contrast[z, y, x]
        for i in range(max(z - 1, 0), min(z + 2, depth)):
            for j in range(max(y - 1, 0), min(y + 2, height)):
                left, right = contrast[i, j, max(x - 1, 0)], contrast[i, j, min(x + 1, width - 1)]
                if max(top * (left - top), top * (contrast[i, j, x] - top), top * (right - top)) > 0:
                    pixels[k] = -1
                    break


def find_peaks(contrast: Floats, polarity: str, least: float) -> tuple[Array, ...]:
    """The z, y and x indices of the maxima, minima or both whose size passes `least`."""
    limit = np.float32(least)
    beyond = contrast < -limit if polarity == "dark" else contrast > limit
    pixels = np.flatnonzero(beyond | (contrast < -limit) if polarity == "both" else beyond)
    in_ranges(_keep_peaks, len(pixels), 10 * len(pixels), contrast, pixels)
    return np.unravel_index(pixels[pixels >= 0], contrast.shape)
