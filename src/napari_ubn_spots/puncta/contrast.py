"""The spot filter, a difference of Gaussians, and its peaks."""

from functools import lru_cache

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats, Triple
from ..compute.filters import blur, gaussian_taps
from ..compute.kernels import kernel
from ..compute.parallel import each_pixel, flat_indices, in_ranges
from .model import Optics, Signal, noise_variance


class SpotFilter:
    """Centre minus surround, scaled so that white noise has SD 1 at every level of a `Signal`."""

    def __init__(self, optics: Optics) -> None:
        self.centre = optics.widths((1 + optics.taper) ** -0.5)
        self.surround = optics.widths(optics.surround)
        self.noise = _norm(self.centre, self.surround)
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

    def shared_noise(self, correlation: float) -> float:
        """The SD, after scaling, of noise in which `correlation` pixels share a value."""
        # It is taken for white noise under a Gaussian blur, alike along each axis.
        width = (correlation ** (2 / np.count_nonzero(self.centre)) - 1) ** 0.5 / np.sqrt(4 * np.pi)
        (a, b, c), (d, e, f) = (
            np.hypot(sigma, width) * np.sign(sigma) for sigma in (self.centre, self.surround)
        )
        return float(np.sqrt(correlation) * _norm((a, b, c), (d, e, f)) / self.noise)

    def first(self, signal: Signal) -> tuple[Floats, Floats]:
        """The filtered signal, and the `scale` of each pixel, which undoes the growth of the noise."""
        centre, scale = blur(signal.values, self.centre), np.empty(signal.values.shape, np.float32)
        each_pixel(_unit_scale, (centre, scale), signal.gain, signal.least_variance, float32(1 / self.noise))
        return self._finish(centre, signal.values, scale), scale

    def __call__(self, values: Floats, scale: Floats) -> Floats:
        return self._finish(blur(values, self.centre), values, scale)

    def _finish(self, centre: Floats, values: Floats, scale: Floats) -> Floats:
        each_pixel(_scaled_difference, (centre, blur(values, self.surround), scale))
        return centre


@kernel
def _unit_scale(
    start: int, stop: int, level: Floats, out: Floats, gain: float32, least: float32, unit: float32
) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[i] = unit / np.sqrt(noise_variance(level[i], gain, least))


@kernel
def _scaled_difference(start: int, stop: int, centre: Floats, surround: Floats, scale: Floats) -> None:
    for i in range(uint64(start), uint64(stop)):
        centre[i] = (centre[i] - surround[i]) * scale[i]


def _norm(centre: Triple, surround: Triple) -> float:
    """The SD that the difference of two blurs leaves of unit white noise."""
    return float(
        np.sqrt(_overlap(centre, centre) - 2 * _overlap(centre, surround) + _overlap(surround, surround))
    )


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
    size = {"bright": np.positive, "dark": np.negative, "both": np.absolute}[polarity]
    pixels = flat_indices(lambda value: size(value) > float32(least), contrast)
    in_ranges(_keep_peaks, len(pixels), 40 * len(pixels), contrast, pixels)
    return np.unravel_index(pixels[pixels >= 0], contrast.shape)
