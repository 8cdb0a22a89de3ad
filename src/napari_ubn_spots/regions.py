"""PROVISIONAL bodies; the signatures hold."""

import numpy as np
from scipy import ndimage

from .arrays import Triple
from .field.fit import fit_field
from .field.intervals import posterior_images
from .image.frame import Frame, Pixels
from .image.noise_estimate import estimate_noise
from .image.sample import sample_patches
from .progress import Progress
from .result import FrameResult
from .settings import Calibration, Settings
from .spots.measure import measure_regions


def calibrate(
    frames: list[Pixels], settings: Settings, spot_width: Triple | None, progress: Progress
) -> list[Calibration]:
    return [
        Calibration(noise=estimate_noise(sample_patches(f), settings), smoothing=settings.smoothing or 5, edge_cost=2)
        for f in frames
    ]


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    field = fit_field(frame, calibration, settings, progress)
    labels = ndimage.label(field.mean * (-1 if settings.polarity == "dark" else 1) > 1.2)[0].astype(np.int32)
    table = measure_regions(frame, labels, calibration, settings.level)
    table["probability"] = 1 - np.exp(-table["size"] / 30)
    images = posterior_images(frame, field, calibration, settings.level, progress)
    return FrameResult(images | {"probability": (labels > 0).astype(np.float32)}, labels, table)
