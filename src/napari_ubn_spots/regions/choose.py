"""From overlapping readings to the candidates: the best that do not overlap, each with its rivals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import uint64
from scipy.special import expit

from ..compute.arrays import Array, Columns, Floats, Labels, Mask, Shape, Triple
from ..compute.kernels import inlined, kernel, subroutine

LEAST_ODDS = -4.8  # a reading with lower log odds is no candidate, and no rival
_MOST_TAKEN = 0.3  # of a candidate, by better ones
_SAMPLING = 4  # pixels between the places at which a coarse reading is tested for overlap
_SAME = 0.6  # the IoU above which two readings are one
_LARGEST_PIECE = 0.72
_NONE = -7.0  # the log odds of a rival that does not exist
_OF_RIVALS = "larger", "unfilled", "valley_share", "dip_share", "seam_evidence", "waist", "outer_neck"


class Grid(NamedTuple):
    """An `Octave` without its images."""

    number: int
    shape: Shape
    factors: Shape
    steps: Triple


@dataclass(frozen=True)
class Scored:
    """The readings of all octaves that are worth considering, from the best down."""

    octaves: tuple[Grid, ...]
    source: Array
    """For each reading, which of the `octaves` it is on."""
    pixels: Labels
    bounds: Array
    odds: Floats
    """The log odds that it is a good outline of one whole object."""
    features: Columns
    rows: Array
    """Its row in `features`."""

    @cached_property
    def grids(self) -> Array:
        """For each reading, the shape of its octave and that octave's factors."""
        return np.array([(*one.shape, *one.factors) for one in self.octaves])[self.source]


@inlined
def _corner(pixel: int, grid: Array) -> tuple[int, int, int]:
    """Where a pixel of an octave starts on the finest grid."""
    line = uint64(pixel) // uint64(grid[2])
    plane = line // uint64(grid[1]) if grid[0] > 1 else uint64(0)
    y, x = line - plane * uint64(grid[1]), uint64(pixel) - line * uint64(grid[2])
    return np.int64(plane) * grid[3], np.int64(y) * grid[4], np.int64(x) * grid[5]


