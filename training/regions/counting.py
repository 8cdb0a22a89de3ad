"""Fitting the errors that the count's interval allows for, on images that no scorer was fitted to."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp

from napari_ubn_spots.compute.arrays import Floats, Mask
from napari_ubn_spots.image.frame import Pixels
from napari_ubn_spots.regions.pipeline import LEAST_PROBABILITY
from napari_ubn_spots.regions.score import Scorers
from napari_ubn_spots.scoring.count import count_intervals
from napari_ubn_spots.settings import CountError

from ..fitting import Run
from .images import Example, example
from .real import CRUMB, labelled_images, read
from .rows import candidate_rows, drawn_overlap

_SIMULATED = 200  # images, if there are no real ones
_LEVELS = 0.5, 0.8, 0.95
_SHARED_SDS = np.arange(0, 1.5, 0.01).round(2)
_MISSED_SHARES, _HIDDEN = np.arange(0, 0.15, 0.005).round(3), np.arange(0, 2.5, 0.1).round(1)


class Count(NamedTuple):
    """One image's candidates, which of them are right, and its objects without and with the crumbs."""

    probability: Floats
    right: Mask
    least: int
    most: int


def _count(scorers: Scorers, one: Example) -> Count:
    rows = candidate_rows(one, scorers.survey, scorers.readings)
    probability = expit(scorers.candidates.log_odds(rows))
    kept, is_right = (
        probability >= LEAST_PROBABILITY,
        drawn_overlap(rows, scorers.heights, scorers.tapers) > 0.5,
    )
    sizes = np.unique(one.labels[one.labels > 0], return_counts=True)[1]
    least = np.count_nonzero(sizes >= CRUMB * np.median(sizes)) if len(sizes) else 0
    return Count(probability[kept], is_right[kept], int(least), len(sizes))


def _shared_sd(counts: list[Count]) -> float:
    """The likeliest SD of an error in the log odds that an image's candidates share."""
    nodes, mass = np.polynomial.hermite_e.hermegauss(41)

    def log_likelihood(sd: float, count: Count) -> float:
        odds = logit(count.probability)[:, None] + sd * nodes
        return float(logsumexp(log_expit(np.where(count.right[:, None], odds, -odds)).sum(0), b=mass))

    return float(max(_SHARED_SDS, key=lambda sd: sum(log_likelihood(sd, count) for count in counts)))


def best_count_error(counts: list[Count]) -> CountError:
    """Lost objects are fitted by the weighted interval score, which charges for width and for misses."""
    each, truths = [one.probability for one in counts], np.array([(one.least, one.most) for one in counts]).T
    probability, group = np.concatenate(each), np.repeat(np.arange(len(each)), list(map(len, each)))

    def score(error: CountError) -> Floats:
        total = np.zeros(len(counts))
        for level in _LEVELS:
            lower, upper = count_intervals(probability, group, len(counts), error, level)
            total += (1 - level) / 2 * (upper - lower) + abs(truths - truths.clip(lower, upper)).mean(0)
        return np.asarray(total / np.maximum(truths[1], 10))

    shared, tried = partial(CountError, shared_sd=_shared_sd(counts)), list(product(_MISSED_SHARES, _HIDDEN))
    scores = np.array([score(shared(missed_share=one, hidden_per_doubt=other)) for one, other in tried])
    # The two can stand in for each other, so the best pair is averaged over resamples of the images.
    resamples = np.random.default_rng(0).dirichlet(np.ones(len(counts)), 200)
    missed, hidden = np.array(tried)[(scores @ resamples.T).argmin(0)].mean(0).round(3)
    return shared(missed_share=missed, hidden_per_doubt=hidden)


def fit_count_error(run: Run, scorers: Scorers) -> CountError:
    """On the real images that are held out, or else on simulated nuclei."""
    real = [
        Example(Pixels(image), labels, "real") for image, labels in map(read, labelled_images(run.data)[1])
    ]
    seeds = [(run.seed, 3, number) for number in range(max(round(_SIMULATED * run.share), 4))]
    images = real or [example(seed, [], "nuclei") for seed in seeds]
    return best_count_error(run.map(partial(_count, scorers), images))
