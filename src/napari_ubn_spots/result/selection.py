"""Which candidates are spots, under the threshold, the limits and the user's decisions."""

import numpy as np
import pandas as pd

from ..compute.arrays import Columns, Mask
from ..image.layout import FrameIndex
from ..settings import Calibration, Settings
from .parts import ACCEPTED, REJECTED
from .rows import rows_by_frame


def noise_by_row(table: pd.DataFrame, calibrations: dict[FrameIndex, Calibration]) -> Columns:
    """The `sd` and the `level` of the noise in each row's frame, against which a lesson judges it."""
    values = np.empty((len(table), 2))
    frames = (
        rows_by_frame(table) if len(calibrations) > 1 else dict.fromkeys(calibrations, np.arange(len(table)))
    )
    for index, rows in frames.items():
        noise = calibrations[index].noise
        values[rows] = noise.sd, noise.level
    return {"sd": values[:, 0], "level": values[:, 1]}


def _selected(table: pd.DataFrame, settings: Settings, within: Mask) -> Mask:
    for name in ("size", "brightness"):
        if least := getattr(settings, f"min_{name}"):
            within &= table[name].to_numpy() >= least
        if most := getattr(settings, f"max_{name}"):
            within &= table[name].to_numpy() <= most
    decisions = np.asarray(table["decision"].array)
    return np.asarray(within & (decisions != REJECTED) | (decisions == ACCEPTED))


def possible_rows(table: pd.DataFrame, settings: Settings) -> Mask:
    """Whether some threshold would keep each row."""
    return _selected(table, settings, np.ones(len(table), bool))


def kept_rows(table: pd.DataFrame, settings: Settings) -> Mask:
    """Whether each row is a spot."""
    return _selected(table, settings, table["probability"].to_numpy() >= settings.min_probability)
