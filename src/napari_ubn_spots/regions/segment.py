"""From the field's posterior to labelled spots and their probabilities."""

from dataclasses import dataclass

import numpy as np

from ..compute.arrays import Floats, Labels
from ..compute.labels import look_up, relabel
from ..compute.parallel import both, pixelwise
from ..compute.progress import Progress
from ..compute.resampling import halve
from ..compute.runs import Runs
from ..field.intervals import Posterior
from ..field.rims import side_probability
from ..image.frame import Frame
from .candidates import find_candidates
from .evidence import Surroundings, spot_probabilities
from .flat import adopt_flat_spots, fit_flat_spots
from .outline import Outlines, draw_outlines
from .overview import Overview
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


def _segment(
    frame: Frame, posterior: Posterior, sign: int, two_signs: bool, overview: Overview, progress: Progress
) -> Spots:
    progress.step(0, "Finding the spots")
    scene = build_scene(frame, posterior.median(), posterior.least_variance, sign, overview)
    candidates = find_candidates(scene)
    surroundings = Surroundings(scene.coarse, halve(scene.values, scene.coarse.factors), scene.trend)
    usual, background = scene.usual, candidates.background
    progress.step(0.4, "Outlining the spots")
    outlines = draw_outlines(scene, candidates)
    del scene, candidates
    progress.step(0.8, "Weighing the spots")
    labels = pixelwise(lambda zone, odds: zone * (odds > 0), outlines.zones, outlines.odds)
    probability, of_zones = both(
        lambda: spot_probabilities(frame, surroundings, outlines, labels, overview.contrast),
        lambda: (fit_flat_spots(frame, posterior, outlines), *_extents(outlines)),
        8 * labels.size,
    )
    flat, inside, size_variance = of_zones
    if two_signs:  # gaps between spots of one sign stand out from them, but not from most of the image
        runs = Runs(labels, outlines.runs.count)
        sunk = (usual - background)[surroundings.coarse.places(runs.centres)]
        probability *= sunk < 0.5 * runs.mean(outlines.excess)
    adopt_flat_spots(frame, posterior, outlines, flat, probability > 0.5, sign)
    kept = probability >= _LEAST_PROBABILITY
    chances = look_up(probability * kept, outlines.zones, out=outlines.excess)
    pixelwise(np.multiply, chances, inside, out=chances)
    return Spots(relabel(labels, kept), probability[kept], size_variance[kept], chances)


def _extents(outlines: Outlines) -> tuple[Floats, Floats]:
    """Each pixel's chance of lying in its zone's spot, and the variance of each spot's size."""
    zones, inside, glow = outlines.runs, side_probability(outlines.odds), np.maximum(outlines.glow, 0)
    size = zones.sum(inside)
    # Neighbouring rim pixels move together, and a soft edge leaves the outline's place open.
    return inside, 9 * (size - zones.sum(inside, inside)) + (0.5 * glow * (zones.sizes - size)) ** 2


def _join(first: Spots, second: Spots) -> Spots:
    """Both sets of spots. A pixel that is in both goes to the likelier."""
    probability = np.r_[0, first.probability, second.probability]
    size_variance = np.r_[0, first.size_variance, second.size_variance]
    seconds = (second.labels > 0) & (second.pixel_probability > first.pixel_probability)
    labels = np.where(seconds, second.labels + len(first.probability), first.labels)
    left = Runs(labels, len(probability) - 1).sizes > 0
    pixel_probability = np.maximum(first.pixel_probability, second.pixel_probability)
    return Spots(relabel(labels, left), probability[left], size_variance[left], pixel_probability)


def segment(
    frame: Frame, posterior: Posterior, polarity: str, overview: Overview, progress: Progress
) -> Spots:
    """Find the spots, and refine `posterior` in place where they are flat."""
    signs = _SIGNS[polarity]
    found = [
        _segment(
            frame,
            posterior,
            sign,
            len(signs) > 1,
            overview,
            progress.part(done / len(signs), (done + 1) / len(signs)),
        )
        for done, sign in enumerate(signs)
    ]
    return found[0] if len(found) == 1 else _join(*found)
