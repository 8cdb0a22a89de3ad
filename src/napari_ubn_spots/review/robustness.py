"""How much the spots depend on the choices that a fit makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from ..compute.progress import Progress
from ..detect.frame import frame_reader
from ..result import SpotResult
from ..scoring.lesson import log_odds
from ..settings import Calibration
from .refit import refit

FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
VARIED = {"count": "u", "count_noise": "noise", "count_scale": "scale", "count_odds": "odds"}
"""Each column of counts, and what is varied for it."""
_GENTLY = 0.25  # the power of a factor by which the noise and the scale are varied


@dataclass(frozen=True, eq=False)
class Robustness:
    """The outcome of `check_robustness`.

    Attributes
    ----------
    spots
        For every candidate, its `label` and its `robustness`: the share of the variations that keep it.
    counts
        A row for each `factor`: `count` with that factor on u, which gives the first frame the `u` and the
        `edge_cost` shown, and `count_noise`, `count_scale` and `count_odds` for the other variations.
    """

    spots: pd.DataFrame
    counts: pd.DataFrame


def check_robustness(
    result: SpotResult, factors: Sequence[float] = FACTORS, *, progress: Progress | None = None
) -> Robustness:
    """Vary four choices, one at a time, and see which spots stay.

    `u` and the odds of every candidate are multiplied by each of `factors`. The noise and the scale, which
    is the smoothing with any spot width, are multiplied by its fourth root: 0.71 to 1.41 by default.
    A variation keeps a spot if the spots that pass the threshold and the limits cover at least half of its
    pixels. The user's decisions play no part.

    Parameters
    ----------
    result
        A result that is in memory and has its image.
    factors
        Positive numbers. Each but 1 costs three fits.
    progress
        Reports the fits, and can cancel them.

    Returns
    -------
    Robustness
        A share for each candidate, and the count under each variation.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> image = np.random.default_rng(0).normal(size=(40, 40))
    >>> image[10:20, 10:20] += 8
    >>> result = detect_spots(image)
    >>> found = check_robustness(result, factors=(0.5, 2))
    >>> result.table.merge(found.spots, on="label")["robustness"].tolist()
    [1.0]
    """
    if result.image is None:
        raise ValueError("this result was saved without its image, so it cannot be refitted")
    if result.is_lazy:
        raise ValueError("this image is too large to refit in memory: check a crop or one frame of it")
    if not len(factors) or not all(0 < factor < math.inf for factor in factors):
        raise ValueError(f"factors must be one or more positive numbers, but are {factors}")
    progress, layout, settings = progress or Progress(), result.layout, result.settings
    read = frame_reader(result.image, layout, result.mask)
    labels = result.candidate_table["label"].to_numpy()
    length = int(labels.max(initial=0)) + 1
    votes, counts = np.zeros(length), pd.DataFrame(0, range(len(factors)), list(VARIED))
    for done, (index, chosen) in enumerate(result.calibrations.items()):
        pixels, candidates = read(index).crop(), layout.view(result.candidates, index)
        inside = candidates != 0
        owner, unchanged = candidates[inside], refit(pixels, chosen, settings, progress.silent())
        sizes = np.bincount(owner, minlength=length)
        for step, (k, column) in enumerate(product(counts.index, VARIED)):
            progress.step((done + step / counts.size) / len(result.calibrations), "Refitting")
            if VARIED[column] == "odds" or factors[k] == 1:
                least = expit(log_odds(np.array(settings.min_probability)) - math.log(factors[k]))
                found = unchanged.select(float(least))
            else:
                found = refit(
                    pixels, _varied(chosen, VARIED[column], factors[k]), settings, progress.silent()
                )
            covered = found.keep_in(found.candidates[inside]) > 0
            votes += (sizes > 0) & (2 * np.bincount(owner, covered, length) >= sizes)
            counts.loc[k, column] += found.kept.sum()
    first = next(iter(result.calibrations.values()))
    edge_costs = first.edge_cost - np.log(factors)
    u = np.exp(-edge_costs) * first.smoothing / math.sqrt(2 * math.pi)
    return Robustness(
        pd.DataFrame({"label": labels, "robustness": votes[labels] / counts.size}),
        pd.DataFrame({"factor": factors, "u": u, "edge_cost": edge_costs}).join(counts),
    )


def _varied(chosen: Calibration, what: str, factor: float) -> Calibration:
    gentle = factor**_GENTLY
    if what == "u":
        return chosen.replace(edge_cost=chosen.edge_cost - math.log(factor))
    if what == "noise":
        noise = chosen.noise
        return chosen.replace(noise=noise.replace(sd=noise.sd * gentle, gain=noise.gain * gentle**2))
    width = chosen.spot_width and tuple(gentle * side for side in chosen.spot_width)
    return chosen.replace(smoothing=gentle * chosen.smoothing, spot_width=width)
