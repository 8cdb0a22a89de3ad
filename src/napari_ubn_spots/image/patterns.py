"""Patterns that a sensor or a scanner lays over the image: offsets of rows or columns, and ripple.

The calibration decides whether a frame has them. Their strength is measured on the pixels that are fitted.
"""

from functools import lru_cache

import numpy as np
from numpy import float32, uint64
from scipy import fft, ndimage

from ..compute.arrays import Array, Floats, Mask, quantile
from ..compute.filters import blur
from ..compute.kernels import kernel
from ..settings import NoiseModel
from .noise import rescale

_LEAST_SIDE, _MOST_SIDE, _MOST_PLANES = 48, 192, 9
_STRIPED = 2.0  # what the two halves of the lines share, over how they differ; 1 without stripes
_STEEPEST = float32(25)  # three SDs of the noise's fourth difference
_TILE = 12
_PLAIN = 1.6  # times the variance of the noise and the pattern
_WIDEST_STRIPE = 40.0  # pixels; a slower change from line to line may be the specimen's
_RIPPLE_SIDE = 128  # pixels; enough to show one of a fifth of the noise SD
_PERIODS = 2.5, 24.0  # pixels
_RIPPLE_PEAK = 60.0  # times the power at the frequencies round it; noise reaches about 20
_RIPPLE_ALONE = 6.0  # times any other peak. A regular specimen has many
_STRONGEST_RIPPLE = 3.0  # noise SDs
_RIPPLE_REACH = 24.0  # pixels over which its phase is taken as steady


def _plain_variance(planes: Floats, along: int | tuple[int, int]) -> float:
    """The variance along some axes within the plainer tiles. A specimen that is regular all over has none."""
    rows, columns = planes.shape[1] // _TILE, planes.shape[2] // _TILE
    tiles = planes[:, : rows * _TILE, : columns * _TILE].reshape(-1, _TILE, columns, _TILE)
    return quantile(tiles.var(along, keepdims=True).mean((1, 3)), 0.25)


@kernel
def _bends(planes: Floats) -> tuple[Floats, Floats]:
    """The fourth differences along the rows, at whose scale a specimen is smooth, and each row's total."""
    depth, height, width = planes.shape
    bends, energy = np.empty((depth, height, width - 4), np.float32), np.empty((depth, height), np.float32)
    for z in range(depth):
        for y in range(height):
            a, b, c, d, e = (
                planes[z, y],
                planes[z, y, 1:],
                planes[z, y, 2:],
                planes[z, y, 3:],
                planes[z, y, 4:],
            )
            total = float32(0)
            for x in range(uint64(width - 4)):
                bend = a[x] + e[x] - float32(4) * (b[x] + d[x]) + float32(6) * c[x]
                bends[z, y, x] = min(max(bend, -_STEEPEST), _STEEPEST)
                total += abs(bends[z, y, x])
            energy[z, y] = total
    return bends, energy


def _has_stripes(planes: Floats) -> bool:
    """Whether the columns of planes in noise SDs have offsets that change from each to the next."""
    (bends, energy), half = _bends(np.ascontiguousarray(planes)), planes.shape[1] // 2
    # The rows with the least of the specimen.
    plain = (energy <= np.sort(energy)[:, half - 1, None])[:, None] * np.float32(2 / half)
    first, second = plain[..., :half] @ bends[:, :half], plain[..., half:] @ bends[:, half:]
    shared, differing = quantile(np.abs(first + second), 0.5), quantile(np.abs(first - second), 0.5)
    return bool(shared > _STRIPED * differing and shared > 1 and _plain_variance(planes, 1) < _PLAIN)


@lru_cache(8)
def _spectral_grid(height: int, width: int) -> tuple[Floats, Array, Floats, Mask]:
    """A window; the order of a real spectrum's rows; its squared frequencies; and where a ripple may lie."""
    rows, window = fft.fftshift(np.arange(height)), np.outer(np.hanning(height), np.hanning(width))
    squared = fft.fftfreq(height)[rows, None] ** 2 + fft.rfftfreq(width) ** 2
    sought = (squared >= _PERIODS[1] ** -2) & (squared <= _PERIODS[0] ** -2)
    return window.astype(np.float32), rows, squared, sought


@kernel
def _steepness(planes: Floats) -> Floats:
    out = np.zeros(planes.shape, np.float32)
    for z in range(len(planes)):
        for y in range(1, planes.shape[1] - 1):
            above, below, left, right = (
                planes[z, y - 1, 1:],
                planes[z, y + 1, 1:],
                planes[z, y],
                planes[z, y, 2:],
            )
            for x in range(uint64(len(right))):
                out[z, y, x + uint64(1)] = (below[x] - above[x]) ** 2 + (right[x] - left[x]) ** 2
    return out


