"""Each candidate's best other reading, for a review to offer."""

import numpy as np
from scipy.special import expit

from ..compute.arrays import Array, Columns, Labels, Mask
from ..compute.kernels import kernel
from ..result.packing import CHANGES, PACKED, pack
from .choose import LEAST_ODDS, Choice, Scored
from .cuts import THIN_MARGIN, boxed

_OUTLINE_HANDICAP = 2.5  # log odds; another outline of the same object mends less than a split or a merge
_LEAST_WORTH = -4.0


@kernel
def _stencils(pixels: Labels, bounds: Array, grids: Array) -> tuple[Array, Mask]:
    """The `boxes` and `masks` that `pack` takes, with corners in the frame."""
    boxes, masks = np.empty((len(bounds), 3, 3), np.int64), np.zeros(0, np.bool_)
    for has_room in range(2):
        filled = 0
        for at in range(len(bounds)):
            grid, shape = grids[at], (grids[at, 0], grids[at, 1], grids[at, 2])
            box, corner, within = boxed(pixels[bounds[at, 0] : bounds[at, 1]], shape, THIN_MARGIN)
            for axis in range(3):
                boxes[at, 0, axis] = corner[axis] * grid[3 + axis]
                boxes[at, 1, axis], boxes[at, 2, axis] = grid[3 + axis], box.shape[axis]
            for i in range(len(within) * has_room):
                masks[filled + within[i]] = True
            filled += (box.size + 7) // 8 * 8
        masks = masks if has_room else np.zeros(filled, np.bool_)
    return boxes, masks


def other_readings(scored: Scored, choice: Choice, rows: Array, table: Columns) -> Columns:
    """The columns that hold the best rival of the candidates in `rows`, whose measurements are `table`."""
    rivalry = {name: values[rows] for name, values in choice.rivalry.items()}
    first, second = rivalry["first_piece_odds"], rivalry["second_piece_odds"]
    outline = np.maximum(rivalry["tighter_odds"], rivalry["looser_odds"])
    odds = np.stack(
        [np.where(second > LEAST_ODDS, (first + second) / 2, second), rivalry["union_odds"], outline]
    )
    worth = odds - [[0], [0], [_OUTLINE_HANDICAP]]
    changes, has_rival = worth.argmax(0), worth.max(0) > _LEAST_WORTH
    # A split is into the best two pieces, and any other that is about as good.
    is_split, place = has_rival & (changes == CHANGES.index("split")), np.full(len(choice.chosen), len(rows))
    place[rows[is_split]] = np.flatnonzero(is_split)
    piece_of = place[choice.piece_of]
    is_piece = scored.odds[choice.pieces] >= np.append(np.minimum(second, -1), np.inf)[piece_of]
    whole = np.where(changes == CHANGES.index("merge"), choice.union[rows], choice.outline[rows])
    owners = np.append(piece_of[is_piece], np.flatnonzero(has_rival & ~is_split))
    order = np.argsort(owners, kind="stable")
    readings, owners = np.append(choice.pieces[is_piece], whole[has_rival & ~is_split])[order], owners[order]
    boxes, masks = _stencils(scored.pixels, scored.bounds[readings], scored.grids[readings])
    boxes[:, 0] -= np.stack([table[axis] for axis in "zyx"], 1).astype(int)[owners]
    packed, counts = np.full(len(rows), b"", object), np.bincount(owners, minlength=len(rows))
    packed[has_rival] = pack(changes[has_rival], counts[has_rival], boxes, masks)
    probability = np.minimum(expit(np.choose(changes, odds)), 1 - table["probability"]) * has_rival
    return {"other_probability": probability.round(4), PACKED: packed}
