"""The final outline of each spot, at a share of its own contrast."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Labels
from ..field.sides import side_log_odds
from ..image.noise import restore, standardise
from ..image.pyramid import interpolate
from .candidates import Candidates
from .grid import depth_inside, grow
from .runs import Runs
from .scene import Scene
from .split import split_touching

_ZONE = 4  # pixels; how far the outline may move out from the rough one
_CORE = 3.0  # pixels; deeper than this, an edge's blur no longer dims an object
_CRISP = 0.08  # the glow of an edge that is as sharp as the optics allow
_SHARE, _LEAST_SHARE = 0.49, 0.31
_OUTSIDE = -30.0  # log likelihood ratio of pixels that can be in no spot


@dataclass(frozen=True)
class Outlines:
    """Arrays over spots are indexed by label, from 0."""

    zones: Labels
    """Each spot with its near surroundings."""
    odds: Floats
    """The log odds that a pixel is in its zone's spot, if that spot is real."""
    excess: Floats
    """The scene's values over their local background."""
    glow: Floats
    """For each spot, the excess just outside it as a share of its contrast: 0 if sharp, 0.3 if dome-like."""

    @property
    def count(self) -> int:
        return len(self.glow) - 1


def _outline_heights(scene: Scene, background: Floats, contrast: Floats, glow: Floats) -> Floats:
    """How far above its background each outline lies: halfway up a crisp edge, and lower on a dome,
    whose half height lies well inside the object. Shares are of the image's own units."""
    share = _SHARE - np.clip(3.5 * (glow - _CRISP), 0, _SHARE - _LEAST_SHARE)
    noise, sign = scene.frame.noise, scene.sign
    low, high = (restore(sign * level, noise) for level in (background, background + contrast))
    low_z, middle, high_z = (standardise(level, noise) for level in (low, low + share * (high - low), high))
    span = np.where(high_z == low_z, 1, high_z - low_z)
    return np.asarray(contrast * np.clip((middle - low_z) / span, 0.2, 0.7))


def draw_outlines(scene: Scene, candidates: Candidates) -> Outlines:
    """Split and outline the candidates. The scene's full-size arrays are used up."""
    frame, steps = scene.frame, scene.frame.steps
    background = interpolate(candidates.background, scene.values.shape)
    excess, smooth = (
        np.subtract(scene.values, background, scene.values),
        np.subtract(scene.guide, background, scene.guide),
    )
    del background
    depth = depth_inside(candidates.mask, steps)
    labels = split_touching(depth, steps)
    count = int(labels.max())
    rough, zones = Runs(labels, count), grow(labels, _ZONE, steps)
    zones *= frame.present
    around = Runs(zones, count)
    core = np.square(np.minimum(depth, np.float32(_CORE), out=depth), out=depth)
    total = np.maximum(rough.sum(core), 1e-9)
    contrast = np.maximum(rough.sum(excess, core) / total, 1e-3)
    glow = (around.sum(excess) - rough.sum(excess)) / np.maximum(around.sizes - rough.sizes, 1) / contrast
    core *= smooth
    # A spot's own texture makes single pixels less telling, but in a tiny spot it is only the edge's blur.
    texture = np.maximum(rough.sum(core, smooth) / total - (rough.sum(core) / total) ** 2, 0)
    texture *= np.clip(1 - 40 / np.maximum(rough.sizes, 1), 0, 1)
    del core, depth, labels
    level = np.zeros(count + 1)
    centres = zip(rough.centres(), scene.coarse.factors, strict=True)
    level += (candidates.background + scene.trend)[
        tuple((centre // factor).astype(int) for centre, factor in centres)
    ]
    height = around.paint(_outline_heights(scene, level, contrast, glow))
    # Blurring has shrunk small spots in the guide, so the outline starts a little further out.
    sides = np.where((smooth > 0.95 * height) & (zones > 0) | candidates.solid, np.float32(1), np.float32(-1))
    evidence = np.subtract(excess, height, out=smooth)
    np.maximum(evidence, height, out=evidence, where=candidates.solid)
    del height
    evidence *= around.paint(contrast / (frame.noise.correlation + 2 * texture))
    evidence *= frame.weight > 0
    np.copyto(evidence, np.float32(_OUTSIDE), where=zones == 0)
    return Outlines(zones, side_log_odds(evidence, sides, steps, rounds=3), excess, glow)