def _ripple(planes: Floats) -> tuple[float, float] | None:
    """The frequency along y and x, in radians a pixel, of one sharp peak in the spectrum."""
    height, width = planes.shape[1:]
    window, rows, squared, sought = _spectral_grid(height, width)
    steepness = _steepness(smooth := blur(planes, (0.0, 3.0, 3.0)))
    window = window * (steepness < 9 * quantile(steepness[:, ::3, ::3], 0.5))  # edges would drown it
    spectrum = fft.rfft2((planes - smooth) * window).take(rows, 1)
    power = np.log((spectrum * spectrum.conj()).real.sum(0) / len(planes) + 1e-3)
    excess = (power - blur(power[None], (0.0, 5.0, 5.0))[0]) * sought
    y, x = divmod(int(excess.argmax()), excess.shape[1])
    if (height_of_peak := excess[y, x]) < np.log(_RIPPLE_PEAK):
        return None
    passed = (1 - np.exp(-18 * np.pi**2 * squared[y, x])) * window.sum() / len(window) + 1e-9
    amplitude, twin = 2 * np.exp(power[y, x] / 2) / passed, height // 2 * 2 - y
    excess[y - 3 : y + 4, max(x - 3, 0) : x + 4] = excess[twin - 3 : twin + 4, : max(4 - x, 0)] = 0
    if not 0.15 < amplitude < _STRONGEST_RIPPLE or height_of_peak - excess.max() < np.log(_RIPPLE_ALONE):
        return None
    if _plain_variance(planes, (1, 3)) > _PLAIN * (1 + amplitude**2 / 2):
        return None

    def refined(cycles: int, length: int, before: float, after: float) -> float:
        return float(
            2 * np.pi * (cycles + (before - after) / (2 * (before - 2 * power[y, x] + after))) / length
        )

    return (
        refined(y - height // 2, height, power[y - 1, x], power[y + 1, x]),
        refined(x, width, power[y, x - 1] if x else power[twin, 1], power[y, x + 1]),
    )


def find_patterns(planes: Floats, noise: NoiseModel) -> NoiseModel:
    """`noise` with the patterns that a stack of sample planes shows. Missing pixels are NaN."""
    if min(planes.shape[1:]) < _LEAST_SIDE:
        return noise
    top, left = (max(length - _MOST_SIDE, 0) // 2 for length in planes.shape[1:])
    planes = planes[:: -(-len(planes) // _MOST_PLANES), top : top + _MOST_SIDE, left : left + _MOST_SIDE]
    scaled = rescale(planes, noise.level, noise.sd)
    scaled[np.isnan(scaled)] = 0
    return noise.replace(
        striped_rows=_has_stripes(scaled.swapaxes(1, 2)),
        striped_columns=_has_stripes(scaled),
        ripple=_ripple(scaled[:, :_RIPPLE_SIDE, :_RIPPLE_SIDE]),
    )


def _column_offsets(plane: Floats, present: Mask) -> Floats:
    """From the steps between columns, where the specimen is level."""
    steps = np.diff(plane, axis=1)
    usual = np.median(steps, axis=0)
    slope = np.abs(blur((steps - usual)[None], (0.0, 2.0, 2.0))[0])
    level = ~ndimage.maximum_filter((slope > 5 * np.median(slope)) | ~present[:, 1:] | ~present[:, :-1], 5)
    offsets = np.r_[0, np.cumsum(((steps * level).sum(0) + usual) / (level.sum(0) + 1))]
    line = np.polyval(np.polyfit(np.arange(len(offsets)), offsets, 1), np.arange(len(offsets)))
    return np.asarray(offsets - line - ndimage.gaussian_filter1d(offsets - line, _WIDEST_STRIPE), np.float32)


def _wave(values: Floats, frequency: tuple[float, float]) -> Floats:
    y, x = np.arange(values.shape[1], dtype=np.float32)[:, None], np.arange(values.shape[2], dtype=np.float32)
    phase, sigma = frequency[0] * y + frequency[1] * x, float(3 / np.hypot(*frequency))
    fast = (values - blur(values, (0.0, sigma, sigma))).clip(-2 * _STRONGEST_RIPPLE, 2 * _STRONGEST_RIPPLE)
    reach = 0.0, _RIPPLE_REACH, _RIPPLE_REACH
    return np.asarray(sum(2 * blur(fast * wave, reach) * wave for wave in (np.cos(phase), np.sin(phase))))


def measure_patterns(values: Floats, present: Mask, noise: NoiseModel) -> Floats:
    """The patterns that `noise` names, in ZYX `values` that are in noise SDs and have no gaps."""
    patterns = _wave(values, noise.ripple) if noise.ripple else np.zeros_like(values)
    for plane, there, pattern in zip(values, present, patterns, strict=True):
        if noise.striped_columns and min(plane.shape) >= _LEAST_SIDE:
            pattern += _column_offsets(plane - pattern, there)
        if noise.striped_rows and min(plane.shape) >= _LEAST_SIDE:
            pattern += _column_offsets((plane - pattern).T, there.T)[:, None]
    return patterns
