"""The final outline of each spot, at a share of its own contrast."""

from dataclasses import dataclass

import numpy as np
from numpy import uint64

from ..compute.arrays import Floats, Labels, Mask
from ..compute.kernels import kernel
from ..compute.labels import depth_inside, grow
from ..compute.parallel import each_pixel, pixelwise
from ..compute.resampling import interpolate
from ..compute.runs import Runs
from ..field.rims import side_log_odds
from ..image.noise import restore, standardise
from .candidates import Candidates
from .scene import Scene
from .split import split_touching

_ZONE = 4  # pixels; how far the outline may move out from the rough one
_CORE = 3.0  # pixels; deeper than this, an edge's blur no longer dims an object
_CRISP = 0.08  # the glow of an edge that is as sharp as the optics allow
_SHARE, _LEAST_SHARE = 0.49, 0.37
_OUTSIDE = -30.0  # log likelihood ratio of pixels that can be in no spot


@dataclass(frozen=True)
class Outlines:
    """Arrays over spots are indexed by label, from 0."""

    zones: Labels
    """Each spot with its near surroundings."""
    runs: Runs
    """Of the zones."""
    odds: Floats
    """The log odds that a pixel is in its zone's spot, if that spot is real."""
    excess: Floats
    """The scene's values over their local background."""
    glow: Floats
    """For each spot, the excess just outside it as a share of its contrast: 0 if sharp, 0.3 if dome-like."""


def _outline_heights(scene: Scene, background: Floats, contrast: Floats, glow: Floats) -> Floats:
    """How far above its background each outline lies: halfway up a crisp edge, and lower on a dome,
    whose half height lies well inside the object. Shares are of the image's own units."""
    share = _SHARE - np.clip(3.5 * (glow - _CRISP), 0, _SHARE - _LEAST_SHARE)
    noise, sign = scene.frame.noise, scene.sign
    low, high = (restore(sign * level, noise) for level in (background, background + contrast))
    low_z, middle, high_z = (standardise(level, noise) for level in (low, low + share * (high - low), high))
    span = np.where(high_z == low_z, 1, high_z - low_z)
    return np.asarray(contrast * np.clip((middle - low_z) / span, 0.2, 0.7))


@kernel
def _weigh_pixels(
    start: int,
    stop: int,
    zones: Labels,
    solid: Mask,
    weight: Floats,
    excess: Floats,
    smooth: Floats,
    sides: Floats,
    spots: Floats,
) -> None:
    """Each pixel's starting side, and in `smooth` its log likelihood ratio for being inside.

    `spots` has each zone's outline height, and the log likelihood ratio for each unit above it.
    """
    for i in range(uint64(start), uint64(stop)):
        zone = uint64(zones[i])
        height, slope = spots[zone, 0], spots[zone, 1]
        # Blurring has shrunk small spots in the guide, so the outline starts a little further out.
        sides[i] = 1 if solid[i] or (zone and smooth[i] > 0.91 * height) else -1
        above = max(excess[i] - height, height) if solid[i] else excess[i] - height
        smooth[i] = _OUTSIDE if zone == 0 else slope * above if weight[i] else 0


def _levels(rough: Runs, depth: Floats, excess: Floats, smooth: Floats) -> tuple[Floats, Floats]:
    """The contrast of each spot's core, and the variance of its texture. `depth` is overwritten."""
    core = pixelwise(lambda deep: np.square(deep.clip(0, _CORE)), depth, out=depth)
    total = np.maximum(rough.sum(core), 1e-9)
    contrast, mean = np.maximum(rough.sum(excess, core) / total, 1e-3), rough.sum(smooth, core) / total
    pixelwise(np.multiply, core, smooth, out=core)
    variance = np.maximum(rough.sum(core, smooth) / total - mean**2, 0)
    return contrast, variance * np.clip(1 - 40 / np.maximum(rough.sizes, 1), 0, 1)  # a tiny spot is all edge


def draw_outlines(scene: Scene, candidates: Candidates) -> Outlines:
    """Split and outline the candidates. The scene's full-size arrays are used up."""
    frame, steps, excess, smooth = scene.frame, scene.frame.steps, scene.values, scene.guide
    background = interpolate(candidates.background, excess.shape)
    for values in (excess, smooth):
        pixelwise(np.subtract, values, background, out=values)
    del background
    depth = depth_inside(candidates.mask, steps)
    labels, count = split_touching(depth, steps)
    zones = grow(labels, _ZONE, steps)
    if not frame.present.all():
        zones *= frame.present
    rough, around = Runs(labels, count), Runs(zones, count)
    del labels
    contrast, texture = _levels(rough, depth, excess, smooth)
    glow = (around.sum(excess) - rough.sum(excess)) / np.maximum(around.sizes - rough.sizes, 1) / contrast
    places = scene.coarse.places(rough.centres)
    level = (candidates.background[places] + scene.trend[places]).astype(float)
    # A spot's own texture makes its single pixels less telling.
    slope = contrast / (frame.noise.correlation + 2 * texture)
    spots = np.stack([_outline_heights(scene, level, contrast, glow), slope], 1).astype(np.float32)
    sides = depth
    each_pixel(_weigh_pixels, (zones, candidates.solid, frame.weight, excess, smooth, sides), spots)
    return Outlines(zones, around, side_log_odds(smooth, sides, steps, rounds=3), excess, glow)
