"""Fitting many sources: which go together, in what order, and when they have settled."""

import numpy as np
from scipy.spatial import KDTree

from ..compute.arrays import Array, Floats
from ..compute.parallel import in_ranges
from ..compute.progress import Progress
from .fit import SETTLED, Rules, fit_groups
from .model import LONGEST_REACH, Optics, Signal, Sources
from .window import PLANE, UNKNOWNS, VECTOR

PAIRED = 4.5  # widths; nearer sources are fitted together
_TOUCHING = 6.0  # widths; a change to a source disturbs those this near
_STRIPE = 56  # widths; fits two stripes apart share no pixel
_SWEEPS = 4


def tree_of(sources: Sources, optics: Optics) -> KDTree:
    """Of their positions in widths. It is used once, so it is built the quick way."""
    return KDTree(sources["position"] / optics.unit, balanced_tree=False, compact_nodes=False)


def neighbours(sources: Sources, optics: Optics) -> Array:
    """The pairs of sources that are near enough to disturb each other."""
    return tree_of(sources, optics).query_pairs(_TOUCHING, output_type="ndarray")


def separation(sources: Sources, pairs: Array, unit: Floats) -> Floats:
    """The distance within each pair, in a `unit` for each axis."""
    gaps = (sources["position"][pairs[:, 0]] - sources["position"][pairs[:, 1]]) / unit
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))


def _partners(count: int, pairs: Array) -> Array:
    """For each source, the one that it is fitted with, or itself. `pairs` come nearest first."""
    own = np.arange(count)
    nearest = own.copy()
    sources, first = np.unique(pairs.ravel(), return_index=True)
    nearest[sources] = pairs.ravel()[first ^ 1]
    return np.where(nearest[nearest] == own, nearest, own)


def _sweep(
    signal: Signal, residual: Floats, sources: Sources, leaders: Array, chosen: Array, optics: Optics
) -> None:
    """Fit the `chosen` sources once. The order is fixed by stripes, so threads do not change the result."""
    rules = Rules(
        optics.dims, signal.gain, signal.least_variance, np.float32(signal.ceiling),
        optics.reach, optics.taper, optics.spread, optics.error_scale,
    )  # fmt: skip
    sides = np.minimum((2 * LONGEST_REACH + _TOUCHING) * optics.unit + 2, residual.shape)
    stripes = (sources["position"][leaders[chosen], 1] / (_STRIPE * optics.unit[1])).astype(int)
    order = np.lexsort((leaders[chosen], stripes, stripes % 2))
    chosen, stripes = chosen[order], stripes[order]
    batch, starts = sources.take(chosen), np.flatnonzero(np.diff(leaders[chosen], prepend=-1, append=-1))

    def fit(first: int, last: int, cuts: Array) -> None:
        window = np.zeros((PLANE + UNKNOWNS, int(sides.prod()) + VECTOR), np.float32)
        window[PLANE] = 1
        groups = starts[cuts[first] : cuts[last] + 1]
        fit_groups(signal.values, signal.usable, residual, batch, groups, optics.unit, rules, window)

    cuts = np.flatnonzero(np.diff(stripes[starts[:-1]], prepend=-1, append=-1))
    even = np.count_nonzero(stripes[starts[cuts[:-1]]] % 2 == 0)
    for part in (cuts[: even + 1], cuts[even:]):
        if len(part) > 1:
            in_ranges(fit, len(part) - 1, 16 * (part[-1] - part[0]) * int(sides.prod()), part)
    sources.put(chosen, batch)


def refine(
    signal: Signal, residual: Floats, sources: Sources, pairs: Array, optics: Optics, progress: Progress
) -> None:
    """Fit the sources whose `moved` is infinite, and then those that they disturb, until all settle.

    `residual` is the signal without the sources, and both are updated in place. `pairs` are `neighbours`.
    """
    due = np.isinf(sources["moved"])
    if not due.any():
        return
    distances = separation(sources, pairs, optics.unit)
    near = np.flatnonzero(distances < PAIRED)
    partners = _partners(len(sources), pairs[near[np.argsort(distances[near], kind="stable")]])
    own = np.arange(len(sources))
    apart = partners[pairs[:, 0]] != pairs[:, 1]
    pairs, overlap = pairs[apart], np.exp(-(distances[apart] ** 2) / 12)
    for _ in range(_SWEEPS):
        progress.check()
        due |= due[partners]
        gaps = np.abs(sources["position"] - sources["position"][partners]) / optics.unit
        leaders = np.where(gaps.max(1) < _TOUCHING, np.minimum(partners, own), own)  # a pair may drift apart
        _sweep(signal, residual, sources, leaders, np.flatnonzero(due), optics)
        pushed = (sources["moved"] * due)[pairs] * overlap[:, None] > 0.5 * SETTLED
        due = np.zeros(len(sources), bool)
        due[pairs[:, ::-1][pushed]] = True
        if not due.any():
            break
