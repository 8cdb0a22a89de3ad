"""Credible intervals that cover, from a mean-field fit whose own variances do not.

Three things are added to it. Linked pixels move together, so a pixel's variance is that of the whole
Gaussian field. A pixel on a rim may belong to the other side, so it has a second mode. And where the
residuals show that the field has smoothed something away, the interval widens to hold it.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Floats
from ..compute.filters import blur, in_pixels, local_maximum, noise_gain
from ..compute.kernels import inlined, kernel
from ..compute.parallel import each_pixel, pixelwise
from ..compute.progress import Progress
from ..image.frame import Frame
from ..image.noise import restore
from ..settings import Calibration
from .builtin import ELBO_SWEEPS
from .model import Field, Links, links_of
from .rims import side_log_odds
from .sweeps import logistic

_RIM_REACH = 3  # pixels; how far an outline may be from where the fit put it
_RIM_SHARPNESS = 1.2  # finite, because a pixel on a rim can be partly covered
_RESIDUAL_REACH = 2.5


@dataclass(frozen=True)
class Posterior:
    """Each pixel's marginal on the standardised scale: `mean + share * jump` plus Gaussian noise of `sd`.

    `jump` leads to the level across the nearest edge, and `odds` are the log odds of the upper of the two.
    """

    mean: Floats
    sd: Floats
    jump: Floats
    odds: Floats
    least_variance: float = 0.0
    """That of a pixel far from any edge."""

    def median(self, out: Floats | None = None) -> Floats:
        out = np.empty(self.mean.shape, np.float32) if out is None else out
        each_pixel(_medians, (self.mean, self.jump, self.odds, out))
        return out


@inlined
def _level(mean: float32, jump: float32, odds: float32) -> float32:
    upper = float32(_RIM_SHARPNESS) * odds
    return mean + jump * logistic(upper if jump > 0 else -upper)


@kernel
def _medians(start: int, stop: int, mean: Floats, jump: Floats, odds: Floats, out: Floats) -> None:
    for i in range(uint64(start), uint64(stop)):
        out[i] = _level(mean[i], jump[i], odds[i])


@kernel
def _to_quantiles(
    start: int, stop: int, mean: Floats, sd: Floats, jump: Floats, odds: Floats, median: Floats, tails: Floats
) -> None:
    """Overwrite the first four with the lower and upper ends of two intervals.

    `tails` has a row for each interval: its upper end's share, as a normal quantile and as log odds.
    """
    wide, far, narrow, near = tails[0, 0], tails[0, 1], tails[1, 0], tails[1, 1]
    for i in range(uint64(start), uint64(stop)):
        base, spread, step, upper = mean[i], sd[i], jump[i], odds[i]
        median[i] = _level(base, step, upper)
        mean[i] = _level(base, step, upper - far) - wide * spread
        sd[i] = _level(base, step, upper + far) + wide * spread
        jump[i] = _level(base, step, upper - near) - narrow * spread
        odds[i] = _level(base, step, upper + near) + narrow * spread


@kernel
def _second_mode(
    start: int,
    stop: int,
    values: Floats,
    weight: Floats,
    mean: Floats,
    high: Floats,
    low: Floats,
    sides: Floats,
    least: float,
) -> None:
    """From the local maximum and negated minimum, to the jump in `high` and its upward evidence in `low`."""
    for i in range(uint64(start), uint64(stop)):
        rise, fall = high[i] - mean[i], mean[i] + low[i]
        jump = rise if rise > fall else -fall
        is_edge = min(max(abs(jump) / float32(least) - float32(1), float32(0)), float32(1))
        sides[i] = -is_edge if rise > fall else is_edge
        low[i] = weight[i] * abs(jump) * (values[i] - mean[i] - float32(0.5) * jump)
        high[i] = jump * is_edge


@kernel
def _spread(
    start: int,
    stop: int,
    near: Floats,
    wide: Floats,
    smooth: Floats,
    mean: Floats,
    residual: Floats,
    bulk: float,
    unit: float,
    chance: float,
) -> None:
    """The SD, into `near`. `near` and `wide` are shares of broken links; `unit` is the noise's variance."""
    for i in range(uint64(start), uint64(stop)):
        lone, rim = max(near[i], float32(0)), max(wide[i], float32(0))
        # Fewer linked pixels stand behind one in a small region, and none behind one that is cut off.
        linked = (
            float32(bulk) * (float32(1.5) + float32(2) * rim)
            + float32(0.05) * rim
            + float32(0.8) * lone * lone
        )
        # The optics may have blurred an edge that the field draws sharp.
        blurred = float32(0.35) * min((smooth[i] - mean[i]) * (smooth[i] - mean[i]), float32(unit))
        missed = max(residual[i] * residual[i] - float32(0.7 * chance), float32(0))
        near[i] = np.sqrt(min(linked, float32(1)) * float32(unit) + blurred + missed)


