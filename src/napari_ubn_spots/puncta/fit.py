"""Fitting sources, alone or in close pairs, over a plane of their own as the local background.

A fit is Gauss-Newton on a window from which all other light is subtracted. Its unknowns are the plane's
level and slopes, and then each source's amplitude, position and log width, with axes in the order x, y, z.
"""

from typing import NamedTuple

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.kernels import kernel
from .model import WIDEST, Sources, add_sources, bounds, noise_variance
from .window import (
    FITTED,
    LEFT,
    LIGHT,
    MISFIT,
    OBSERVED,
    OTHERS,
    PLANE,
    UNKNOWNS,
    USABLE,
    WEIGHT,
    gather,
    products,
    profile,
    solve,
)

_STEPS = 10
SETTLED = 1.0  # standard errors; the step after one this small is far smaller
_NARROWEST = 0.45  # pixels


class Rules(NamedTuple):
    """What the kernels need of a `Signal` and its `Optics`."""

    dims: int
    gain: np.float32
    least_variance: np.float32
    ceiling: np.float32
    reach: float
    taper: float
    spread: float
    error_scale: float


@kernel
def _linearise(window: Floats, count: np.uint64, group: Sources, plane: Floats, rules: Rules) -> None:
    """Fill in the model, its derivatives, the misfit and the weights."""
    dims = rules.dims
    for p in range(count):
        window[FITTED, p] = plane[0]
    for a in range(1, 1 + dims):
        slope = np.float32(plane[a])
        for p in range(count):
            window[FITTED, p] += slope * window[PLANE + a, p]
    for k in range(len(group)):
        source, row = group[k], PLANE + 1 + dims + k * (1 + 2 * dims)
        amplitude = np.float32(source.amplitude)
        profile(window, count, row, source.position, source.width, np.float64(1))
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


@kernel
def _add_priors(matrix: Floats, gradient: Floats, group: Sources, unit: Floats, rules: Rules) -> None:
    """Log widths vary together by `spread`, and apart by half of it. Positions are only damped."""
    dims, scale = rules.dims, rules.error_scale**2
    for k in range(len(group)):
        first = 2 + dims + k * (1 + 2 * dims)
        for a in range(dims):
            matrix[first + a, first + a] += 1e12 if group[k].pinned else scale / (2 * unit[2 - a]) ** 2
            stretch = np.log(group[k].width[2 - a] / unit[2 - a])
            for b in range(dims):
                precision = scale / rules.spread**2 * (4 * ((a == b) - 1 / dims) + 1 / dims**2)
                matrix[first + dims + a, first + dims + b] += precision
                gradient[first + dims + b] -= precision * stretch


@kernel
def _advance(group: Sources, step: Floats, covariance: Floats, box: Array, unit: Floats, dims: int) -> float:
    """Take a step of bounded length. Returns its largest part, in standard errors."""
    largest = 0.0
    for k in range(len(group)):
        source, row = group[k], 1 + dims + k * (1 + 2 * dims)
        change = source.amplitude * min(max(step[row] / source.amplitude, -0.7), 3.0)
        source.amplitude += change
        square = change**2 / covariance[row, row]
        for a in range(dims):
            axis, i, j = 2 - a, row + 1 + a, row + 1 + dims + a
            centre, width = source.position[axis], source.width[axis]
            target = centre + min(max(step[i], -0.6 * width), 0.6 * width)
            source.position[axis] = min(max(target, -0.49), box[axis, 1] - box[axis, 0] - 0.51)
            target = width * (1 + min(max(step[j], -0.25), 0.3))
            source.width[axis] = min(max(target, _NARROWEST), WIDEST * unit[axis])
            square = max(square, (source.position[axis] - centre) ** 2 / covariance[i, i])
            square = max(square, (source.width[axis] / width - 1) ** 2 / covariance[j, j])
        largest = max(largest, square)
    return float(np.sqrt(largest))


@kernel
def _record_errors(
    window: Floats, count: np.uint64, group: Sources, covariance: Floats, rules: Rules
) -> None:
    """Standard errors, widened where a source's own pixels fit worse than noise and texture explain."""
    dims = rules.dims
    for k in range(len(group)):
        source, row = group[k], 1 + dims + k * (1 + 2 * dims)
        squares, used = np.float32(0), np.float32(1e-6)
        for p in range(count):
            window[LEFT, p] = window[MISFIT, p]
            near = np.sqrt(window[PLANE + row, p]) * window[USABLE, p]
            squares += near * window[WEIGHT, p] * window[MISFIT, p] * window[MISFIT, p]
            used += near
        scale = max(rules.error_scale**2, float(squares / used))
        source.amplitude_sd = np.sqrt(scale * covariance[row, row])
        flux = covariance[row, row] / source.amplitude**2
        for a in range(dims):
            i, j = row + 1 + a, row + 1 + dims + a
            source.position_sd[2 - a] = np.sqrt(scale * covariance[i, i])
            source.width_sd[2 - a] = np.sqrt(scale * covariance[j, j])
            flux += 2 * covariance[row, j] / source.amplitude
            for b in range(dims):
                flux += covariance[j, row + 1 + dims + b]
        source.flux_sd = np.sqrt(scale * max(flux, 0.0))


