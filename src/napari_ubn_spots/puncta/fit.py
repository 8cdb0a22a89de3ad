"""Fitting sources, alone or in close pairs, over a local background of their own.

A fit is Gauss-Newton on a window from which all other light is subtracted. Its unknowns are the background's
level, its slopes and a quartic along z, and then each source's amplitude, position and log width, with axes
in the order x, y, z.
"""

from typing import NamedTuple

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.kernels import subroutine
from .model import Sources, add_sources, bounds
from .signal import noise_variance
from .window import (
    FITTED,
    MISFIT,
    OBSERVED,
    OTHERS,
    PLANE,
    UNKNOWNS,
    USABLE,
    VECTOR,
    WEIGHT,
    depth_within,
    gather,
    products,
    profile,
    solve,
)

_REACH = 3.3  # the half side of a window, in usual widths
_STEPS = 10
SETTLED = 1.0  # standard errors; the step after one this small is far smaller
_NARROWEST, _WIDEST = 0.45, 2.5  # in pixels, and in usual widths


class Rules(NamedTuple):
    """What the kernels need of a `Signal`."""

    dims: int
    gain: np.float32
    least_variance: np.float32
    ceiling: np.float32
    roughness: float
    """The background's SD over that of white noise. The priors weigh more against a rough one."""


@subroutine
def _row(k: int, dims: int) -> int:
    """Where source k's unknowns start."""
    return 4 * dims - 5 + k * (1 + 2 * dims)


@subroutine
def _linearise(window: Floats, count: np.uint64, group: Sources, plane: Floats, rules: Rules) -> None:
    """Fill in the model, its derivatives, the misfit and the weights."""
    dims = rules.dims
    for p in range(count):
        window[FITTED, p] = plane[0]
    for a in range(1, _row(0, dims)):
        slope = np.float32(plane[a])
        for p in range(count):
            window[FITTED, p] += slope * window[PLANE + a, p]
    for k in range(len(group)):
        source, row = group[k], PLANE + _row(k, dims)
        amplitude = np.float32(source.amplitude)
        profile(window, count, row, source.position, source.width)
        for p in range(count):
            window[FITTED, p] += amplitude * window[row, p]
        for a in range(dims):
            centre, scale = np.float32(source.position[2 - a]), np.float32(1 / source.width[2 - a] ** 2)
            for p in range(count):
                offset = window[PLANE + 1 + a, p] - centre
                slope = amplitude * scale * offset * window[row, p]
                window[row + 1 + a, p], window[row + 1 + dims + a, p] = slope, slope * offset
    for p in range(count):
        expected = window[OTHERS, p] + window[FITTED, p]
        # A saturated pixel only says that there is at least that much light.
        counts = window[USABLE, p] * np.float32(min(window[OBSERVED, p], expected) < rules.ceiling)
        window[MISFIT, p] = counts * (window[OBSERVED, p] - expected)
        window[WEIGHT, p] = counts / noise_variance(expected, rules.gain, rules.least_variance)


@subroutine
def _add_priors(matrix: Floats, gradient: Floats, group: Sources, rules: Rules) -> None:
    """Log widths vary together by `spread`, and apart by half of it. Positions are only damped."""
    dims, scale = rules.dims, rules.roughness**2
    for k in range(len(group)):
        first, unit = _row(k, dims) + 1, group[k].usual
        for a in range(dims):
            matrix[first + a, first + a] += scale / (2 * unit[2 - a]) ** 2 if group[k].leash else 1e12
            stretch = np.log(group[k].width[2 - a] / unit[2 - a])
            for b in range(dims):
                precision = scale / group[k].spread ** 2 * (4 * ((a == b) - 1 / dims) + 1 / dims**2)
                matrix[first + dims + a, first + dims + b] += precision
                gradient[first + dims + b] -= precision * stretch


@subroutine
def _advance(group: Sources, step: Floats, covariance: Floats, box: Array, dims: int) -> float:
    """Take a step of bounded length. Returns its largest part, in standard errors."""
    largest = 0.0
    for k in range(len(group)):
        source, row = group[k], _row(k, dims)
        change = source.amplitude * min(max(step[row] / source.amplitude, -0.7), 3.0)
        source.amplitude += change
        square = change**2 / covariance[row, row]
        for a in range(dims):
            axis, i, j = 2 - a, row + 1 + a, row + 1 + dims + a
            centre, width = source.position[axis], source.width[axis]
            target = centre + min(max(step[i], -0.6 * width), 0.6 * width)
            start, leash = source.start[axis] - box[axis, 0], source.leash * max(source.usual[axis], 1.0)
            target = min(max(target, start - leash), start + leash)
            source.position[axis] = min(max(target, -0.49), box[axis, 1] - box[axis, 0] - 0.51)
            target = width * (1 + min(max(step[j], -0.25), 0.3))
            source.width[axis] = min(max(target, _NARROWEST), _WIDEST * source.usual[axis])
            square = max(square, (source.position[axis] - centre) ** 2 / covariance[i, i])
            square = max(square, (source.width[axis] / width - 1) ** 2 / covariance[j, j])
        largest = max(largest, square)
    return float(np.sqrt(largest))


