"""The motion that all spots share."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...compute.arrays import Array
from .spots import Neighbours, Spots, successive, sums_by

_FEWEST_LINKS = 3  # with fewer in a frame, drift cannot be told from the spots' own motion
_JUMP = 5.0  # standard errors
_VOTERS, _CHOICES = 40, 24


class Drift(NamedTuple):
    shift: Array
    """For each frame, how far the scene has moved since the first."""
    absorbed: Array
    """For each frame, the share of a spot's own variance that was taken for drift on the way there."""


def estimate_drift(spots: Spots, track: Array) -> Drift:
    """The weighted mean step of each frame, shrunk to a steady drift, and that to none, as the data allow."""
    source, target = successive(track, spots.t)
    direct = spots.t[target] - spots.t[source] == 1
    enough = np.bincount(spots.t[target[direct]], minlength=spots.frames) >= _FEWEST_LINKS
    used = direct & enough[spots.t[target]]
    source, target = source[used], target[used]
    if not used.any():
        return Drift(np.zeros((spots.frames, spots.dims)), np.zeros(spots.frames))
    t, move = spots.t[target], spots.position[target] - spots.position[source]
    owner, links = np.unique(track[target], return_inverse=True)[1], np.bincount(t, minlength=spots.frames)
    weight = np.ones(len(t))
    for _ in range(3):  # slow particles say most about drift, and a stray step says little
        mean, _ = _frame_means(t, move, weight, spots.frames)
        squares = np.square(move - mean[t]).mean(1) + 1e-6
        pace = ((np.bincount(owner, squares) + 2 * np.median(squares)) / (np.bincount(owner) + 2))[owner]
        weight = 1 / (np.maximum(pace, squares / 6) + np.quantile(pace, 0.25))
    mean, total = _frame_means(t, move, weight, spots.frames)
    noise = weight @ np.square(move - mean[t]) / (len(t) - enough.sum()) + 1e-9
    variance = noise / total[enough, None]

    seen = mean[enough]
    jumps = (np.square(seen - np.median(seen, 0)) / variance).sum(1) > _JUMP**2
    calm = ~jumps if (~jumps).any() else jumps
    steady = np.average(seen[calm], 0, total[enough][calm])
    # A particle that keeps its direction repeats itself, so the tracks are the independent witnesses.
    pulls = sums_by(owner, weight[:, None] * (move - mean[t]), owner.max() + 1)
    doubt = np.maximum(np.square(pulls).sum(0), noise * total.sum()) / total.sum() ** 2
    steady *= max(0, 1 - 2 * spots.dims / max((steady**2 / doubt).sum(), 1e-9))
    excess = (np.square(seen - steady) - variance)[calm]
    jitter = np.maximum(excess.mean(0) - excess.std(0) / np.sqrt(len(excess)), 0)
    trust = np.where(jumps[:, None], 1, jitter / (jitter + variance))

    steps, absorbed = np.tile(steady, (spots.frames, 1)), np.zeros(spots.frames)
    steps[enough] += trust * (seen - steady)
    steps[0], absorbed[enough] = 0, trust.mean(1) / links[enough]
    return Drift(steps.cumsum(0), absorbed)


def _frame_means(t: Array, move: Array, weight: Array, frames: int) -> tuple[Array, Array]:
    total = np.bincount(t, weight, frames)
    return sums_by(t, weight[:, None] * move, frames) / np.maximum(total, 1e-300)[:, None], total


def find_jumps(t: Array, position: Array, frames: int) -> Array:
    """Each frame's shift so far, from moves of the stage that are too long for linking to start from 0.

    Where few spots find another near their place in the next frame, each votes for its offsets to those
    around it. `t` is sorted.
    """
    steps, everyone = np.zeros((frames, position.shape[1])), Neighbours(t, position)
    starts = np.searchsorted(t, np.arange(frames + 1))
    for frame in np.flatnonzero(np.minimum(np.diff(starts)[:-1], np.diff(starts)[1:]) >= 2 * _FEWEST_LINKS):
        rows = np.arange(starts[frame], starts[frame + 1])
        rows = rows[:: -(-len(rows) // _VOTERS)]
        radius = 0.3 * np.median(everyone.nearest(t[rows], position[rows], 2)[0][:, 1])
        distance, other = everyone.nearest(t[rows] + 1, position[rows], _CHOICES)
        unmoved = (distance[:, 0] < radius).sum()
        if unmoved < 0.4 * len(rows):
            voter, choice = np.nonzero(np.isfinite(distance))
            offsets = position[other[voter, choice]] - position[rows[voter]]
            tree = KDTree(offsets)
            votes = tree.query_ball_point(offsets, radius, return_length=True)
            agreed = tree.query_ball_point(offsets[votes.argmax()], radius)
            if len(set(voter[agreed])) >= max(0.5 * len(rows), unmoved + 2 * np.sqrt(len(rows))):
                steps[frame + 1] = np.median(offsets[agreed], 0)
    return np.asarray(steps.cumsum(0))
