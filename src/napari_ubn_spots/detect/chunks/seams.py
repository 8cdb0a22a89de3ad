"""Counting each spot once where windows overlap.

A spot near a seam is sighted in each window whose tile it touches. The sighting with the most room
around it stands for the spot. A spot that no window holds whole gets a window of its own.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ...compute.arrays import Array, Mask
from .tiling import box_of, common

SAME_SPOT = 1 / 3
"""Two sightings are of one spot if they share more than this of the smaller."""
_CELL = 64  # pixels


@dataclass(frozen=True, eq=False)
class Sighting:
    """One candidate spot as one window shows it."""

    bounds: Array
    bits: Array
    """Its mask within `bounds`, packed."""
    room: float
    """Its distance from the window's sides, as a multiple of the surroundings that it is judged against."""
    probability: Array | None = None
    """That of the pixels within `bounds`, if the tiles that saw only parts of the spot misjudged it."""

    @property
    def mask(self) -> Mask:
        shape = self.bounds[1] - self.bounds[0]
        return np.unpackbits(self.bits, count=shape.prod()).reshape(shape).view(bool)

    @property
    def size(self) -> int:
        return int(np.bitwise_count(self.bits).sum())

    def within(self, bounds: Array) -> Mask:
        """Its mask in `bounds`, which lie inside its own."""
        return self.mask[box_of(bounds, self.bounds)]

    def shared(self, other: "Sighting") -> int:
        both = common(self.bounds, other.bounds)
        return int(np.count_nonzero(self.within(both) & other.within(both)))


class _Neighbours:
    """Finds the sightings whose bounds meet, in constant time."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, ...], list[Sighting]] = defaultdict(list)

    @staticmethod
    def _places(sighting: Sighting) -> "product[tuple[int, ...]]":
        start, stop = sighting.bounds
        return product(*map(range, start // _CELL, (stop - 1) // _CELL + 1))

    def add(self, sighting: Sighting) -> None:
        for place in self._places(sighting):
            self._cells[place].append(sighting)

    def of(self, sighting: Sighting) -> list[Sighting]:
        near = dict.fromkeys(
            other for place in self._places(sighting) for other in self._cells.get(place, ())
        )
        start, stop = sighting.bounds
        return [other for other in near if (other.bounds[0] < stop).all() and (start < other.bounds[1]).all()]


def choose(sightings: list[Sighting]) -> list[Sighting]:
    """One sighting of each spot."""
    chosen, neighbours = [], _Neighbours()
    for sighting in sorted(sightings, key=lambda one: -one.room):
        if not any(
            sighting.shared(other) > SAME_SPOT * min(sighting.size, other.size)
            for other in neighbours.of(sighting)
        ):
            chosen.append(sighting)
            neighbours.add(sighting)
    return chosen


def unexplained(pieces: list[Sighting], chosen: list[Sighting]) -> list[list[Sighting]]:
    """The `pieces` that are no part of a chosen spot, grouped by the spot that they are pieces of."""
    groups: DisjointSet[Sighting] = DisjointSet()
    spots, others = _Neighbours(), _Neighbours()
    for spot in chosen:
        spots.add(spot)
    for piece in pieces:
        if sum(map(piece.shared, spots.of(piece))) > (1 - SAME_SPOT) * piece.size:
            continue
        groups.add(piece)
        for other in others.of(piece):
            both = common(piece.bounds, other.bounds)
            ours, theirs = piece.within(both), other.within(both)
            if np.count_nonzero(ours & theirs) > SAME_SPOT * np.count_nonzero(ours | theirs):
                groups.merge(piece, other)
        others.add(piece)
    members = defaultdict(list)
    for piece in groups:
        members[groups[piece]].append(piece)
    return list(members.values())
