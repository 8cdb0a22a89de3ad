"""A frame as the spot stages see it: spots bright, illumination flattened, and smoothed for finding."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, uint64
from scipy import ndimage

from ..arrays import Array, Floats, Mask, Triple
from ..image.filters import blur, in_pixels, same_noise_as
from ..image.frame import Frame
from ..image.pyramid import enlarge, halve, interpolate
from ..parallel import each_pixel, kernel
from .grid import grow
from .trend import illumination

_FINE, _BROAD = 0.7, 2.2  # pixels


@dataclass(frozen=True)
class Coarse:
    """A grid of half the resolution on the finest axes, where all but the final outline is decided."""

    factors: tuple[int, ...]
    steps: Triple
    present: Mask

    @staticmethod
    def of(present: Mask, steps: Triple) -> "Coarse":
        z, y, x = (2 if step < 1.5 else 1 for step in steps)
        coarse_steps = steps[0] * z / 2, steps[1] * y / 2, steps[2] * x / 2
        return Coarse((z, y, x), coarse_steps, ~any_in_block(~present, (z, y, x)))

    def places(self, centres: list[Floats], further: int = 1) -> tuple[Array, ...]:
        """Where full-resolution `centres` lie on this grid, or on one that is `further` times coarser."""
        return tuple(
            (centre // (factor * further)).astype(int)
            for centre, factor in zip(centres, self.factors, strict=True)
        )


def any_in_block(mask: Mask, factors: tuple[int, ...]) -> Mask:
    if not mask.any():
        return mask[:: factors[0], :: factors[1], :: factors[2]].copy()
    return halve(mask.astype(np.float32), factors) > 0


@dataclass(frozen=True)
class Scene:
    frame: Frame
    sign: int
    """1 for bright spots and -1 for dark ones. The other arrays are multiplied by it."""
    coarse: Coarse
    trend: Floats
    """On the coarse grid."""
    fit: Floats
    """The field's median without the trend, on the coarse grid."""
    values: Floats
    """The frame's values without the trend."""
    guide: Floats
    """`values` blurred, with the sharp detail that the field found put back."""


@kernel
def _add_detail(start: int, stop: int, guide: Floats, fine: Floats, broad: Floats, variance: float) -> None:
    for i in range(uint64(start), uint64(stop)):
        detail = fine[i] - broad[i]
        guide[i] += detail - detail * float32(variance) / (detail * detail + float32(variance))


def _middle_range(values: Floats, present: Mask) -> tuple[float, float]:
    """The range of the background, if it is the greater part of `values`. Otherwise it is very wide."""
    sample = np.sort(values[:, ::3, ::3][present[:, ::3, ::3]])
    if not len(sample):
        return -np.inf, np.inf
    low, high = sample[(len(sample) * np.array([0.35, 0.65])).astype(int)]
    return low - 4 * (high - low), high + 4 * (high - low)


def _opposite_objects(fit: Floats, coarse: Coarse, noise: float) -> tuple[Floats, Mask]:
    """The background's level, and what lies far below it: dust, or spots of the other polarity.

    Left in, they would make the plain background between them look like spots.
    """
    levels = [fit, halve(fit)]
    levels.append(halve(levels[-1]))
    window = [5 if step < 2 else 3 for step in coarse.steps]
    level = ndimage.median_filter(
        levels[-1][::2, ::2, ::2], np.minimum(window, fit.shape).tolist(), mode="mirror"
    )
    level = np.clip(
        level, *_middle_range(fit, coarse.present)
    )  # in a clump, the median is not the background
    for finer in reversed(levels):
        level = interpolate(level, finer.shape)
    departure = fit - level
    below = (departure < _middle_range(departure, coarse.present)[0] - 0.5 * noise) & coarse.present
    rim = np.concatenate([below[:, [0, -1]].ravel(), below[..., [0, -1]].ravel()])
    if not below.any() or rim.mean() > 0.5:  # if it surrounds the image, it is itself the background
        return level, np.zeros_like(below)
    return level, grow(below.astype(np.int32), 3, coarse.steps) > 0


def build_scene(frame: Frame, median: Floats, variance: float, sign: int) -> Scene:
    """`median` is the field's, and `variance` that of its values far from any edge.

    The field alone is no guide: it flattens a faint object whose outline costs more than it explains.
    """
    coarse = Coarse.of(frame.present, frame.steps)
    fit = halve(median, coarse.factors)
    trend = illumination(
        blur(fit, in_pixels(0.7, coarse.steps)), coarse.present, coarse.steps, frame.independent_sd
    )
    full_trend = interpolate(trend, median.shape)
    values, median = (
        full_trend - array if sign < 0 else array - full_trend for array in (frame.values, median)
    )
    del full_trend
    broad = same_noise_as(_BROAD, frame.steps)
    guide = blur(values, broad)
    each_pixel(
        _add_detail, (guide, blur(median, in_pixels(_FINE, frame.steps)), blur(median, broad)), 2 * variance
    )
    fit = sign * (fit - trend)
    level, opposite = _opposite_objects(fit, coarse, frame.independent_sd)
    if opposite.any():
        np.maximum(
            guide,
            interpolate(level, guide.shape),
            out=guide,
            where=enlarge(opposite, coarse.factors, guide.shape),
        )
        coarse = replace(coarse, present=coarse.present & ~opposite)
    return Scene(frame, sign, coarse, sign * trend, fit, values, guide)
