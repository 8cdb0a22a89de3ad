"""How puncta are drawn: rings in their channel's colour, in every slice that they light."""

from typing import Any

import numpy as np

from ...compute.arrays import Array, Floats
from ...detect.kinds import kind_of
from ...result import SpotResult
from ...result.rows import rows_by_frame
from ...review.spots import positions

_COLOURS = np.array(["#ffd43b", "#3bd9ff", "#ff7a45", "#ff8ae2", "#a9f542", "#b197fc"])
_LIT = (1.0, 3.0)  # the least and the most widths from its centre at which a spot shows


def ring_size(result: SpotResult) -> float:
    """A diameter in pixels that leaves a punctum visible inside its ring."""
    width = kind_of(result.settings).point_width
    return 7 * max([1.0, *(width(chosen)[2] for chosen in result.calibrations.values() if width)])


def ring_style(result: SpotResult, first_colour: int) -> dict[str, Any]:
    look = {"face_color": "transparent", "border_color": ring_colours(result, first_colour)}
    return look | {"border_width": 0.07, "size": ring_size(result), "canvas_size_limits": (5, 10000)}


def ring_colours(result: SpotResult, first_colour: int) -> Any:
    """One colour, or with several channels one for each row of the table."""
    channels = sorted({index.c for index in result.calibrations})
    if len(channels) == 1 or not len(result.table):
        return str(_COLOURS.take(first_colour, mode="wrap"))
    return _COLOURS.take(first_colour + np.searchsorted(channels, result.table["c"]), mode="wrap").tolist()


def in_other_slices(result: SpotResult) -> tuple[Array, Floats]:
    """A point for each slice, but that of its centre, in which a spot is above the noise, and its row."""
    table, width = result.table, kind_of(result.settings).point_width
    reach = np.zeros(len(table))
    for index, rows in rows_by_frame(table).items() if width else ():
        chosen = result.calibrations[index]
        peak = np.fmax(table["brightness"].to_numpy(float)[rows] / chosen.noise.sd, 1)
        reach[rows] = np.clip(np.sqrt(2 * np.log(peak)), *_LIT) * (width(chosen)[0] if width else 0)
    z, furthest = table["z"].to_numpy(float)[:, None], int(np.ceil(reach.max(initial=0))) + 1
    slices = z.round() + np.delete(np.arange(-furthest, furthest + 1), furthest)
    lit = (np.abs(slices - z) <= reach[:, None]) & (slices >= 0) & (slices < result.layout.length("Z"))
    rows = np.nonzero(lit)[0]
    points = positions(table, result.layout)[rows]
    points[:, result.layout.result_axes.index("Z")] = slices[lit]
    return rows, points
