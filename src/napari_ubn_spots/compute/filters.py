"""Smoothing of ZYX float32 arrays, several times faster than scipy's because the loops vectorise."""

from functools import lru_cache

import numpy as np
from numpy import float32, uint64

from .arrays import Array, Floats, Triple
from .kernels import inlined, kernel
from .parallel import in_ranges

_STRIP = 4096  # pixels
_VECTOR = 16  # pixels; a loop over a multiple of this has no slow remainder


def relative_spacing(shape: tuple[int, ...], spacing: Triple) -> Triple:
    """Each axis's step as a multiple of the finest, and infinite for an axis of length 1."""
    steps = [step if length > 1 else np.inf for step, length in zip(spacing, shape, strict=True)]
    finest = min(steps) if np.isfinite(min(steps)) else 1.0
    return steps[0] / finest, steps[1] / finest, steps[2] / finest


def in_pixels(length: float, steps: Triple) -> Triple:
    """A length in units of the finest step, as pixels along z, y and x."""
    return length / steps[0], length / steps[1], length / steps[2]


def same_noise_as(sigma: float, steps: Triple) -> Triple:
    """A blur that averages about as many pixels as one of `sigma` does in a plane. Close planes need less."""
    return in_pixels(sigma * min(steps[0] / 3.3, 1) ** (1 / 3), steps)


