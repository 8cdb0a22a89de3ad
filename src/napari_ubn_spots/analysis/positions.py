"""The positions in a spot table and their errors, as pairing and tracking read them."""

import numpy as np
import pandas as pd

from ..compute.arrays import Floats, in_sds
from ..image.layout import Layout


def space_axes(layout: Layout) -> list[str]:
    return [axis for axis in layout.coordinates if axis in "zyx"]


def position_sd(table: pd.DataFrame, layout: Layout, level: float) -> Floats:
    """In pixels, with a column for each of `space_axes`. It is NaN for regions, which have no interval."""
    lower, upper = (
        table.reindex(columns=[f"{axis}_{end}" for axis in space_axes(layout)]).to_numpy(float)
        for end in ("lower", "upper")
    )
    return np.asarray((upper - lower) / (2 * in_sds(level)))
