"""From the user's data to a model without units, and to its modes."""

import math
from dataclasses import dataclass

import numpy as np

from ..compute.arrays import Floats
from ..compute.progress import Progress
from .data import Data, to_axis
from .model import SHARE, SIGMA, Model
from .modes import Mode, find_modes, refine
from .settings import OutlierSettings
from .standardise import standard_design, standardise

_LEAST_WIDTH = 10.0  # residual SDs. A flat line's own range is five, at which its tails look like outliers
_WILD = 30.0  # robust SDs of the response. A value further off does not widen the outliers' range
_TRUSTED_POINTS = 20
_LEAST_ROUNDING = 1e-6  # robust SDs of the response, a little above the error of single precision


@dataclass(frozen=True)
class Problem:
    model: Model
    modes: list[Mode]
    """Most probable first."""
    to_coefficients: Floats
    """Turns the model's coefficients into the intercept and slopes in the predictors' own units."""
    center: float
    """Of the response."""
    scale: float

    def in_data_units(self, parameters: Floats) -> Floats:
        """Parameter vectors, along the last axis, as intercept, slopes, sigma and share."""
        converted = parameters.copy()
        converted[..., :SIGMA] = parameters[..., :SIGMA] @ self.to_coefficients.T
        converted[..., :SHARE] *= self.scale
        converted[..., 0] += self.center
        return converted


def prepare(data: Data, settings: OutlierSettings, rng: np.random.Generator, progress: Progress) -> Problem:
    design, to_coefficients = standard_design(to_axis(data.x[data.used], settings.log_x), data.x_names)
    response, center, scale = standardise(to_axis(data.y[data.used], settings.log_y))
    rounding = max(_LEAST_ROUNDING, math.ulp(center) / scale)
    if settings.outlier_range is None:
        width = max(float(np.ptp(np.clip(response, -_WILD, _WILD))), 1.0)  # a constant has no range
    else:
        width = float(np.ptp(to_axis(settings.outlier_range, settings.log_y))) / scale
    model = Model(design, response, width, rounding, settings.prior_outlier or 0.0)
    modes = find_modes(model, rng, progress)
    if step := _rounding_step(model, modes[0]):
        model = model._replace(rounding=step / math.sqrt(12))
        modes = find_modes(model, rng, progress.silent())
    if settings.outlier_range is None:
        model = model._replace(width=_outlier_width(model, modes[0]))
        modes = refine(model, [mode.parameters for mode in modes], progress)
    return Problem(model, modes, to_coefficients, center, scale)


def _outlier_width(model: Model, mode: Mode) -> float:
    """The range of the responses, but neither narrow beside the noise nor stretched by a wild value."""
    size, distances = len(model.design), np.abs(mode.residuals)
    tamed = np.where(distances > _WILD, np.clip(model.response, -_WILD, _WILD), model.response)
    # A line can be drawn through any `size` points, so their residuals say nothing about the noise.
    noise = 1.4826 * np.median(np.partition(distances, size)[size:])
    # When outliers are the majority, that median is theirs. But a few points can look tight by chance.
    if mode.members.sum() >= _TRUSTED_POINTS:
        noise = min(noise, 3 * mode.sigma)
    # A few draws from a uniform density fall short of its ends, by a known share.
    outliers = tamed[~mode.members]
    draws = max(len(outliers), mode.parameters[SHARE] * len(tamed))  # some lie hidden among the members
    reach = np.ptp(outliers) * (draws + 1) / (draws - 1) if len(outliers) > 1 else 0.0
    return max(float(np.ptp(tamed)), float(reach), 1.0, _LEAST_WIDTH * math.hypot(noise, model.rounding))


def _rounding_step(model: Model, mode: Mode) -> float:
    """The step to which responses were rounded, if that is why points lie exactly on `mode`, or else 0.

    Whole-pixel coordinates put many points exactly on some line. Those one pixel off are no outliers.
    """
    off_line = np.abs(mode.residuals)
    off_line = off_line[off_line > 5 * model.rounding]
    if mode.sigma > 5 * model.rounding or len(off_line) < 2:
        return 0.0
    gaps = np.diff(np.sort(model.response))
    least_gap = gaps[gaps > model.rounding].min(initial=np.inf)
    near_misses = np.count_nonzero(off_line < least_gap + 5 * model.rounding)
    is_exact = near_misses < 2 and len(off_line) < len(model.response) / 2
    return 0.0 if is_exact else float(off_line.min())
