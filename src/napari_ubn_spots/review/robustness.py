"""How much the spots depend on `u`, the pedestal of the UBN density."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..compute.progress import Progress
from ..detect.frame import frame_reader
from ..image.layout import FrameIndex
from ..result import SpotResult
from .refit import refit

FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)


@dataclass(frozen=True, eq=False)
class Robustness:
    """The outcome of refitting an image over a range of `u`."""

    spots: pd.DataFrame
    """For every candidate, its `label` and its `robustness`: the share of the fits that keep it."""
    counts: pd.DataFrame
    """For each fit, the `factor` on u, the `u` and `edge_cost` of the first frame, and the `count`."""


def check_robustness(
    result: SpotResult, factors: Sequence[float] = FACTORS, *, progress: Progress | None = None
) -> Robustness:
    """Refit the image of `result` with its `u` multiplied by each of `factors`, and all else unchanged.

    A fit keeps a spot if the spots that pass the threshold and the size limits cover at least half of its
    pixels. The user's decisions play no part.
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
    votes, counts = np.zeros(length), np.zeros(len(factors), int)
    fits: list[tuple[FrameIndex, int]] = [
        (index, k) for index in result.calibrations for k in range(len(factors))
    ]
    for done, (index, k) in enumerate(fits):
        progress.step(done / len(fits), f"Refitting, {done + 1} of {len(fits)}")
        chosen = result.calibrations[index]
        varied = chosen.replace(edge_cost=chosen.edge_cost - math.log(factors[k]))
        found = refit(read(index).crop(), varied, settings, progress.silent())
        candidates = layout.view(result.candidates, index)
        inside = candidates != 0
        owner, covered = candidates[inside], found.keep_in(found.candidates[inside]) > 0
        sizes = np.bincount(owner, minlength=length)
        votes += (sizes > 0) & (2 * np.bincount(owner, covered, length) >= sizes)
        counts[k] += found.kept.sum()
    first = next(iter(result.calibrations.values()))
    edge_costs = first.edge_cost - np.log(factors)
    u = np.exp(-edge_costs) * first.smoothing / math.sqrt(2 * math.pi)
    return Robustness(
        pd.DataFrame({"label": labels, "robustness": votes[labels] / len(factors)}),
        pd.DataFrame({"factor": factors, "u": u, "edge_cost": edge_costs, "count": counts}),
    )
