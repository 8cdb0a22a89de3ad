"""The number of spots in each frame, with its credible interval."""

from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Mask
from ..image.layout import FrameIndex, Layout
from ..scoring.count import count_intervals
from ..settings import Calibration
from .rows import rows_by_frame


def _chosen(calibration: Calibration, layout: Layout) -> dict[str, Any]:
    widths = zip("zyx", calibration.spot_width or (), strict=False)
    return (
        {f"noise_{name}": getattr(calibration.noise, name) for name in ("sd", "level", "gain", "correlation")}
        | {"smoothing": calibration.smoothing, "edge_cost": calibration.edge_cost}
        | {f"spot_width_{axis}": width for axis, width in widths if axis in layout.coordinates}
    )


def summarise_frames(
    table: pd.DataFrame,
    kept: Mask,
    possible: Mask,
    calibrations: dict[FrameIndex, Calibration],
    layout: Layout,
    level: float,
) -> pd.DataFrame:
    """One row for each frame. `count` is of the `kept` rows, and its interval of all `possible` ones."""
    rows_of, probability, summary = rows_by_frame(table), table["probability"].to_numpy(float), []
    for index, calibration in calibrations.items():
        rows = rows_of.get(index, np.empty(0, int))
        shown, chances = probability[rows[kept[rows]]], probability[rows[possible[rows]]]
        lower, upper = count_intervals(
            chances, np.zeros(len(chances), int), 1, calibration.count_error, level
        )
        place: dict[str, Any] = {
            axis: at for axis, at in index._asdict().items() if axis in layout.coordinates
        }
        if "t" in place and layout.frame_interval:
            place["t_physical"] = index.t * layout.frame_interval
        counts = {"count": len(shown), "count_lower": lower[0], "count_upper": upper[0]}
        summary.append(place | counts | {"expected_false": (1 - shown).sum()} | _chosen(calibration, layout))
    return pd.DataFrame(summary)