@subroutine
def _record_light(window: Floats, count: np.uint64, group: Sources, k: int, rules: Rules) -> None:
    """Source k's evidence, its misfit and its shape, and whether the detector clipped it."""
    source, row = group[k], PLANE + _row(k, rules.dims)
    y, x = np.float32(source.position[1]), np.float32(source.position[2])
    high, wide = np.float32(source.width[1]), np.float32(source.width[2])
    pixels = first = second = near = squares = energy = upright = slanted = clipped = np.float32(1e-12)
    for p in range(count):
        light, weight, misfit = window[row, p] * window[USABLE, p], window[WEIGHT, p], window[MISFIT, p]
        pixels, first, second = pixels + weight, first + weight * light, second + weight * light * light
        near, squares = near + np.sqrt(light), squares + np.sqrt(light) * weight * misfit * misfit
        energy += light * light
        down, across = (window[PLANE + 2, p] - y) / high, (window[PLANE + 1, p] - x) / wide
        upright += light * misfit * (down * down - across * across)
        slanted += light * misfit * down * across
        clipped += light * np.float32(window[OBSERVED, p] >= rules.ceiling)
    source.evidence = abs(source.amplitude) * np.sqrt(max(float(second - first * first / pixels), 1e-12))
    source.misfit, source.saturated = np.sqrt(squares / near), clipped > 0.5
    source.oval[0] = np.log(high / wide) + 2 * upright / (source.amplitude * energy)
    source.oval[1] = 4 * slanted / (source.amplitude * energy)


@subroutine
def _record_errors(group: Sources, k: int, covariance: Floats, dims: int) -> None:
    """Source k's standard errors under white noise."""
    source, row = group[k], _row(k, dims)
    source.amplitude_sd = np.sqrt(abs(covariance[row, row]))
    flux = covariance[row, row] / source.amplitude**2
    for a in range(dims):
        i, j = row + 1 + a, row + 1 + dims + a
        source.position_sd[2 - a] = np.sqrt(abs(covariance[i, i]))
        source.width_sd[2 - a] = np.sqrt(abs(covariance[j, j]))
        flux += 2 * covariance[row, j] / source.amplitude
        for b in range(dims):
            flux += covariance[j, row + 1 + dims + b]
    source.flux_sd = np.sqrt(abs(flux))


@subroutine
def fit_group(
    values: Floats, usable: Mask, residual: Floats, group: Sources, rules: Rules, window: Floats
) -> Floats:
    """Fit one source or two, and keep `residual` up to date. Returns `window`, or a larger one to reuse."""
    dims, box, work = rules.dims, np.empty((3, 2), np.int64), np.empty((UNKNOWNS + 3, UNKNOWNS))
    matrix, gradient, step, plane = work[:UNKNOWNS], work[-3], work[-2], work[-1]
    size = _row(len(group), dims)
    add_sources(residual, group, np.float64(1))
    bounds(group, _REACH, values.shape, box)
    pixels = (box[0, 1] - box[0, 0]) * (box[1, 1] - box[1, 0]) * (box[2, 1] - box[2, 0])
    if pixels + VECTOR > window.shape[1]:
        window = np.zeros((PLANE + UNKNOWNS, 2 * pixels + VECTOR), np.float32)
    count = gather(values, usable, residual, box, window)
    for i in range(len(plane)):
        plane[i] = 0.0 if i else group[0].background
    for source in group:  # the fit works in the window's own coordinates
        for a in range(3):
            source.position[a] -= box[a, 0]
    moved = 0.0
    for _ in range(_STEPS):
        _linearise(window, count, group, plane, rules)
        products(window, count, size, matrix, gradient)
        _add_priors(matrix, gradient, group, rules)
        solve(matrix, gradient, size, step)
        if not abs(step[0]) < 1e30:  # too few usable pixels, or values that overflow
            break
        for i in range(_row(0, dims)):
            plane[i] += step[i]
        change = _advance(group, step, matrix, box, dims) / rules.roughness
        moved = max(moved, change)
        if not change >= SETTLED:
            break
    _linearise(window, count, group, plane, rules)
    for k in range(len(group)):
        _record_light(window, count, group, k, rules)
        _record_errors(group, k, matrix, dims)
        source = group[k]
        u = depth_within(source.position[0], box)
        source.background, source.moved = (
            plane[0] + u * u * (plane[4] + u * (plane[5] + u * plane[6])),
            moved,
        )
        for a in range(3):
            source.background += plane[3 - a] * source.position[a]
            source.position[a] += box[a, 0]
    add_sources(residual, group, np.float64(-1))
    return window
