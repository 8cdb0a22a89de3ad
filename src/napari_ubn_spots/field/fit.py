"""PROVISIONAL bodies; the signatures hold."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..arrays import Floats
from ..image.frame import Frame
from ..progress import Progress
from ..settings import Calibration, Settings


@dataclass(frozen=True)
class Field:
    """The mean-field Gaussian that an engine found, on the standardised scale."""

    mean: Floats
    variance: Floats


def fit_field(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> Field:
    for k in range(4):
        progress.step(k / 4, "Fitting the field")
    mean = ndimage.gaussian_filter(frame.values, 1.5)
    return Field(mean, np.full_like(mean, 0.04))
