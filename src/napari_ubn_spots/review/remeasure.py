"""Measuring the spots that the user drew or moved, by the code that measured the others."""

import numpy as np
import pandas as pd
from skimage.segmentation import relabel_sequential

from ..arrays import Array, Box, Columns, Labels
from ..assemble import number_spots
from ..image.frame import Frame, prepare_frame
from ..image.layout import FrameIndex
from ..pipeline import frame_reader
from ..result import SpotResult
from ..spots.measure import measure_regions
from ..spots.rows import shifted, take_rows
from .spots import box_around, corner, frame_at, positions, zyx_of

_SURROUNDINGS = 32  # pixels round a spot, from which its background is taken
_NEIGHBOURS = 12  # pixels within which other puncta are fitted together with a new one


def _surroundings(result: SpotResult, points: Array) -> tuple[FrameIndex, Box, Frame]:
    if result.image is None:
        raise ValueError("this result was saved without its image, so a changed spot cannot be measured")
    layout = result.layout
    index, zyx = frame_at(points[0], layout), zyx_of(points, layout)
    margin = (_SURROUNDINGS + np.ptp(zyx[:, 1:], axis=0).max() / 2) * layout.spacing[2]
    box = box_around(zyx, margin / np.array(layout.spacing), layout.frame_shape)
    pixels = frame_reader(result.image, layout)(index).crop(box)
    return index, box, prepare_frame(pixels, result.calibrations[index].noise)


def _as_row(table: Columns, label: int, index: FrameIndex, box: Box, result: SpotResult) -> pd.DataFrame:
    """One row of a crop's table, as a row of the result's."""
    return number_spots({index: shifted(table, corner(box))}, result.layout)[0].assign(label=label)


def measure_outline(result: SpotResult, candidates: Labels, label: int, pixels: Array) -> pd.DataFrame:
    """The table row of the spot that has `label` in `candidates`, at the flat indices `pixels`."""
    points = np.transpose(np.unravel_index(pixels, candidates.shape))
    if result.settings.kind == "puncta":
        return measure_point(result, label, points.mean(axis=0))
    index, box, frame = _surroundings(result, points)
    nearby = result.layout.view(candidates, index)[box]
    shown = np.isin(nearby, [label, *result.candidate_table["label"].to_numpy()[result.kept]])
    labels, renumbered, _ = relabel_sequential(np.where(shown, nearby, 0))
    table = measure_regions(frame, labels.astype(np.int32), result.calibrations[index], result.settings.level)
    return _as_row(take_rows(table, [renumbered[label] - 1]), label, index, box, result)


def measure_point(result: SpotResult, label: int, point: Array) -> pd.DataFrame:
    """The table row of a punctum at `point` of the result's images."""
    from ..puncta import measure_points

    index, box, frame = _surroundings(result, point[None])
    rows, layout = result.candidate_table[result.kept], result.layout
    others = positions(rows[rows["label"] != label], layout)
    reach = [_NEIGHBOURS if axis in "ZYX" else 0.5 for axis in layout.result_axes]
    # Fitted without its neighbours, a faint point would slide onto the nearest bright one.
    points = zyx_of(
        np.vstack([point, others[(np.abs(others - point) <= reach).all(axis=1)]]), layout
    ) - corner(box)
    inside = points[(points < np.array(frame.raw.shape) - 0.5).all(axis=1) & (points >= -0.5).all(axis=1)]
    table = measure_points(frame, inside, result.calibrations[index], result.settings.level)
    return _as_row(take_rows(table, [0]), label, index, box, result)
