"""Measuring the spots that the user drew or moved, by the code that measured the others."""

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Labels
from ..compute.labels import look_up
from ..detect.frame import frame_reader
from ..detect.kinds import kind_of
from ..image.frame import prepare_frame
from ..result import SpotResult
from ..result.assemble import number_spots
from ..result.rows import shifted, take_rows
from .spots import box_around, corner, frame_at, positions, zyx_of

_SURROUNDINGS = 32  # pixels round a spot, from which its background is taken


def remeasure(result: SpotResult, candidates: Labels, label: int, points: Array) -> pd.DataFrame:
    """The table row of the spot that has `label` in `candidates`. `points` are its pixels, or its centre."""
    if result.image is None:
        raise ValueError("this result was saved without its image, so a changed spot cannot be measured")
    layout = result.layout
    index, zyx = frame_at(points[0], layout), zyx_of(points, layout)
    margin = (_SURROUNDINGS + np.ptp(zyx[:, 1:], axis=0).max() / 2) * layout.spacing[2]
    box = box_around(zyx, margin / np.array(layout.spacing), layout.frame_shape)
    calibration, nearby = result.calibrations[index], layout.view(candidates, index)[box]
    frame = prepare_frame(frame_reader(result.image, layout, result.mask)(index).crop(box), calibration.noise)
    # Its neighbours are measured with it: they are no background, and a faint point would slide onto them.
    rows = result.candidate_table[result.kept]
    rows = rows[rows["label"].isin(np.unique(nearby)) & (rows["label"] != label)]
    numbers = np.zeros(max(label, nearby.max()) + 1, np.int32)
    numbers[[label, *rows["label"]]] = np.arange(1, len(rows) + 2)
    centres = np.vstack([zyx.mean(axis=0), zyx_of(positions(rows, layout), layout)]) - corner(box)
    labels = look_up(numbers, nearby) * frame.present
    if not (labels == 1).any():
        raise ValueError("the spot lies outside the mask, or where the image has no data")
    table = kind_of(result.settings).remeasure(frame, labels, centres, calibration, result.settings.level)
    return number_spots({index: shifted(take_rows(table, [0]), corner(box))}, layout)[0].assign(label=label)
