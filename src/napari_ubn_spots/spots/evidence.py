"""The probability that a spot is real, rather than noise or the background's own texture."""

from functools import lru_cache

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..arrays import Floats, Labels, Triple
from ..image.filters import blur, in_pixels
from ..image.frame import Frame
from ..image.noise import restore, standardise
from ..image.pyramid import halve
from ..image.sample import cut_tiles
from .grid import grow, outline_lengths
from .outline import Outlines
from .runs import Runs
from .scene import Coarse, any_in_block

# An outline is free to follow the noise, which gains it this much log likelihood a pixel of its length.
_OUTLINE_COST = 0.35
_PRIOR_LOG_ODDS = -8.0  # against a spot at any one place and size
_TEXTURE_REACH = 16.0  # coarse pixels
_TEXTURE_MULTIPLE = 35.0  # the contrast of the brightest patches of texture, for the roughness that it adds
_FAINT, _VERY_FAINT = 0.11, 0.05  # shares of the typical contrast, in the image's units


def typical_contrast(frames: list[Frame]) -> float:
    """How far the clear structures of an image stand out, leaving aside the one that stands out most."""
    smooth = np.dstack(
        [blur(halve(frame.values, (1, 2, 2)), in_pixels(0.7, frame.steps)) for frame in frames]
    )
    departure = np.abs(smooth - np.median(smooth[:, ::4, ::4]))
    parts, _ = ndimage.label(departure > 0.1 * departure.max())
    greatest = parts == parts.flat[departure.argmax()]
    ranges = np.ptp(cut_tiles(smooth, (16, 16, 16)), (1, 2, 3))
    if greatest.mean() < 0.25:
        ranges *= ~cut_tiles(grow(greatest.astype(np.int32), 3, frames[0].steps), (16, 16, 16)).any((1, 2, 3))
    return float(np.sort(ranges)[-min(max(len(ranges) // 10, 4), len(ranges))])


def _roughness(values: Floats, known: Floats, steps: Triple) -> Floats:
    """The root of the size of the `known` pixels' departures from a smooth surface, at a spot's scale."""
    wide = in_pixels(4.0, steps)
    share = np.maximum(blur(known, wide), np.float32(1e-3))
    for _ in range(2):  # the second round takes out what a slope leaves beside a gap
        values = values - blur(values * known, wide) / share
    return np.sqrt(np.abs(blur(values * known, in_pixels(1.0, steps))))


@lru_cache(32)
def _roughness_of_noise(steps: Triple) -> float:
    noise = np.random.default_rng(0).standard_normal(
        (32, 48, 48) if np.isfinite(steps[0]) else (1, 192, 192), np.float32
    )
    return float(_roughness(noise, np.ones_like(noise), steps).mean())


def _background_noise(binned: Floats, spots: Labels, coarse: Coarse, centres: list[Floats]) -> Floats:
    """Near each centre, the SD of white noise that would be as rough as the background is."""
    taken = grow(any_in_block(spots > 0, coarse.factors).astype(np.int32), 2, coarse.steps)
    known = ((taken == 0) & coarse.present).astype(np.float32)
    rough = _roughness(binned, known, coarse.steps) * known
    total, weight = (
        blur(halve(halve(array)), in_pixels(_TEXTURE_REACH / 4, coarse.steps)) for array in (rough, known)
    )
    places = tuple(
        (centre // (4 * factor)).astype(int) for centre, factor in zip(centres, coarse.factors, strict=True)
    )
    mean = total[places] / np.maximum(weight[places], 1e-3)
    # Less its standard error, which grows where little background is in view.
    margin = 1 + 0.07 / np.sqrt(np.maximum(weight[places], 1e-3))
    return np.asarray(
        (mean / _roughness_of_noise(coarse.steps)) ** 2 * np.sqrt(np.prod(coarse.factors)) / margin
    )


def spot_probabilities(
    frame: Frame, coarse: Coarse, binned: Floats, outlines: Outlines, labels: Labels, typical: float
) -> Floats:
    """For each label, from 0. `binned` has the scene's values on the coarse grid."""
    runs, noise = Runs(labels, outlines.count), frame.independent_sd
    contrast = np.maximum(runs.mean(outlines.excess), 1e-9)
    gain = contrast**2 * (runs.sizes - 1) / 2  # one bright pixel, which any outline can find, proves nothing
    cost = _OUTLINE_COST * outline_lengths(labels, outlines.count, frame.steps) - _PRIOR_LOG_ODDS
    clear = gain / noise**2 > 1.2 * cost
    rough = _background_noise(binned, np.take(clear, labels), coarse, runs.centres())
    above_noise = expit(gain / np.maximum(rough, noise) ** 2 - cost)
    # Only a spot that is faint beside the image's others can be mistaken for texture, and only if the
    # background has texture there, or the spot has no edge to speak of.
    texture = np.maximum(rough - noise, 0)
    edgeless = np.clip(np.maximum(10 * (outlines.glow - 0.1), 3 - contrast / noise), 0, 1)
    base, top = restore(np.array([0, typical], np.float32), frame.noise)
    zero, very_faint, faint = standardise(
        base + np.array([0, _VERY_FAINT, _FAINT]) * (top - base), frame.noise
    )
    least = np.clip(_TEXTURE_MULTIPLE * texture, (very_faint - zero) * edgeless, faint - zero)
    return np.asarray(above_noise * expit(8 * np.log(contrast / (least + 1e-12))) * (runs.sizes > 0))