@lru_cache(64)
def _far_from_edges(links: Links) -> tuple[Floats, float]:
    """The links' hold after the fit, and a pixel's variance: the mean of 1 / (1 + stiffness) over all
    wavelengths."""
    hold, grid = links.hold, (np.arange(16) + 0.5) / 16
    bend, share = 2 - 2 * np.cos(np.pi * grid**2), grid / 8  # denser at the long waves, which dominate
    stiffness = hold[0] * bend[:, None, None] + hold[1] * bend[:, None] + hold[2] * bend
    return links.loosen(hold, ELBO_SWEEPS, spread=3), float(1 / (1 + stiffness) @ share @ share @ share)


def _standard_deviation(frame: Frame, field: Field, hold: Floats, bulk: float) -> Floats:
    unit, steps = frame.noise.correlation, frame.steps
    # The mean-field precision is 1 plus the stiffness of the pixel's links, which tells how many are broken.
    scale = float32(1 / max(2 * hold.sum(), 1e-9))
    broken = pixelwise(lambda variance: 1 + scale - scale * float32(unit) / variance, field.variance)
    for axis in np.flatnonzero(hold):  # a link that the image's border cuts off is not an edge
        broken.swapaxes(axis, 0)[:: broken.shape[axis] - 1] -= float32(0.7 * hold[axis]) * scale
    near, sigma = blur(broken, in_pixels(0.8, steps)), in_pixels(_RESIDUAL_REACH, steps)
    residual = blur(pixelwise(np.subtract, frame.values, field.mean, out=broken), sigma)
    smooth = blur(field.mean, in_pixels(1.0, steps), out=broken)
    arrays = near, blur(near, in_pixels(2.5, steps)), smooth, field.mean, residual
    each_pixel(_spread, arrays, bulk, unit, min(unit * noise_gain(sigma) ** 2, 1.0))
    return near


def _other_side(frame: Frame, mean: Floats, smoothing: float) -> tuple[Floats, Floats]:
    """`Posterior.jump` and `Posterior.odds`."""
    reach = tuple(round(pixels) for pixels in in_pixels(_RIM_REACH, frame.steps))
    jump, evidence, sides = local_maximum(mean, reach), local_maximum(mean, reach, -1), np.empty_like(mean)
    # Over the reach, unbroken links alone change the field by a few times s.
    least = 3 * frame.independent_sd / smoothing
    each_pixel(_second_mode, (frame.values, frame.weight, mean, jump, evidence, sides), least)
    return jump, side_log_odds(evidence, sides, frame.steps, rounds=1)


def marginals(frame: Frame, field: Field, calibration: Calibration, progress: Progress) -> Posterior:
    progress.step(0, "Working out the intervals")
    mean = np.ascontiguousarray(field.mean)
    links = field.links or links_of(calibration.smoothing, calibration.edge_cost, frame.steps)
    hold, bulk = _far_from_edges(links)
    jump, odds = _other_side(frame, mean, 1 / links.s)
    progress.step(0.5, "Working out the intervals")
    return Posterior(
        mean, _standard_deviation(frame, field, hold, bulk), jump, odds, bulk * frame.noise.correlation
    )


def quantile_images(frame: Frame, posterior: Posterior, level: float) -> dict[str, Floats]:
    """median, lower, upper, lower80 and upper80 in the image's units, NaN where data are missing.

    They take the place of the `posterior`'s arrays.
    """
    tails = [(NormalDist().inv_cdf(share), math.log(share / (1 - share))) for share in ((1 + level) / 2, 0.9)]
    arrays = posterior.mean, posterior.sd, posterior.jump, posterior.odds, np.empty_like(posterior.sd)
    each_pixel(_to_quantiles, arrays, np.array(tails, np.float32))
    missing, images = np.flatnonzero(~frame.present), {}
    for name, values in zip(("lower", "upper", "lower80", "upper80", "median"), arrays, strict=True):
        images[name] = restore(values, frame.noise, overwrite=True)
        images[name].reshape(-1)[missing] = np.nan
    return images
