"""Which candidates are spots, under the threshold, the limits and the user's decisions."""

import numpy as np
import pandas as pd

from ..compute.arrays import Mask
from ..settings import Settings
from .parts import ACCEPTED, REJECTED


def possible_rows(table: pd.DataFrame, settings: Settings) -> Mask:
    """Whether some threshold would keep each row."""
    within = (table["decision"] != REJECTED).to_numpy(bool, copy=True)
    for name in ("size", "brightness"):
        if least := getattr(settings, f"min_{name}"):
            within &= table[name].to_numpy() >= least
        if most := getattr(settings, f"max_{name}"):
            within &= table[name].to_numpy() <= most
    return np.asarray(within | (table["decision"] == ACCEPTED).to_numpy(bool))


def kept_rows(table: pd.DataFrame, settings: Settings) -> Mask:
    """Whether each row is a spot."""
    likely = table["probability"].to_numpy() >= settings.min_probability
    return possible_rows(table, settings) & (likely | (table["decision"] == ACCEPTED).to_numpy(bool))
