"""Moving ZYX arrays between a grid and one of half its resolution, and filling gaps by doing so."""

import numpy as np
from numpy import float32, uint64

from .arrays import Floats, Mask
from .filters import blur
from .kernels import kernel, subroutine
from .parallel import each_pixel, in_ranges


@kernel
def _halve_rows(start: int, stop: int, source: Floats, factors: tuple[int, int, int], out: Floats) -> None:
    (depth, height, width), one = source.shape, uint64(1)
    line = np.empty(width + 1, np.float32)
    for row in range(start, stop):
        z, y = row // out.shape[1], row % out.shape[1]
        z0, z1 = z * factors[0], min((z + 1) * factors[0], depth) - 1
        y0, y1 = y * factors[1], min((y + 1) * factors[1], height) - 1
        for x in range(uint64(width)):
            line[x] = (source[z0, y0, x] + source[z0, y1, x]) + (source[z1, y0, x] + source[z1, y1, x])
        line[width] = line[width - 1]
        for x in range(uint64(out.shape[2])):
            pair = line[x + x] + line[x + x + one] if factors[2] == 2 else line[x] + line[x]
            out[z, y, x] = float32(0.125) * pair


def halve(values: Floats | Mask, factors: tuple[int, ...] = (2, 2, 2)) -> Floats:
    """Means of blocks of `factors` (each 1 or 2) pixels. An odd last pixel is a block of its own."""
    out = np.empty(
        tuple(-(-length // factor) for length, factor in zip(values.shape, factors, strict=True)), np.float32
    )
    source = np.ascontiguousarray(values, np.float32)
    in_ranges(_halve_rows, len(out) * out.shape[1], source.size // 2, source, factors, out)
    return out


@kernel
def _enlarge_rows(start: int, stop: int, source: Floats, factors: tuple[int, int, int], out: Floats) -> None:
    for row in range(start, stop):
        z, y = row // out.shape[1], row % out.shape[1]
        line, shift = source[z // factors[0], y // factors[1]], uint64(factors[2] // 2)
        for x in range(uint64(out.shape[2])):
            out[z, y, x] = line[x >> shift]


def enlarge(values: Floats, factors: tuple[int, ...], shape: tuple[int, ...]) -> Floats:
    """The inverse of `halve`: each value repeated over its block of `factors` (1, 2 or 4) pixels."""
    source, out = np.ascontiguousarray(values, np.float32), np.empty(shape, np.float32)
    in_ranges(_enlarge_rows, shape[0] * shape[1], out.size, source, factors, out)
    return out


@subroutine
def _neighbour(index: int, length: int, coarse: int) -> tuple[int, int, float32]:
    """The block that holds a pixel, the next nearest block, and the latter's weight."""
    if length == coarse or coarse == 1:
        return min(index, coarse - 1), 0, float32(0)
    own, step = index // 2, 1 if index % 2 else -1
    return (own, own + step, float32(0.25)) if 0 <= own + step < coarse else (own, own - step, float32(-0.25))


@kernel
def _interpolate_rows(start: int, stop: int, source: Floats, out: Floats) -> None:
    (depth, height, width), coarse, one = out.shape, source.shape[2], uint64(1)
    line = np.empty(coarse + 2, np.float32)
    for row in range(start, stop):
        z, y = row // height, row % height
        (z0, z1, a), (y0, y1, b) = _neighbour(z, depth, len(source)), _neighbour(y, height, source.shape[1])
        for x in range(uint64(coarse)):
            near = source[z0, y0, x] + b * (source[z0, y1, x] - source[z0, y0, x])
            far = source[z1, y0, x] + b * (source[z1, y1, x] - source[z1, y0, x])
            line[x + one] = near + a * (far - near)
        if coarse == width:
            for x in range(uint64(width)):
                out[z, y, x] = line[x + one]
            continue
        line[0] = 2 * line[1] - line[min(2, coarse)]
        line[coarse + 1] = 2 * line[coarse] - line[max(coarse - 1, 1)]
        out[z, y, width - 1] = float32(0.75) * line[coarse] + float32(0.25) * line[coarse - 1]
        for x in range(uint64(width // 2)):
            out[z, y, x + x] = float32(0.75) * line[x + one] + float32(0.25) * line[x]
            out[z, y, x + x + one] = float32(0.75) * line[x + one] + float32(0.25) * line[x + one + one]


def interpolate(values: Floats, shape: tuple[int, ...]) -> Floats:
    """The smooth inverse of `halve`: linear between the blocks' centres, and on beyond the outermost."""
    out = np.empty(shape, np.float32)
    in_ranges(_interpolate_rows, shape[0] * shape[1], out.size, np.ascontiguousarray(values, np.float32), out)
    return out


@kernel
def _blend(start: int, stop: int, values: Floats, share: Floats, guess: Floats) -> None:
    for i in range(uint64(start), uint64(stop)):
        guess[i] += share[i] * (values[i] - guess[i]) if share[i] > 0 else float32(0)


@kernel
def _weigh(start: int, stop: int, values: Floats, share: Floats, out: Floats) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[i] = share[i] * values[i] if share[i] > 0 else float32(0)


@kernel
def _unweigh(start: int, stop: int, values: Floats, share: Floats) -> None:
    """From the block means of weighed values and of their shares, to the blocks' own values and shares."""
    for i in range(uint64(start), uint64(stop)):
        values[i], share[i] = values[i] / max(share[i], float32(1e-9)), min(share[i] + share[i], float32(1))


def fill_gaps(values: Floats, weight: Floats | Mask) -> Floats:
    """`values` where `weight` is 1, and a smooth continuation of them where it is 0."""
    known, share = np.ascontiguousarray(values, np.float32), np.ascontiguousarray(weight, np.float32)
    if known.size == 1:
        return np.where(share > 0, known, float32(0))
    filled = np.empty(known.shape, np.float32)
    each_pixel(_weigh, (known, share, filled))
    if share.min() >= 1:
        return filled
    coarse = halve(filled), halve(share)
    each_pixel(_unweigh, coarse)
    guess = interpolate(fill_gaps(*coarse), known.shape)
    each_pixel(_blend, (known, share, guess))
    each_pixel(_blend, (known, share, blur(guess, (1.0, 1.0, 1.0), out=filled)))
    return filled
