"""Fitting many sources: which go together, in what order, and when they have settled."""

from typing import NamedTuple

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.kernels import kernel
from ..compute.parallel import copied, in_ranges
from ..compute.progress import Progress
from .fit import SETTLED, Rules, fit_group
from .model import SOURCE, Sources, add_sources, copy_sources
from .neighbours import neighbours
from .signal import Signal

_PAIRED = 4.5  # widths; nearer sources are fitted together
_NEIGHBOURS = 3  # how many others a change to a source can disturb
_STRIPE = 192  # pixels; fits two stripes apart share none
_SWEEPS = 4


class Fitted(NamedTuple):
    sources: Sources
    residual: Floats
    """What they leave of the image."""


@kernel
def _partners(rows: Array, distances: Floats) -> Array:
    """Each source's own row, or that of a close one if each is the other's nearest."""
    partners = np.zeros(len(rows), np.int64)
    for n in range(len(rows)):
        other = rows[n, 0]
        is_pair = max(distances[n, 0], distances[other, 0]) < _PAIRED and rows[other, 0] == n
        partners[n] = other if is_pair else n
    return partners


@kernel
def _sweep(
    start: int, stop: int, parity: int, values: Floats, usable: Mask, residual: Floats,
    sources: Sources, partners: Array, due: Mask, rules: Rules,
) -> None:  # fmt: skip
    """Fit the `due` sources of every other stripe once. So threads do not change the result."""
    pair, window = np.empty(2, SOURCE), np.zeros((0, 0), np.float32)
    for n, partner in enumerate(partners):
        rank, side = divmod(int(sources[n].start[1] / _STRIPE), 2)
        if due[n] and partner >= n and side == parity and start <= rank < stop:
            pair[0], pair[1] = sources[n], sources[partner]
            window = fit_group(values, usable, residual, pair[: 1 + (partner > n)], rules, window)
            sources[partner] = pair[1]
            sources[n] = pair[0]


@kernel
def _disturbed(sources: Sources, rows: Array, distances: Floats, partners: Array, fitted: Mask) -> Mask:
    """The sources whose neighbours changed enough in the last sweep to matter, and their partners."""
    due = np.zeros(len(rows), np.bool_)
    for n in range(len(rows)):
        for k, other in enumerate(rows[n]):
            change = sources[other].moved * np.exp(-(distances[n, k] ** 2) / 12)
            if fitted[other] and other != partners[n] and change > 0.5 * SETTLED:
                due[n] = due[partners[n]] = True
    return due


def fit_sources(
    signal: Signal, image: Floats, seeds: Sources, roughness: float, progress: Progress, sweeps: int = _SWEEPS
) -> Fitted:
    """The sources fitted to `image`, which is the signal less any other sources.

    Each sweep after the first fits those that their neighbours have disturbed.
    """
    if not len(seeds):
        return Fitted(seeds, image)
    sources, residual, dims = copy_sources(seeds), copied(image), 2 + (len(image) > 1)
    add_sources(residual, sources, -1.0)
    rules = Rules(dims, signal.gain, signal.least_variance, np.float32(signal.ceiling), roughness)
    rows, distances = neighbours(sources, sources, _NEIGHBOURS)
    partners, due = _partners(rows, distances), np.ones(len(sources), bool)
    arrays = signal.values, signal.usable, residual, sources, partners
    stripes = image.shape[1] // _STRIPE + 1
    for _ in range(sweeps):
        progress.check()
        work = 20 * 12**dims * np.count_nonzero(due)
        for parity in range(min(stripes, 2) if work else 0):
            in_ranges(_sweep, (stripes + 1 - parity) // 2, work, parity, *arrays, due, rules)
        due = _disturbed(sources, rows, distances, partners, due)
    return Fitted(sources, residual)
