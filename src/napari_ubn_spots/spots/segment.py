"""From the field's posterior to labelled spots and their probabilities."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Labels, Mask
from ..field.intervals import Posterior
from ..field.sides import side_probability
from ..image.frame import Frame
from ..image.pyramid import halve
from ..progress import Progress
from .candidates import find_candidates
from .evidence import Surroundings, spot_probabilities
from .flat import adopt_flat_spots
from .grid import grow, relabel
from .outline import draw_outlines
from .runs import Runs
from .scene import build_scene

_LEAST_PROBABILITY = 0.01  # below this a candidate is not worth a row
_SIGNS = {"bright": (1,), "dark": (-1,), "both": (1, -1)}


@dataclass(frozen=True)
class Spots:
    """`probability` and `size_variance` have one entry for each of the labels 1 to n."""

    labels: Labels
    probability: Floats
    size_variance: Floats
    pixel_probability: Floats


def _segment(frame: Frame, posterior: Posterior, sign: int, typical: float, progress: Progress) -> Spots:
    progress.step(0, "Finding the spots")
    scene = build_scene(frame, posterior.quantile(0.5), posterior.least_variance, sign)
    candidates = find_candidates(scene)
    surroundings = Surroundings(scene.coarse, halve(scene.values, scene.coarse.factors), scene.trend)
    progress.step(0.4, "Outlining the spots")
    outlines = draw_outlines(scene, candidates)
    del scene, candidates
    progress.step(0.8, "Weighing the spots")
    labels = outlines.zones * (outlines.odds > 0)
    probability = spot_probabilities(frame, surroundings, outlines, labels, typical)
    adopt_flat_spots(frame, posterior, outlines, probability > 0.5, sign)
    kept, zones = probability >= _LEAST_PROBABILITY, outlines.runs
    inside, glow = side_probability(outlines.odds), np.maximum(outlines.glow, 0)
    del outlines
    # Neighbouring rim pixels move together, and a soft edge leaves the outline's place open.
    size = zones.sum(inside)
    size_variance = 9 * (size - zones.sum(inside, inside)) + (0.5 * glow * (zones.sizes - size)) ** 2
    inside *= zones.paint(probability * kept)
    return Spots(relabel(labels, kept), probability[kept], size_variance[kept], inside)


def _not_a_gap(spots: Spots, opposite: Spots, frame: Frame) -> Mask:
    """For each label from 0, whether the spot is more than a hole in, or a gap between, `opposite` spots."""
    ring = Runs(grow(spots.labels, 4, frame.steps) * (spots.labels == 0), len(spots.probability))
    body = Runs(spots.labels * (opposite.pixel_probability < 0.5), ring.count)
    return (ring.mean(opposite.pixel_probability) < 0.4) & (body.sizes > 0)


def _join(bright: Spots, dark: Spots, frame: Frame) -> Spots:
    labels, pixel_probability = np.zeros_like(bright.labels), np.zeros_like(bright.pixel_probability)
    probability, size_variance = np.zeros(1), np.zeros(1)
    for spots, opposite in [(bright, dark), (dark, bright)]:
        kept = _not_a_gap(spots, opposite, frame)
        mine = relabel(spots.labels, kept) * (spots.pixel_probability >= opposite.pixel_probability)
        np.copyto(labels, mine + len(probability) - 1, where=mine > 0)
        np.maximum(
            pixel_probability,
            spots.pixel_probability * (grow(mine, 4, frame.steps) > 0),
            out=pixel_probability,
        )
        probability = np.append(probability, spots.probability[kept[1:]])
        size_variance = np.append(size_variance, spots.size_variance[kept[1:]])
    left = Runs(labels, len(probability) - 1).sizes > 0
    return Spots(relabel(labels, left), probability[left], size_variance[left], pixel_probability)


def segment(frame: Frame, posterior: Posterior, polarity: str, typical: float, progress: Progress) -> Spots:
    """Find the spots, and refine `posterior` in place where they are flat."""
    signs = _SIGNS[polarity]
    found = [
        _segment(frame, posterior, sign, typical, progress.part(done / len(signs), (done + 1) / len(signs)))
        for done, sign in enumerate(signs)
    ]
    return found[0] if len(found) == 1 else _join(found[0], found[1], frame)