@kernel
def _record_shape(window: Floats, count: np.uint64, group: Sources, k: int, unit: Floats, dims: int) -> None:
    """Source k's second moments: those of its fit, corrected by its misfit. Leaves its profile in LIGHT."""
    source = group[k]
    profile(window, count, LIGHT, source.position, source.width, np.float64(1))
    for a in range(dims):
        for b in range(a + 1):
            first, second = np.float32(source.position[2 - a]), np.float32(source.position[2 - b])
            moment, energy = np.float32(0), np.float32(1e-6)
            for p in range(count):
                light = window[USABLE, p] * window[LIGHT, p]
                offsets = (window[PLANE + 1 + a, p] - first) * (window[PLANE + 1 + b, p] - second)
                moment += light * offsets * window[LEFT, p]
                energy += light * light
            variance = (a == b) * source.width[2 - a] ** 2 + 4 * moment / (source.amplitude * energy)
            source.shape[2 - a, 2 - b] = source.shape[2 - b, 2 - a] = variance / (unit[2 - a] * unit[2 - b])


@kernel
def _record_evidence(
    window: Floats, count: np.uint64, group: Sources, k: int, unit: Floats, rules: Rules, work: Floats
) -> None:
    """Source k's amplitude at the usual width over its standard error, in a tapered regression."""
    source = group[k]
    amplitude, size = np.float32(source.amplitude), rules.dims + 2
    profile(window, count, PLANE + size - 1, source.position, unit, np.float64(1))
    profile(window, count, WEIGHT, source.position, unit, rules.taper)
    for p in range(count):
        window[WEIGHT, p] *= window[USABLE, p]
        window[MISFIT, p] = window[LEFT, p] + amplitude * window[LIGHT, p]
    matrix, gradient, step = work[:UNKNOWNS], work[UNKNOWNS], work[UNKNOWNS + 1]
    products(window, count, size, matrix, gradient)
    solve(matrix, gradient, size, step)
    for p in range(count):  # MISFIT becomes each pixel's weight in the amplitude
        window[MISFIT, p] = 0
    for i in range(size):
        factor = np.float32(matrix[size - 1, i])
        for p in range(count):
            window[MISFIT, p] += factor * window[WEIGHT, p] * window[PLANE + i, p]
    total, clipped = np.float32(1e-30), np.float32(0)
    for p in range(count):
        clipped += window[LIGHT, p] * np.float32(window[OBSERVED, p] * window[USABLE, p] >= rules.ceiling)
        # The noise at a third of the source's height makes the ratio normal under photon noise too.
        level = window[OTHERS, p] + window[FITTED, p] - np.float32(2 / 3) * amplitude * window[LIGHT, p]
        variance = noise_variance(level, rules.gain, rules.least_variance)
        total += variance * window[MISFIT, p] * window[MISFIT, p]
    source.saturated = clipped > 0.5
    source.evidence = step[size - 1] * np.sign(amplitude) / np.sqrt(total)


@kernel
def fit_groups(
    values: Floats,
    usable: Mask,
    residual: Floats,
    sources: Sources,
    starts: Array,
    unit: Floats,
    rules: Rules,
    window: Floats,
) -> None:
    """Fit each group `sources[starts[i] : starts[i + 1]]` in turn, and keep `residual` up to date."""
    dims, box, plane = rules.dims, np.empty((3, 2), np.int64), np.empty(4)
    work = np.empty((UNKNOWNS + 2, UNKNOWNS))
    matrix, gradient, step = work[:UNKNOWNS], work[UNKNOWNS], work[UNKNOWNS + 1]
    for g in range(len(starts) - 1):
        group = sources[starts[g] : starts[g + 1]]
        size = 1 + dims + len(group) * (1 + 2 * dims)
        add_sources(residual, group, np.float64(1), unit)
        bounds(group, rules.reach, unit, values.shape, box)
        count = gather(values, usable, residual, box, window)
        for a in range(3):  # the fit works in the window's own coordinates
            plane[0], plane[a + 1] = group[0].background, 0.0
            for source in group:
                source.position[a] -= box[a, 0]
        moved = 0.0
        for _ in range(_STEPS):
            _linearise(window, count, group, plane, rules)
            products(window, count, size, matrix, gradient)
            _add_priors(matrix, gradient, group, unit, rules)
            solve(matrix, gradient, size, step)
            if not abs(step[0]) < 1e30:  # too few usable pixels, or values that overflow
                break
            for i in range(1 + dims):
                plane[i] += step[i]
            change = _advance(group, step, matrix, box, unit, dims) / rules.error_scale
            moved = max(moved, change)
            if not change >= SETTLED:
                break
        _linearise(window, count, group, plane, rules)
        _record_errors(window, count, group, matrix, rules)
        for k in range(len(group)):
            _record_shape(window, count, group, k, unit, dims)
            _record_evidence(window, count, group, k, unit, rules, work)
            source = group[k]
            source.background, source.moved = plane[0], moved
            for a in range(3):
                source.background += plane[3 - a] * source.position[a]
                source.position[a] += box[a, 0]
        add_sources(residual, group, np.float64(-1), unit)