@subroutine
def _overlaps(own: Labels, grid: Array, claims: Labels, shared: Floats, met: Array) -> int:
    """Add the pixels shared with each claim to `shared`, list those claims in `met`, and count them."""
    (depth, height, width), count, last, run = claims.shape, 0, -1, 0
    deep, tall, wide = min(grid[3], _SAMPLING), min(grid[4], _SAMPLING), min(grid[5], _SAMPLING)
    for down in range(deep // 2, grid[3], deep):
        for below in range(tall // 2, grid[4], tall):
            for right in range(wide // 2, grid[5], wide):
                for at in range(len(own) + 1):
                    other = -1
                    if at < len(own):
                        z, y, x = _corner(own[uint64(at)], grid)
                        z, y, x = (
                            min(z + down, depth - 1),
                            min(y + below, height - 1),
                            min(x + right, width - 1),
                        )
                        other = claims[uint64(z), uint64(y), uint64(x)]
                    if other != last:
                        if last >= 0:
                            met[count], count = last, count + (shared[last] == 0)
                            shared[last] += run * deep * tall * wide
                        last, run = other, 0
                    run += 1
    return count


@subroutine
def _take(own: Labels, grid: Array, number: int, claims: Labels) -> None:
    depth, height, width = claims.shape
    for pixel in own:
        first_z, first_y, first_x = _corner(pixel, grid)
        for z in range(uint64(first_z), uint64(min(first_z + grid[3], depth))):
            for y in range(uint64(first_y), uint64(min(first_y + grid[4], height))):
                for x in range(uint64(first_x), uint64(min(first_x + grid[5], width))):
                    claims[z, y, x] = number if claims[z, y, x] < 0 else claims[z, y, x]


@kernel
def _claim(
    order: Array, pixels: Labels, bounds: Array, grids: Array, shape: tuple[int, ...]
) -> tuple[Mask, Array, Floats]:
    """Take the readings of `order` that are free enough, and that hold no reading already taken.

    For each of them, also the two taken readings that overlap it most, and the pixels shared with each of
    those and with all.
    """
    count, claims = len(bounds), np.full(shape, -1, np.int32)
    taken, owners, shared = np.zeros(count, np.bool_), np.full((count, 2), -1), np.zeros((count, 3))
    sizes, with_each, met = np.zeros(count), np.zeros(count), np.empty(count + 1, np.int64)
    for is_final in (False, True):  # the second round tells the losers of winners that came after them
        for number in order:
            if taken[number]:
                continue
            own, grid, holds_one = pixels[bounds[number, 0] : bounds[number, 1]], grids[number], False
            owners[number, 0] = owners[number, 1] = -1
            shared[number, 0] = shared[number, 1] = shared[number, 2] = 0
            for other in met[: _overlaps(own, grid, claims, with_each, met)]:
                overlap, with_each[other] = with_each[other], 0
                shared[number, 2] += overlap
                holds_one |= overlap > 0.5 * sizes[other]
                if overlap > shared[number, 1]:
                    owners[number, 1], shared[number, 1] = other, overlap
                if overlap > shared[number, 0]:
                    owners[number, 1], shared[number, 1] = owners[number, 0], shared[number, 0]
                    owners[number, 0], shared[number, 0] = other, overlap
            size = len(own) * grid[3] * grid[4] * grid[5]
            if not (is_final or holds_one or shared[number, 2] > _MOST_TAKEN * size):
                taken[number], sizes[number] = True, size - shared[number, 2]
                _take(own, grid, number, claims)
    return taken, owners, shared


@dataclass(frozen=True)
class Choice:
    """Readings are given by their place in `Scored`, and -1 is none."""

    chosen: Array
    """The reading of each candidate."""
    union: Array
    """For each candidate, the best reading that joins it to another."""
    outline: Array
    """Likewise, the best that is of it alone but clearly tighter or looser."""
    pieces: Array
    """The readings that would take the place of a candidate if it were cut, from the best down."""
    piece_of: Array
    """The candidate of each of those."""
    rivalry: Columns
    """Each candidate's features that tell of its rivals."""


def _best(readings: Array, groups: Array, count: int) -> Array:
    """The first of the `readings` in each group, or -1."""
    first = np.full(count, np.iinfo(int).max)
    np.minimum.at(first, groups, readings)
    return np.where(first < np.iinfo(int).max, first, -1)


def choose(scored: Scored) -> Choice:
    """Go from the best reading down, and take each that better ones leave room for."""
    finest = min(scored.octaves, key=lambda grid: grid.number)  # overlaps are counted in its pixels
    grids = scored.grids // (1, 1, 1, *finest.factors)
    given, every = (scored.pixels, scored.bounds, grids, finest.shape), np.arange(len(scored.odds))
    taken, owners, shared = _claim(every, *given)
    chosen, candidate = np.flatnonzero(taken), np.append(np.cumsum(taken) - 1, -1)[owners]
    sizes, count = np.diff(scored.bounds)[:, 0] * grids[:, 3:].prod(1), len(chosen)
    odds = np.append(scored.odds, _NONE)
    holds = (shared[:, :2] > 0.5 * sizes[owners]) & ~taken[:, None]
    overlap = shared[:, 0] / (sizes + sizes[owners[:, 0]] - shared[:, 0])
    joins = holds.all(1) & (overlap < _LARGEST_PIECE)
    alone = ~taken & ~joins & (shared[:, 0] > 0.8 * shared[:, 2]) & (owners[:, 0] >= 0)
    is_tight = alone & (sizes < _LARGEST_PIECE * sizes[owners[:, 0]]) & (shared[:, 0] > 0.6 * sizes)
    pieces = np.flatnonzero(_claim(every[is_tight], *given)[0])
    piece_of = candidate[pieces, 0]

    def best(among: Mask) -> Array:
        return _best(every[among], candidate[among, 0], count)

    def of(feature: str, rivals: Array) -> Floats:
        return np.where(rivals >= 0, scored.features[feature][scored.rows[rivals]], 0)

    union = _best(every[joins].repeat(2), candidate[joins].ravel(), count)
    later = pieces != _best(pieces, piece_of, count)[piece_of]
    tighter, looser = best(is_tight & (overlap < _SAME)), best(alone & holds[:, 0] & (overlap < _SAME))
    agrees, is_astride = alone & (overlap > _SAME), ~taken & (shared[:, 1] > 0.2 * sizes)
    agreement = np.bincount(candidate[agrees, 0], expit(scored.odds[agrees]), count)
    second = _best(pieces[later], piece_of[later], count)
    rivalry = {
        **{f"piece_{name}": of(name, second) for name in _OF_RIVALS},
        **{f"union_{name}": of(name, union) for name in _OF_RIVALS},
        "odds": odds[chosen],
        "union_odds": odds[union],
        "first_piece_odds": odds[_best(pieces, piece_of, count)],
        "second_piece_odds": odds[second],
        "tighter_odds": odds[tighter],
        "looser_odds": odds[looser],
        "astride_odds": odds[_best(every[is_astride].repeat(2), candidate[is_astride].ravel(), count)],
        "second_odds": odds[best(agrees)],
        "agreement": np.log(agreement + 0.02),
        "taken": np.sqrt(shared[chosen, 2] / sizes[chosen]),
        "neighbour_odds": odds[owners[chosen, 0]],
    }
    outline = np.where(odds[tighter] > odds[looser], tighter, looser)
    return Choice(chosen, union, outline, pieces, piece_of, rivalry)
