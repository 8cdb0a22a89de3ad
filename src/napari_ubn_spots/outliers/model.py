"""The posterior of `stan/outlier_regression.stan`, and the sums that searching and sampling it share.

A point of the posterior is one vector, `parameters`: the coefficients, then sigma, then the outlier share.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compute.arrays import Floats
from ..compute.kernels import kernel

# A Cauchy prior. A normal one wide enough for any effect would make it likelier that all points are outliers.
COEFFICIENT_PRIOR_SCALE = 1.0
SIGMA_PRIOR_SD = 5.0
SHARE_PRIOR = (1.0, 9.0)
SIGMA, SHARE = -2, -1


class Model(NamedTuple):
    """Standardised data, and the constants of their likelihood."""

    design: Floats
    """Shape (coefficients, points): ones, then each predictor."""
    response: Floats
    width: float
    """Of the outliers' uniform density."""
    rounding: float
    """The SD of the error with which responses were recorded. It keeps sigma above 0."""
    given_share: float
    """The outlier share, or 0 if it is learned."""


@kernel
def fill_residuals(model: Model, parameters: Floats, residuals: Floats) -> None:
    for point in range(len(residuals)):
        residuals[point] = model.response[point]
    for row in range(len(model.design)):
        coefficient, column = parameters[row], model.design[row]
        for point in range(len(residuals)):
            residuals[point] -= coefficient * column[point]


@kernel
def peak_odds(model: Model, sigma: float, share: float) -> float:
    """The odds that a point with no residual belongs to the line."""
    density = math.exp(-0.5 * (model.rounding / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
    return (1 - share) * density * model.width / share


@kernel
def weighted_squares(model: Model, residuals: Floats, weights: Floats) -> tuple[float, float]:
    """How many points belong to the line, and their sum of squares."""
    count = squares = 0.0
    for point in range(len(weights)):
        count += weights[point]
        squares += weights[point] * residuals[point] ** 2
    return count, squares + count * model.rounding**2


@kernel
def update_coefficients(
    model: Model, parameters: Floats, residuals: Floats, weights: Floats, noise: Floats, factor: Floats
) -> None:
    """Draw the coefficients given sigma and the points' `weights` on the line.

    The Cauchy prior is a normal one with a random precision. For each coefficient, `noise[0]` holds a
    standard exponential number for that and `noise[1]` a standard normal one; ones and zeros give a step
    towards the mode. `factor` receives the Cholesky factor of the coefficients' precision. The step is
    solved from the residuals, which keeps its accuracy when sigma is tiny.
    """
    size, precision = len(model.design), parameters[SIGMA] ** -2
    step = np.empty(size)
    for row in range(size):
        prior_precision = 2 * noise[0, row] / (COEFFICIENT_PRIOR_SCALE**2 + parameters[row] ** 2)
        for column in range(row + 1):
            entry = precision * _weighted_dot(model.design[row], model.design[column], weights)
            for inner in range(column):
                entry -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = entry / factor[column, column]
            else:
                factor[row, row] = math.sqrt(max(entry, 0.0) + prior_precision)
        slope = precision * _weighted_dot(model.design[row], residuals, weights)
        slope -= prior_precision * parameters[row]
        for inner in range(row):
            slope -= factor[row, inner] * step[inner]
        step[row] = slope / factor[row, row]
    for row in range(size - 1, -1, -1):
        step[row] += noise[1, row]
        for inner in range(row + 1, size):
            step[row] -= factor[inner, row] * step[inner]
        step[row] /= factor[row, row]
        parameters[row] += step[row]


@kernel
def _weighted_dot(first: Floats, second: Floats, weights: Floats) -> float:
    total = 0.0
    for point in range(len(weights)):
        total += weights[point] * first[point] * second[point]
    return total
