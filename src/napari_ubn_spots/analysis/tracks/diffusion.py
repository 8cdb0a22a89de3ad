"""A track's diffusion coefficient, by maximum likelihood with each position's error.

A step's variance is `2 D` a frame plus the errors at its two ends, and successive steps share the error
between them. Motion during the exposure acts as a negative error, in proportion to `D`.
"""

import numpy as np

from ...compute.arrays import Array, in_sds
from ...compute.kernels import kernel
from .spots import Spots, successive

FEWEST_SPOTS = 3
_FULL_BLUR = 1 / 6  # when the shutter is open all the time


@kernel
def _deviance(sd: float, t: Array, position: Array, error: Array, blur: float) -> float:
    """Minus twice the log likelihood of one track, by elimination down the tridiagonal covariance."""
    total, smear = 0.0, blur * sd * sd
    for axis in range(position.shape[1]):
        variance, surprise = np.inf, 0.0
        for k in range(1, len(t)):
            shared = error[k - 1, axis] - smear
            carried = shared / variance
            variance = sd * sd * (t[k] - t[k - 1]) + error[k, axis] - smear + shared * (1 - carried)
            surprise = position[k, axis] - position[k - 1, axis] + carried * surprise
            total += np.log(variance) + surprise * surprise / variance
    return total


@kernel
def _fit_tracks(starts: Array, t: Array, position: Array, error: Array, blur: float, rise: float) -> Array:
    """The best step SD of each track, and the two at which the deviance is `rise` higher."""
    found = np.full((len(starts) - 1, 3), np.nan)
    for track in range(len(starts) - 1):
        rows = slice(starts[track], starts[track + 1])
        if rows.stop - rows.start < FEWEST_SPOTS:
            continue
        data = t[rows], position[rows], error[rows], blur
        moves = position[rows][1:] - position[rows][:-1]
        scale = np.sqrt((moves * moves).mean() + error[rows].mean())
        low, high = 0.0, 3 * scale
        for _ in range(14):
            middle = (low + high) / 2
            if _deviance(middle * 1.001, *data) < _deviance(middle, *data):
                low = middle
            else:
                high = middle
        found[track, 0] = best = (low + high) / 2
        limit = _deviance(best, *data) + rise
        for end, outside in enumerate((0.0, scale * (3 + 100 / len(moves) ** 2))):
            inside = best
            for _ in range(13):
                middle = (inside + outside) / 2
                if _deviance(middle, *data) < limit:
                    inside = middle
                else:
                    outside = middle
            found[track, 1 + end] = outside
    return found


def _unstated_error(spots: Spots, track: Array) -> tuple[float, float]:
    """The position error that the spots' intervals leave out, or else the blur, from the whole movie.

    They show as a negative or a positive covariance of successive steps, beyond what the intervals explain.
    """
    source, target = successive(track, spots.t)
    move, direct = spots.position[target] - spots.position[source], spots.t[target] - spots.t[source] == 1
    turns = np.flatnonzero((target[:-1] == source[1:]) & direct[:-1] & direct[1:])
    if len(turns) < 2:
        return 0.0, 0.0
    stated, squares = spots.error[target[turns]].mean(1), np.square(move).mean(1)
    excess = (move[turns] * move[turns + 1]).mean(1) + stated
    # A turn is weighted by its track's other steps, since its own would bias the mean.
    owner, own = track[target], squares[turns] + squares[turns + 1]
    others = np.bincount(owner, squares)[owner[turns]] - own
    pace = (others + 4 * np.median(squares)) / (np.bincount(owner)[owner[turns]] + 2)
    weight = (pace + 2 * stated) ** -2.0
    weight /= weight.sum()
    covariance = float(weight @ excess)
    if abs(covariance) < 1.5 * np.linalg.norm(weight * (excess - covariance)):
        return 0.0, 0.0
    if covariance < 0:
        return -covariance, 0.0
    moved = max(weight @ (own / 2 - 2 * stated), 0)
    return 0.0, min(covariance / (moved + 2 * covariance), _FULL_BLUR)


def fit_diffusion(spots: Spots, track: Array, level: float) -> Array:
    """`D` and the ends of its interval, a row for each track. Spots are in order of track, and then time."""
    extra, blur = _unstated_error(spots, track)
    starts = np.append(np.unique(track, return_index=True)[1], len(track))
    rise = in_sds(level) ** 2
    position, error = (np.ascontiguousarray(values) for values in (spots.position, spots.error + extra))
    return np.asarray(_fit_tracks(starts, spots.t.copy(), position, error, blur, rise) ** 2 / 2)
