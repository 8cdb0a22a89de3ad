"""PROVISIONAL bodies; the signatures hold."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ..arrays import Labels
from ..image.frame import Frame
from ..image.layout import Layout
from ..settings import Calibration


def measure_regions(frame: Frame, labels: Labels, calibration: Calibration, level: float) -> pd.DataFrame:
    """The table of a `FrameResult` for labels 1 to n, with probability 1. `frame` may be a crop."""
    index = np.arange(1, labels.max() + 1)
    size = np.bincount(labels.ravel())[1:]
    z, y, x = np.reshape(ndimage.center_of_mass(labels > 0, labels, index), (-1, 3)).T
    mean = np.asarray(ndimage.mean(frame.raw, labels, index), float)
    back = np.full(len(index), frame.noise.level)
    flag = np.zeros(len(index), bool)
    return pd.DataFrame(dict(
        z=z, y=y, x=x, probability=np.ones(len(index)), size=size, size_lower=size * 0.9, size_upper=size * 1.1,
        physical_size=size * 1.0, mean_intensity=mean, integrated_intensity=mean * size,
        net_intensity=(mean - back) * size, background=back, contrast=mean - back,
        contrast_lower=mean - back, contrast_upper=mean - back, saturated=flag, touches_edge=flag))  # fmt: skip


def measure_other(
    table: pd.DataFrame, labels: Labels, candidates: Labels, layout: Layout, image: Any, name: str
) -> pd.DataFrame:
    mean = ndimage.mean(layout.fit_to_result(image, name), labels, table["label"].to_numpy())
    return table.assign(**{f"{name}_mean_intensity": mean})
