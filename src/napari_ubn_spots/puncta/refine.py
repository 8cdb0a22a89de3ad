"""Fitting many sources: which go together, in what order, and when they have settled."""

import numpy as np
from scipy.spatial import KDTree

from ..compute.arrays import Array, Floats, Mask
from ..compute.parallel import copied, in_ranges
from ..compute.progress import Progress
from .fit import SETTLED, Rules, fit_groups
from .model import Sources, add_sources, significance
from .signal import Signal

_PAIRED = 4.5  # widths; nearer sources are fitted together
_NEIGHBOURS = 3  # how many others a change to a source can disturb
_STRIPE = 192  # pixels; fits two stripes apart share none
_SWEEPS = 4
_UNRESOLVED, _NEEDED = 2.6, 3.3  # widths; and the standard errors that a source so near another must have


def neighbours(sources: Sources, others: Sources, count: int) -> tuple[Array, Floats]:
    """For each source the rows of the nearest `others`, and their distances in the two's mean widths."""
    unit = np.median(others["usual"], axis=0)
    tree = KDTree(others["position"] / unit, balanced_tree=False, compact_nodes=False)
    rows = np.asarray(tree.query(sources["position"] / unit, list(range(1, min(count, len(others)) + 1)))[1])
    gaps = sources["position"][:, None] - others["position"][rows]
    gaps *= 2 / (sources["usual"][:, None] + others["usual"][rows])
    return rows, np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps))


def _sweep(
    signal: Signal, residual: Floats, sources: Sources, leaders: Array, chosen: Array, rules: Rules
) -> None:
    """Fit the `chosen` sources once. The order is fixed by stripes, so threads do not change the result."""
    stripes = (sources["start"][leaders[chosen], 1] / _STRIPE).astype(int)
    order = np.lexsort((leaders[chosen], stripes, stripes % 2))
    chosen, stripes = chosen[order], stripes[order]
    batch, starts = sources.take(chosen), np.flatnonzero(np.diff(leaders[chosen], prepend=-1, append=-1))

    def fit(first: int, last: int, cuts: Array) -> None:
        fit_groups(signal.values, signal.usable, residual, batch, starts[cuts[first] : cuts[last] + 1], rules)

    cuts = np.flatnonzero(np.diff(stripes[starts[:-1]], prepend=-1, append=-1))
    even = np.count_nonzero(stripes[starts[cuts[:-1]]] % 2 == 0)
    for part in (cuts[: even + 1], cuts[even:]):
        if len(part) > 1:
            in_ranges(fit, len(part) - 1, 40 * 12**rules.dims * (part[-1] - part[0]), part)
    sources.put(chosen, batch)


def fit_sources(
    signal: Signal, image: Floats, seeds: Sources, roughness: float, progress: Progress, sweeps: int = _SWEEPS
) -> tuple[Sources, Floats]:
    """The sources fitted to `image`, which is the signal less any other sources, and what they leave of it.

    Each sweep after the first fits those that their neighbours have disturbed.
    """
    sources, residual, own = seeds.copy(), copied(image), np.arange(len(seeds))
    if not len(sources):
        return sources, residual
    add_sources(residual, sources, -1.0)
    rules = Rules(
        2 + (len(image) > 1), signal.gain, signal.least_variance, np.float32(signal.ceiling), roughness
    )
    rows, distances = neighbours(sources, sources, 1 + _NEIGHBOURS)
    distances[rows == own[:, None]] = np.inf
    nearest = np.where(distances.min(1) < _PAIRED, rows[own, distances.argmin(1)], own)
    partners = np.where(nearest[nearest] == own, nearest, own)
    overlap = np.exp(-(distances**2) / 12) * (rows != partners[:, None])
    due = np.ones(len(sources), bool)
    for _ in range(sweeps):
        progress.check()
        _sweep(signal, residual, sources, np.minimum(partners, own), np.flatnonzero(due), rules)
        due = ((sources["moved"] * due)[rows] * overlap > 0.5 * SETTLED).any(1)
        due |= due[partners]
        if not due.any():
            break
    return sources, residual


def drop_doubles(
    signal: Signal, residual: Floats, sources: Sources, roughness: float, progress: Progress
) -> tuple[Mask, Sources, Floats]:
    """Where noise gave one spot two peaks, drop the source that is not needed, and fit the other again.

    Returns which sources stay, all sources, and what those that stay leave of the signal.
    """
    own = np.arange(len(sources))
    if len(sources) < 2:
        return own >= 0, sources, residual
    rows, distances = neighbours(sources, sources, 2)
    other, needed = np.where(rows[:, 0] == own, rows[:, 1], rows[:, 0]), significance(sources)
    double = (distances.max(1) < _UNRESOLVED) & (needed < _NEEDED) & (needed < needed[other])
    if not double.any():
        return ~double, sources, residual
    again, sources, image = np.setdiff1d(other[double], own[double]), sources.copy(), copied(residual)
    add_sources(image, sources[np.union1d(again, own[double])], 1.0)
    sources["leash"][again] *= 1.5
    sources[again], residual = fit_sources(signal, image, sources[again], roughness, progress, sweeps=1)
    return ~double, sources, residual
