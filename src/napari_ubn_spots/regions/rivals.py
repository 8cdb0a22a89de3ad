"""Each candidate's best other reading, for a review to offer."""

import numpy as np
from scipy.special import expit

from ..compute.arrays import Array, Columns
from ..result.packing import CHANGES, PACKED, Stencil, pack
from .choose import LEAST_ODDS, Choice, Scored
from .cuts import boxed

_OUTLINE_HANDICAP = 2.5  # log odds; another outline of the same object mends less than a split or a merge


def other_readings(scored: Scored, choice: Choice, rows: Array, table: Columns) -> Columns:
    """The columns that hold the best rival of the candidates in `rows`, whose measurements are `table`."""
    rivalry = {name: values[rows] for name, values in choice.rivalry.items()}
    first, second = rivalry["first_piece_odds"], rivalry["second_piece_odds"]
    outline = np.maximum(rivalry["tighter_odds"], rivalry["looser_odds"])
    odds = np.stack(
        [np.where(second > LEAST_ODDS, (first + second) / 2, second), rivalry["union_odds"], outline]
    )
    worth = odds - [[0], [0], [_OUTLINE_HANDICAP]]
    changes, has_rival = worth.argmax(0), worth.max(0) > LEAST_ODDS
    centres, grids = np.stack([table[axis] for axis in "zyx"], 1).astype(int), scored.grids
    by_candidate = np.argsort(choice.piece_of, kind="stable")
    starts = np.searchsorted(choice.piece_of[by_candidate], [rows, rows + 1]).T
    packed, margin = np.full(len(rows), b"", object), np.ones(3, int)

    def stencil(reading: int, centre: Array) -> Stencil:
        pixels, grid = scored.pixels[slice(*scored.bounds[reading])], grids[reading]
        box, corner, _ = boxed(pixels, tuple(grid[:3].tolist()), margin)
        return Stencil(corner * grid[3:] - centre, grid[3:], box > 0)

    for at in np.flatnonzero(has_rival).tolist():
        readings = [(choice.union if CHANGES[changes[at]] == "merge" else choice.outline)[rows[at]]]
        if CHANGES[changes[at]] == "split":  # the best two pieces, and any other that is about as good
            pieces = choice.pieces[by_candidate[slice(*starts[at])]]
            readings = pieces[scored.odds[pieces] >= min(second[at], -1)].tolist()
        packed[at] = pack(CHANGES[changes[at]], [stencil(reading, centres[at]) for reading in readings])
    probability = np.minimum(expit(np.choose(changes, odds)), 1 - table["probability"]) * has_rival
    return {"other_probability": probability.round(4), PACKED: packed}
