"""The inner loops of the builtin engine.

Arrays are flattened, and the unknowns have a margin at each end, so that a sweep is one long loop that
vectorises. Every pixel is updated from the previous sweep's values, so neither the image's orientation nor
the way that threads share the work changes the outcome.
"""

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Array, Floats
from ..compute.kernels import inlined, kernel, subroutine

STIFFNESS, SLOPE, CURVATURE, STEP, MOMENTUM = 0, 3, 6, 9, 10
"""Columns of a row of the schedule. The first three groups have one entry each for z, y and x."""


def link_flags(shape: tuple[int, ...]) -> Array:
    """For each pixel, bit `2 * axis` if it has a neighbour before it on that axis, the next if after."""
    flags = np.full(shape, 0b111111, np.uint8)
    for axis in range(3):
        lines = flags.swapaxes(axis, 0)
        lines[0] -= 1 << 2 * axis
        lines[-1] -= 2 << 2 * axis
    return flags


@inlined
def logistic(x: float32) -> float32:
    """`1 / (1 + exp(-x))`, right to about 1e-6, in plain arithmetic that vectorises where `exp` would not."""
    t = min(abs(x), float32(40)) * float32(1 / 16)
    power = float32(1) + t * (float32(1 / 4) + t * float32(1 / 20))
    power = float32(1) + t * (float32(1) + t * (float32(1 / 2) + t * float32(1 / 6) * power))
    power *= power
    power *= power
    power *= power
    tail = float32(1) / (float32(1) + power * power)
    return tail if x < 0 else float32(1) - tail


@inlined
def _relaxed_pull(difference: float32, linked: int, link: tuple[float32, float32, float32]) -> float32:
    """A link's force under the relaxed potential: a spring that gives way gradually instead of snapping."""
    stiffness, slope, curvature = link
    most = slope - curvature * abs(difference)
    pull = stiffness * difference
    pull = pull if pull < most else most
    pull = pull if pull > -most else -most
    return pull if linked and most > 0 else float32(0)


@subroutine
def _relaxed_sweep(
    start: int,
    stop: int,
    mean: Floats,
    last: Floats,
    data: tuple[Floats, Floats, Array],
    strides: Array,
    row: Floats,
) -> None:
    """One step of gradient descent with momentum. `last` holds the previous means and receives the next."""
    values, precision, flags = data
    plane, line, one = uint64(strides[0]), uint64(strides[1]), uint64(1)
    z = row[STIFFNESS], row[SLOPE], row[CURVATURE]
    y = row[STIFFNESS + 1], row[SLOPE + 1], row[CURVATURE + 1]
    x = row[STIFFNESS + 2], row[SLOPE + 2], row[CURVATURE + 2]
    step, momentum, margin = row[STEP], row[MOMENTUM], max(plane, line)
    for pixel in range(uint64(start), uint64(stop)):
        i = pixel + margin
        here, links = mean[i], flags[pixel]
        force = precision[pixel] * (values[pixel] - here)
        force += _relaxed_pull(mean[i - line] - here, links & 4, y) + _relaxed_pull(
            mean[i + line] - here, links & 8, y
        )
        force += _relaxed_pull(mean[i - one] - here, links & 16, x) + _relaxed_pull(
            mean[i + one] - here, links & 32, x
        )
        if plane:
            force += _relaxed_pull(mean[i - plane] - here, links & 1, z)
            force += _relaxed_pull(mean[i + plane] - here, links & 2, z)
        last[i] = here + momentum * (here - last[i]) + step * force


@kernel
def relax_blocks(
    start: int,
    stop: int,
    spans: Array,
    even: Floats,
    odd: Floats,
    data: tuple[Floats, Floats, Array],
    strides: Array,
    schedule: Floats,
) -> None:
    """Run the schedule's sweeps block by block, while each is in cache.

    `spans[block, sweep]` is a range of a flattened plane, and the block has that range of every plane.
    """
    size = len(data[0])
    for block in range(start, stop):
        for sweep in range(len(schedule)):
            mean, last = (odd, even) if sweep % 2 else (even, odd)
            first, end = spans[block, sweep, 0], spans[block, sweep, 1]
            for plane in range(0, size, strides[0] or size):
                _relaxed_sweep(plane + first, plane + end, mean, last, data, strides, schedule[sweep])


@inlined
def _hold(difference: float32, variance: float32, linked: int, link: tuple[float32, float32]) -> float32:
    """A link's expected stiffness: `1 / s**2` times the probability that it is unbroken.

    The factor 3 is what three-point Gauss-Hermite quadrature gives for a link whose ends are level.
    """
    stiffness, edge_cost = link
    unbroken = logistic(
        edge_cost - float32(0.5) * stiffness * (difference * difference + float32(3) * variance)
    )
    return stiffness * unbroken if linked else float32(0)


@kernel
def elbo_sweep(
    start: int,
    stop: int,
    now: tuple[Floats, Floats],
    after: tuple[Floats, Floats],
    data: tuple[Floats, Floats, Array],
    strides: Array,
    links: Floats,
) -> None:
    """Move each pixel's mean and variance to where the ELBO is stationary, given its neighbours'.

    `links` has each axis's stiffness and edge cost.
    """
    (mean, variance), (next_mean, next_variance), (values, precision, flags) = now, after, data
    plane, line, one, margin = uint64(strides[0]), uint64(strides[1]), uint64(1), uint64(strides.max())
    z, y, x = (links[0, 0], links[0, 1]), (links[1, 0], links[1, 1]), (links[2, 0], links[2, 1])
    for pixel in range(uint64(start), uint64(stop)):
        i = pixel + margin
        here, spread, linked = mean[i], variance[i], flags[pixel]
        up = mean[i - line] - here
        down = mean[i + line] - here
        left = mean[i - one] - here
        right = mean[i + one] - here
        a = _hold(up, spread + variance[i - line], linked & 4, y)
        b = _hold(down, spread + variance[i + line], linked & 8, y)
        c = _hold(left, spread + variance[i - one], linked & 16, x)
        d = _hold(right, spread + variance[i + one], linked & 32, x)
        total = precision[pixel] + a + b + c + d
        force = precision[pixel] * (values[pixel] - here) + a * up + b * down + c * left + d * right
        if plane:
            front, back = mean[i - plane] - here, mean[i + plane] - here
            a = _hold(front, spread + variance[i - plane], linked & 1, z)
            b = _hold(back, spread + variance[i + plane], linked & 2, z)
            total, force = total + a + b, force + a * front + b * back
        spread = float32(1) / total
        next_mean[i], next_variance[i] = here + force * spread, spread
