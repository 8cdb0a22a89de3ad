"""The number of spots in each frame, with its credible interval."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..image.layout import FrameIndex, Layout
from ..settings import Calibration
from .rows import rows_by_frame

_PRIOR_RANGE = 0.7, 5.0  # factors on the odds; the prior is cautious in an image full of faint spots


def _with_odds_times(factor: float, probabilities: Floats) -> Floats:
    return np.asarray(factor * probabilities / (factor * probabilities + 1 - probabilities))


def count_interval(probabilities: Floats, level: float) -> tuple[int, int]:
    """The central interval of the number of real spots, when each is real with its own probability."""
    doubtful = probabilities[(probabilities > 0) & (probabilities < 1)]
    least, mass = int((probabilities >= 1).sum()), np.ones(1)
    for probability in doubtful:
        mass = np.convolve(mass, [1 - probability, probability])
        if mass[0] < 1e-15:  # dropping empty tails keeps the distribution short
            least, mass = least + 1, mass[1:]
        if mass[-1] < 1e-15:
            mass = mass[:-1]
    lower, upper = np.searchsorted(np.cumsum(mass) / mass.sum(), [(1 - level) / 2, (1 + level) / 2])
    return least + int(lower), least + int(upper)


def _probabilities_by_frame(table: pd.DataFrame) -> dict[FrameIndex, Floats]:
    probability = table["probability"].to_numpy(float)
    return {index: probability[rows] for index, rows in rows_by_frame(table).items()}


def summarise_frames(
    kept: pd.DataFrame,
    possible: pd.DataFrame,
    calibrations: dict[FrameIndex, Calibration],
    layout: Layout,
    level: float,
) -> pd.DataFrame:
    """One row for each frame. `count` is of the `kept` spots, and its interval of all `possible` ones."""
    kept_in, possible_in, none = _probabilities_by_frame(kept), _probabilities_by_frame(possible), np.empty(0)
    rows = []
    for index, chosen in calibrations.items():
        chances = possible_in.get(index, none)
        # Puncta learn their prior from the image. That of regions is fixed, and its error is shared by all.
        least, most = _PRIOR_RANGE if chosen.spot_width is None else (1, 1)
        lower = count_interval(_with_odds_times(least, chances), level)[0]
        upper = count_interval(_with_odds_times(most, chances), level)[1]
        widths = zip("zyx", chosen.spot_width or (), strict=False)
        rows.append(
            {axis: value for axis, value in index._asdict().items() if axis in layout.coordinates}
            | {
                "count": len(kept_in.get(index, none)),
                "count_lower": lower,
                "count_upper": upper,
                "expected_false": (1 - kept_in.get(index, none)).sum(),
            }
            | {
                f"noise_{name}": getattr(chosen.noise, name)
                for name in ("sd", "level", "gain", "correlation")
            }
            | {"smoothing": chosen.smoothing, "edge_cost": chosen.edge_cost}
            | {f"spot_width_{axis}": width for axis, width in widths if axis in layout.coordinates}
        )
    return pd.DataFrame(rows)
