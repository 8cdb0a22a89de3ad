"""Smoothing of ZYX float32 arrays, several times faster than scipy's because the loops vectorise."""

from functools import lru_cache

import numpy as np

from ..arrays import Array, Floats, Mask, Triple
from ..parallel import in_ranges, kernel


def relative_spacing(shape: tuple[int, ...], spacing: Triple) -> Triple:
    """Each axis's step as a multiple of the finest, and infinite for an axis of length 1."""
    steps = [step if length > 1 else np.inf for step, length in zip(spacing, shape, strict=True)]
    finest = min(steps) if np.isfinite(min(steps)) else 1.0
    return steps[0] / finest, steps[1] / finest, steps[2] / finest


def in_pixels(length: float, steps: Triple) -> Triple:
    """A length in units of the finest step, as pixels along z, y and x."""
    return length / steps[0], length / steps[1], length / steps[2]


@lru_cache(256)
def gaussian_taps(sigma: float) -> Floats:
    """A Gaussian's weights at offsets 0, 1, 2 and so on, out to three SDs."""
    taps = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / max(sigma, 1e-3)) ** 2)
    return np.asarray(taps / (2 * taps.sum() - 1), np.float32)


def noise_gain(sigma: Triple) -> float:
    """The SD that `blur` leaves of unit white noise."""
    return float(np.sqrt(np.prod([2 * taps @ taps - taps[0] ** 2 for taps in map(gaussian_taps, sigma)])))


@kernel
def _mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return index if index < length else 2 * length - 1 - index


@kernel
def _blur_rows(start: int, stop: int, source: Floats, across: Floats, along: Floats, out: Floats) -> None:
    """Filter each plane `across` its rows and then `along` them."""
    height, width, reach = source.shape[1], source.shape[2], len(along) - 1
    line = np.empty(width + 2 * reach, np.float32)
    middle = np.uint64(reach)  # unsigned indices spare numba its check for negative ones
    for row in range(start, stop):
        z, y = row // height, row % height
        for x in range(np.uint64(width)):
            line[middle + x] = across[0] * source[z, y, x]
        for offset in range(1, len(across)):
            above, below, tap = _mirror(y - offset, height), _mirror(y + offset, height), across[offset]
            for x in range(np.uint64(width)):
                line[middle + x] += tap * (source[z, above, x] + source[z, below, x])
        for offset in range(1, reach + 1):
            line[reach - offset] = line[reach + _mirror(-offset, width)]
            line[reach + width - 1 + offset] = line[reach + _mirror(width - 1 + offset, width)]
        for x in range(np.uint64(width)):
            out[z, y, x] = along[0] * line[middle + x]
        for offset in range(1, reach + 1):
            left, right, tap = np.uint64(reach - offset), np.uint64(reach + offset), along[offset]
            for x in range(np.uint64(width)):
                out[z, y, x] += tap * (line[left + x] + line[right + x])


def blur(values: Floats, sigma: Triple) -> Floats:
    """A Gaussian blur with an SD in pixels for each of z, y and x, mirrored at the borders."""
    source = np.ascontiguousarray(values, np.float32)
    (depth, height, width), (z_taps, y_taps, x_taps) = source.shape, map(gaussian_taps, sigma)
    out = np.empty_like(source)
    in_ranges(_blur_rows, depth * height, source.size, source, y_taps, x_taps, out)
    if depth > 1 and len(z_taps) > 1:
        planes = out.reshape(1, depth, height * width)
        out = np.empty_like(planes)
        in_ranges(_blur_rows, depth, source.size, planes, z_taps, gaussian_taps(0.0), out)
    return out.reshape(source.shape)


def halve(values: Floats, factors: tuple[int, ...]) -> Floats:
    """Means of blocks of `factors` (each 1 or 2) pixels. An odd last pixel is a block of its own."""
    for axis, factor in enumerate(factors):
        if factor == 2:
            lines = np.moveaxis(values, axis, 0)
            sums = lines[::2].copy(order="K")
            sums[: len(lines) // 2] += lines[1::2]
            sums[: len(lines) // 2] *= 0.5
            values = np.moveaxis(sums, 0, axis)
    return np.ascontiguousarray(values)


def enlarge(values: Array, factors: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """The inverse of `halve`: each value repeated over its block."""
    for axis in reversed(range(3)):
        if values.shape[axis] < shape[axis]:
            values = values.repeat(factors[axis], axis)
    return np.ascontiguousarray(values[: shape[0], : shape[1], : shape[2]])


def interpolate(values: Floats, shape: tuple[int, ...]) -> Floats:
    """The smooth inverse of `halve`: linear between the blocks' centres, and on beyond the outermost."""
    for axis in reversed(range(3)):
        if values.shape[axis] == shape[axis]:
            continue
        lines = np.moveaxis(values, axis, 0)
        doubled = values.repeat(2, axis)
        out = np.moveaxis(doubled, axis, 0)
        if len(lines) > 1:
            quarter = (lines[1:] - lines[:-1]) * np.float32(0.25)
            out[1:-1:2] += quarter
            out[2::2] -= quarter
            out[0] -= quarter[0]
            out[-1] += quarter[-1]
        values = np.moveaxis(out[: shape[axis]], 0, axis)
    return np.ascontiguousarray(values)


def fill_gaps(values: Floats, weight: Floats | Mask) -> Floats:
    """`values` where `weight` is 1, and a smooth continuation of them where it is 0."""
    share = weight.astype(np.float32, copy=False)
    known = np.where(share > 0, values, np.float32(0))
    if share.min() >= 1 or not share.any() or known.size == 1:
        return known
    coarse_share = halve(share, (2, 2, 2))
    coarse = halve(known * share, (2, 2, 2)) / np.maximum(coarse_share, np.float32(1e-9))
    guess = interpolate(fill_gaps(coarse, np.minimum(2 * coarse_share, np.float32(1))), values.shape)
    guess = blur(guess + share * (known - guess), (1.0, 1.0, 1.0))
    return guess + share * (known - guess)


@kernel
def _row_maxima(start: int, stop: int, source: Floats, reach: tuple[int, int, int], out: Floats) -> None:
    depth, height, width = source.shape
    line, middle = np.empty(width + 2 * reach[2], np.float32), np.uint64(reach[2])
    for row in range(start, stop):
        z, y = row // height, row % height
        for x in range(len(line)):
            line[x] = -np.inf
        for plane in range(max(z - reach[0], 0), min(z + reach[0] + 1, depth)):
            for other in range(max(y - reach[1], 0), min(y + reach[1] + 1, height)):
                for x in range(np.uint64(width)):
                    line[middle + x] = max(line[middle + x], source[plane, other, x])
        for offset in range(np.uint64(2 * reach[2] + 1)):
            for x in range(np.uint64(width)):
                out[z, y, x] = max(out[z, y, x], line[offset + x]) if offset else line[x]


def local_maximum(values: Floats, reach: tuple[int, ...]) -> Floats:
    """The greatest value within `reach` pixels along z, y and x."""
    out = np.empty(values.shape, np.float32)
    in_ranges(
        _row_maxima,
        len(values) * values.shape[1],
        values.size,
        np.ascontiguousarray(values, np.float32),
        reach,
        out,
    )
    return out
