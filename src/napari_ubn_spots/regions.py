"""PROVISIONAL bodies; the signatures hold."""

import numpy as np
from scipy import ndimage

from .arrays import Triple
from .field.fit import fit_field
from .field.intervals import posterior_images
from .field.tuning import choose_prior
from .image.frame import Frame, Pixels, prepare_frame
from .image.noise_estimate import estimate_noise, find_saturation
from .image.sample import sample_patches
from .parallel import parallel_map
from .progress import Progress
from .result import FrameResult
from .settings import Calibration, NoiseModel, Settings
from .spots.measure import measure_regions

_FRAMES_TO_TUNE_ON = 5


def calibrate(
    frames: list[Pixels], settings: Settings, spot_width: Triple | None, progress: Progress
) -> list[Calibration]:
    """Each frame's own noise, with one smoothing and edge cost for all, so that retuning makes no false trend."""
    tuned_on = set(np.linspace(0, len(frames) - 1, _FRAMES_TO_TUNE_ON).round().astype(int))

    def study(index: int) -> tuple[NoiseModel, float | None, list[Frame]]:
        progress.check()
        patches = sample_patches(frames[index])
        noise = estimate_noise(patches, settings)
        prepared = [prepare_frame(patch, noise) for patch in patches] if index in tuned_on else []
        return noise, find_saturation(patches), prepared

    studied = parallel_map(study, range(len(frames)))
    smoothing, edge_cost = choose_prior(
        [frame for *_, prepared in studied for frame in prepared], settings, progress
    )
    return [
        Calibration(noise=noise, smoothing=smoothing, edge_cost=edge_cost, saturation=saturation)
        for noise, saturation, _ in studied
    ]


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    field = fit_field(frame, calibration, settings, progress)
    labels = ndimage.label(field.mean * (-1 if settings.polarity == "dark" else 1) > 1.2)[0].astype(np.int32)
    table = measure_regions(frame, labels, calibration, settings.level)
    table["probability"] = 1 - np.exp(-table["size"] / 30)
    images = posterior_images(frame, field, calibration, settings.level, progress)
    return FrameResult(images | {"probability": (labels > 0).astype(np.float32)}, labels, table)
