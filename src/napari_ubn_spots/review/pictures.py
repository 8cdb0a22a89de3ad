"""Showing one candidate: the grey levels at which it can be judged, and a small picture of it."""

import numpy as np
import pandas as pd
from skimage.segmentation import find_boundaries

from ..compute.arrays import Array, Mask
from ..detect.frame import frame_reader
from ..detect.kinds import kind_of
from ..result import SpotResult
from .spots import frame_at, positions, zyx_of

_LEAST_REACH = 9  # pixels from a picture's middle to its edge


def display_range(result: SpotResult, row: pd.DataFrame) -> tuple[float, float]:
    """From just below a candidate's background to above its peak. One far dimmer than most stays dim."""
    spot, table = row.iloc[0], result.table
    noise = result.calibrations[frame_at(positions(row, result.layout)[0], result.layout)].noise
    peers = table["brightness"][table["c"] == spot["c"]] if "c" in table else table["brightness"]
    height = np.nanmax([1.6 * spot["brightness"], 1.6 * peers.median(), 4 * noise.sd]) + noise.sd
    background = spot["background"] if np.isfinite(spot["background"]) else noise.level
    ends = background + np.array([-2 * noise.sd - height / 10, height]) * (
        -1 if spot["net_intensity"] < 0 else 1
    )
    return float(ends.min()), float(ends.max())


def thumbnail(result: SpotResult, row: pd.DataFrame, side: int) -> tuple[Array, Mask]:
    """A square of bytes round a candidate in the slice of its centre, and its outline if it has one."""
    layout, centre = result.layout, positions(row, result.layout)
    index, (z, *middle) = frame_at(centre[0], layout), zyx_of(centre, layout)[0].round().astype(int)
    point_width = kind_of(result.settings).point_width
    if point_width is None:
        volume = row["size"].iloc[0] * (layout.spacing[0] / layout.spacing[2] if "z" in row else 1)
        reach = 1.3 * volume ** (1 / (2 + ("z" in row)))
    else:
        reach = 6 * point_width(result.calibrations[index])[2]
    steps = np.arange(-max(round(reach), _LEAST_REACH), max(round(reach), _LEAST_REACH) + 1)
    wanted = [at + steps for at in middle]
    inside = [
        along[(along >= 0) & (along < n)] for along, n in zip(wanted, layout.frame_shape[1:], strict=True)
    ]
    z = min(max(z, 0), layout.frame_shape[0] - 1)
    box = (slice(z, z + 1), *(slice(along[0], along[-1] + 1) for along in inside))
    padding = [(seen[0] - whole[0], whole[-1] - seen[-1]) for seen, whole in zip(inside, wanted, strict=True)]
    has_image = result.image is not None
    frame = frame_reader(result.image, layout)(index).raw if has_image else layout.view(result.median, index)
    low, high = display_range(result, row)
    grey = np.nan_to_num((np.asarray(frame[box], float)[0] - low) / (high - low)).clip(0, 1)
    own = np.asarray(layout.view(result.candidates, index)[box])[0] == row["label"].iloc[0]
    nearest = np.ix_(*[((np.arange(side) + 0.5) * len(steps) / side).astype(int)] * 2)
    outline = find_boundaries(np.pad(own, padding)[nearest], mode="outer") & (point_width is None)
    return np.pad((255 * grey).astype(np.uint8), padding)[nearest], outline