@lru_cache(256)
def gaussian_taps(sigma: float) -> Floats:
    """A Gaussian's weights at offsets 0, 1, 2 and so on to about three SDs, which is a multiple of four."""
    reach = 4 * (int(max(2.8 * sigma - 0.5, 0)) // 4 + 1)
    taps = np.exp(-0.5 * (np.arange(reach + 1) / max(sigma, 1e-3)) ** 2)
    return np.asarray(np.where(taps > 1e-6, taps, 0) / (2 * taps.sum() - 1), np.float32)


@lru_cache(256)
def noise_gain(sigma: Triple) -> float:
    """The SD that `blur` leaves of unit white noise."""
    return float(np.sqrt(np.prod([2 * taps @ taps - taps[0] ** 2 for taps in map(gaussian_taps, sigma)])))


@inlined
def _mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return index if index < length else 2 * length - 1 - index


@inlined
def _weighted_sum(source: Floats, starts: Array, taps: Floats, out: Floats, at: int, width: int) -> None:
    """`out[at + x]` = the sum over k of `taps[k] * (source[starts[k, 0] + x] + source[starts[k, 1] + x])`.

    The first tap is the centre, which counts once. Four taps a pass save stores.
    Unsigned indices spare numba its check for negative ones.
    """
    target, centre, own = uint64(at), starts[0, 0], taps[0]
    for k in range(1, len(taps), 4):
        a, b, c, d = taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
        a0, b0, c0, d0 = starts[k, 0], starts[k + 1, 0], starts[k + 2, 0], starts[k + 3, 0]
        a1, b1, c1, d1 = starts[k, 1], starts[k + 1, 1], starts[k + 2, 1], starts[k + 3, 1]
        for x in range(uint64(width)):
            total = a * (source[a0 + x] + source[a1 + x]) + b * (source[b0 + x] + source[b1 + x])
            total += c * (source[c0 + x] + source[c1 + x]) + d * (source[d0 + x] + source[d1 + x])
            out[target + x] = total + (out[target + x] if k > 1 else own * source[centre + x])


@kernel
def _blur_rows(
    start: int, stop: int, source: Floats, height: int, width: int, across: Floats, along: Floats,
    every: int, out: Floats,
) -> None:  # fmt: skip
    """Filter each flattened plane `across` its rows and then `along` them.

    Where there is room, a row runs on to a whole number of vectors. The next overwrites what it left.
    """
    reach, padded = every * (len(along) - 1), -(-width // _VECTOR) * _VECTOR
    line, margins = np.zeros(padded + 2 * reach, np.float32), np.empty((2 * reach, 2), uint64)
    rows, columns = np.empty((len(across), 2), uint64), np.empty((len(along), 2), uint64)
    for k in range(len(along)):
        columns[k, 0], columns[k, 1] = reach - every * k, reach + every * k
    for k in range(2 * reach):
        outside = k if k < reach else k + width
        margins[k, 0], margins[k, 1] = outside, reach + _mirror(outside - reach, width)
    for row in range(start, stop):
        y = row % height
        for k in range(len(across)):
            rows[k, 0] = (row - y + _mirror(y - every * k, height)) * width
            rows[k, 1] = (row - y + _mirror(y + every * k, height)) * width
        can_read = (row + every * len(across)) * width + padded <= len(source)
        _weighted_sum(source, rows, across, line, reach, padded if can_read else width)
        for k in range(2 * reach):
            line[margins[k, 0]] = line[margins[k, 1]]
        can_write = padded <= (stop - row) * width
        _weighted_sum(line, columns, along, out, row * width, padded if can_write else width)


@kernel
def _blur_planes(start: int, stop: int, source: Floats, depth: int, taps: Floats, out: Floats) -> None:
    """Filter a range of each flattened plane's pixels along z, in strips that stay in cache."""
    plane, starts = len(source) // depth, np.empty((len(taps), 2), uint64)
    for first in range(start, stop, _STRIP):
        for z in range(depth):
            for k in range(len(taps)):
                starts[k, 0] = _mirror(z - k, depth) * plane + first
                starts[k, 1] = _mirror(z + k, depth) * plane + first
            _weighted_sum(source, starts, taps, out, z * plane + first, min(_STRIP, stop - first))


def blur(values: Floats, sigma: Triple, out: Floats | None = None, every: int = 1) -> Floats:
    """A Gaussian blur with an SD in pixels for each of z, y and x, mirrored at the borders.

    `out` is a spare float32 array to use, other than `values`. Fresh memory costs more than the blur.
    Of planes that are already smooth over `every` pixels, only pixels that far apart need be added.
    """
    source, (depth, height, width) = np.ascontiguousarray(values, np.float32).reshape(-1), values.shape
    z_taps, y_taps, x_taps = map(gaussian_taps, (sigma[0], sigma[1] / every, sigma[2] / every))
    if depth > 1 and z_taps[1]:
        planes, source = source, np.empty(source.shape, np.float32)
        in_ranges(_blur_planes, height * width, 2 * source.size, planes, depth, z_taps, source)
    out = np.empty(values.shape, np.float32) if out is None else out
    given = source, height, width, y_taps, x_taps, every, out.reshape(-1)
    in_ranges(_blur_rows, depth * height, 6 * out.size, *given)
    return out


@kernel
def _row_maxima(
    start: int, stop: int, source: Floats, sign: float32, reach: tuple[int, int], out: Floats
) -> None:
    height, width = source.shape[1:]
    line, middle = np.empty(width + 2 * reach[1], np.float32), uint64(reach[1])
    for row in range(start, stop):
        z, y = row // height, row % height
        for x in range(len(line)):
            line[x] = -np.inf
        for other in range(max(y - reach[0], 0), min(y + reach[0] + 1, height)):
            for x in range(uint64(width)):
                line[middle + x] = max(line[middle + x], sign * source[z, other, x])
        for offset in range(uint64(2 * reach[1] + 1)):
            for x in range(uint64(width)):
                out[z, y, x] = max(out[z, y, x], line[offset + x]) if offset else line[x]


def local_maximum(values: Floats, reach: tuple[int, ...], sign: int = 1) -> Floats:
    """The greatest of `sign * values` within `reach` pixels along z, y and x."""
    source, out = np.ascontiguousarray(values, np.float32), np.empty(values.shape, np.float32)
    if reach[0] and len(out) > 1:  # along z first, with each plane as one long row
        rows = source.reshape(1, len(out), -1)
        source, sign = local_maximum(rows, (0, reach[0], 0), sign).reshape(out.shape), 1
    in_ranges(_row_maxima, len(out) * values.shape[1], 4 * out.size, source, float32(sign), reach[1:], out)
    return out
