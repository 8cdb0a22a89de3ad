"""Least squares on one window of pixels, which is laid out flat so that every loop vectorises.

A window is a float32 array with a column for each pixel. Its first rows are named below. From `PLANE`
on they are regressors: ones, the offsets along x and y (and z and its powers), and then those of the sources.
"""

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.kernels import subroutine
from .model import bell

OBSERVED, USABLE, OTHERS, FITTED, DEPTH, WEIGHT, MISFIT, PLANE = np.arange(8)
"""OTHERS is all light that is not being fitted, and DEPTH the offset along z."""
UNKNOWNS = 7 + 2 * 7
"""Of a pair in 3D."""
VECTOR = 32
"""The pixels that a vectorised loop takes at once."""


@subroutine
def depth_within(offset: float, box: Array) -> float:
    """An offset along z, as from -1 to 1 across the window."""
    return float((2 * offset + 1) / (box[0, 1] - box[0, 0]) - 1)


@subroutine
def gather(values: Floats, usable: Mask, residual: Floats, box: Array, window: Floats) -> np.uint64:
    """Copy the pixels of `box` into `window`. Returns their number, padded with unusable ones."""
    count = np.uint64(0)
    for z in range(np.uint64(box[0, 0]), np.uint64(box[0, 1])):
        u = depth_within(np.float64(z - box[0, 0]), box)
        for y in range(np.uint64(box[1, 0]), np.uint64(box[1, 1])):
            for x in range(np.uint64(box[2, 0]), np.uint64(box[2, 1])):
                window[OBSERVED, count], window[USABLE, count] = values[z, y, x], usable[z, y, x]
                window[OTHERS, count] = values[z, y, x] - residual[z, y, x]
                window[PLANE, count] = 1
                window[PLANE + 1, count] = np.int64(x) - box[2, 0]
                window[PLANE + 2, count] = np.int64(y) - box[1, 0]
                window[PLANE + 3, count] = window[DEPTH, count] = np.int64(z) - box[0, 0]
                window[PLANE + 4, count], window[PLANE + 5, count] = u * u, u * u * u
                window[PLANE + 6, count] = u * u * u * u
                count += np.uint64(1)
    while count % np.uint64(VECTOR):
        window[:, count] = 0
        count += np.uint64(1)
    return count


@subroutine
def profile(window: Floats, count: np.uint64, row: np.intp, centre: Floats, width: Floats) -> None:
    """Fill `row` with a Gaussian of height 1. `centre` is an offset within the window."""
    z, y, x = np.float32(centre[0]), np.float32(centre[1]), np.float32(centre[2])
    deep = np.float32(1 / width[0] ** 2)
    high = np.float32(1 / width[1] ** 2)
    wide = np.float32(1 / width[2] ** 2)
    for p in range(count):
        dz, dy, dx = window[DEPTH, p] - z, window[PLANE + 2, p] - y, window[PLANE + 1, p] - x
        window[row, p] = bell(deep * dz * dz + high * dy * dy + wide * dx * dx)


@subroutine
def products(window: Floats, count: np.uint64, size: int, matrix: Floats, gradient: Floats) -> None:
    """The normal equations of MISFIT on the first `size` regressors, under WEIGHT."""
    for i in range(size):
        for j in range(-1, i + 1):
            total = np.float32(0)
            for p in range(count):
                total += window[WEIGHT, p] * window[PLANE + i, p] * window[PLANE + j, p]
            if j < 0:
                gradient[i] = total
            else:
                matrix[i, j] = matrix[j, i] = total
        matrix[i, i] = matrix[i, i] * (1 + 1e-5) + 1e-20  # above float32's rounding, so it stays definite


@subroutine
def solve(matrix: Floats, gradient: Floats, size: int, step: Floats) -> None:
    """Invert the leading block of `matrix` in place (Gauss-Jordan), and set `step` to the solution."""
    for k in range(np.uint64(size)):
        pivot, matrix[k, k] = 1 / matrix[k, k], 1.0
        for j in range(np.uint64(size)):
            matrix[k, j] *= pivot
        for i in range(np.uint64(size)):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(np.uint64(size)):
                    matrix[i, j] -= factor * matrix[k, j]
    for i in range(np.uint64(size)):
        total = 0.0
        for j in range(np.uint64(size)):
            total += matrix[i, j] * gradient[j]
        step[i] = total
