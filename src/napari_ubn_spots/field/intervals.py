"""PROVISIONAL bodies; the signatures hold."""

import numpy as np
from scipy.special import ndtri

from ..arrays import Floats
from ..image.frame import Frame
from ..image.noise import restore
from ..progress import Progress
from ..settings import Calibration
from .fit import Field


def posterior_images(
    frame: Frame, field: Field, calibration: Calibration, level: float, progress: Progress
) -> dict[str, Floats]:
    """median, lower, upper, lower80 and upper80 in the image's units, NaN where data are missing."""
    shares = {
        "median": 0.5,
        "lower": (1 - level) / 2,
        "upper": (1 + level) / 2,
        "lower80": 0.1,
        "upper80": 0.9,
    }
    mean = np.where(frame.present, field.mean, np.nan)
    return {
        k: restore(mean + float(ndtri(q)) * np.sqrt(field.variance), frame.noise) for k, q in shares.items()
    }
