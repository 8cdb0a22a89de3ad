"""The matching of greatest gain between the ends and the starts of spots, and how sure each pair is.

A spot's end is a row and its start a column. Either may stay unmatched, which gains nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from ...compute.arrays import Array, Mask
from ...compute.progress import Progress

_ROUNDS = 12
_NEGLIGIBLE = 0.005
_BATCH, _LARGEST_TANGLE = 600, 5000  # rows; scipy's time grows with their square
_GREATEST_GAIN = 30.0  # beyond it, sums of odds lose their smaller terms


class Pairs(NamedTuple):
    """Possible pairs among `size` rows and as many columns. `gain` is in log odds."""

    row: Array
    column: Array
    gain: Array
    size: int

    def take(self, which: Array) -> "Pairs":
        return Pairs(self.row[which], self.column[which], self.gain[which], self.size)


def rough_probability(pairs: Pairs) -> Array:
    """Each pair's probability by belief propagation. It is too sure where two pairs could swap partners."""
    odds = np.exp(np.minimum(pairs.gain, _GREATEST_GAIN))

    def free(of: Array, claims: Array) -> Array:
        return np.asarray(1 / (1 + np.maximum(np.bincount(of, claims, pairs.size)[of] - claims, 0)))

    claims = odds
    for _ in range(_ROUNDS):
        claims = odds * free(pairs.column, odds * free(pairs.row, claims))
    return np.asarray(claims / (1 + np.bincount(pairs.row, claims, pairs.size)[pairs.row]))


def best_matching(pairs: Pairs, rough: Array, progress: Progress) -> Mask:
    """Which pairs are chosen. Without the unlikely ones the problem falls apart, so time is linear."""
    open_, least = np.flatnonzero((pairs.gain > 0) & (rough > _NEGLIGIBLE)), _NEGLIGIBLE
    while True:
        group = _groups(pairs.take(open_))
        rows_in = np.bincount(group[np.unique(pairs.row[open_], return_index=True)[1]])
        tangled = rows_in[group] > _LARGEST_TANGLE
        if not tangled.any():
            break
        least *= 2
        open_ = open_[~tangled | (rough[open_] > least)]
    chosen, alone = np.zeros(len(rough), bool), np.bincount(group)[group] == 1
    chosen[open_[alone]] = True
    order = np.argsort(group[~alone], kind="stable")
    open_, group = open_[~alone][order], group[~alone][order]
    cuts = np.unique(np.searchsorted(group, group[::_BATCH]))
    for batch in np.split(open_, cuts)[1:]:
        progress.check()
        chosen[batch] = _solve(pairs.take(batch))
    return chosen


def _groups(pairs: Pairs) -> Array:
    """For each pair, the connected group of rows and columns that it is in."""
    ends = pairs.row, pairs.column + pairs.size
    graph = csr_array((np.ones(len(pairs.row), bool), ends), shape=(2 * pairs.size,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][pairs.row])


def _solve(pairs: Pairs) -> Mask:
    row, column = (np.unique(ends, return_inverse=True)[1] for ends in (pairs.row, pairs.column))
    # Each row gets a column of its own, which stands for no match. scipy takes a weight of 0 for no pair.
    own = np.arange(row.max() + 1)
    ends = np.append(row, own).astype(np.int32), np.append(column, own + column.max() + 1).astype(np.int32)
    weights = csr_array((1 + np.append(pairs.gain, np.zeros(len(own))), ends))
    return np.asarray(min_weight_full_bipartite_matching(weights, maximize=True)[1][row] == column)


def certainty(pairs: Pairs, chosen: Mask) -> Array:
    """The probability of each chosen pair, against the matchings that lack it and differ by one move.

    It may be undone. Or its row or column takes another partner, whose own partner then stays alone or
    completes the swap.
    """
    held_by_row, held_by_column = np.full((2, pairs.size), -1)
    held_by_row[pairs.row[chosen]] = held_by_column[pairs.column[chosen]] = np.arange(chosen.sum())
    best, rivals = pairs.take(chosen), pairs.take(~chosen)
    gain = np.append(best.gain, 0)  # for index -1, which is no pair
    first, second = held_by_row[rivals.row], held_by_column[rivals.column]
    change = rivals.gain - gain[first] - gain[second]

    swaps = np.flatnonzero((first >= 0) & (second >= 0))
    keys = first[swaps] * len(gain) + second[swaps]
    order = np.argsort(keys)
    wanted = second[swaps] * len(gain) + first[swaps]
    mirror = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    # Both rivals of a swap lead to the one matching, so each brings half of its odds.
    completed = np.where(keys[mirror] == wanted, rivals.gain[swaps[mirror]] - np.log(2), -np.inf)
    change[swaps] += np.logaddexp(0, completed)

    against, odds = np.exp(-gain), np.exp(np.minimum(change, _GREATEST_GAIN))
    np.add.at(against, first, odds)
    np.add.at(against, second, odds)
    return np.asarray(1 / (1 + against[:-1]))
