"""Spots with an outline, such as nuclei or cells."""

import numpy as np

from ..compute.arrays import Columns, Floats, Labels, Triple
from ..compute.parallel import both, parallel_map
from ..compute.progress import Progress
from ..field.fit import fit_field
from ..field.intervals import marginals, quantile_images
from ..field.tuning import choose_prior
from ..image.frame import Frame, Pixels, prepare_frame
from ..image.noise_estimate import estimate_noise, find_saturation
from ..image.sample import sample_patches, side_by_side
from ..result import FrameResult
from ..settings import Calibration, NoiseModel, Settings
from ..settings.regions import RegionReference
from .measure import measure_regions
from .overview import Overview, take_overview
from .segment import segment

_FRAMES_TO_TUNE_ON = 5


def calibrate(
    frames: list[Pixels], settings: Settings, spot_width: Triple | None, progress: Progress
) -> list[Calibration]:
    """Each frame's own noise, and one smoothing and edge cost for all, so that tuning makes no trend."""
    tuned_on = set(np.linspace(0, len(frames) - 1, _FRAMES_TO_TUNE_ON).round().astype(int))

    def study(index: int) -> tuple[NoiseModel, float | None, list[Frame]]:
        progress.check()
        patches = sample_patches(frames[index])
        noise = estimate_noise(patches, settings)
        prepared = [prepare_frame(side_by_side(patches), noise)] if index in tuned_on else []
        return noise, find_saturation(patches), prepared

    studied = parallel_map(study, range(len(frames)))
    sample = [frame for *_, prepared in studied for frame in prepared]
    prior, overview = both(
        lambda: choose_prior(sample, settings, progress),
        lambda: take_overview(sample),
        8 * sample[0].values.size,
    )
    (smoothing, edge_cost), learned = prior, RegionReference(**overview._asdict())
    return [
        Calibration(
            noise=noise, smoothing=smoothing, edge_cost=edge_cost, saturation=saturation, learned=learned
        )
        for noise, saturation, _ in studied
    ]


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    fitted = 0.3 if settings.engine == "builtin" else 0.95
    field, rest = fit_field(frame, calibration, settings, progress.part(0, fitted)), progress.part(fitted, 1)
    posterior = marginals(frame, field, calibration, rest.part(0, 0.2))
    del field
    assert isinstance(calibration.learned, RegionReference)
    overview = Overview(**calibration.learned.model_dump(exclude={"kind"}))
    spots = segment(frame, posterior, settings.polarity, overview, rest.part(0.2, 0.85))
    rest.step(0.85, "Measuring the spots")
    table, images = both(
        lambda: measure_regions(
            frame, spots.labels, calibration, settings.level, spots.probability, spots.size_variance
        ),
        lambda: quantile_images(frame, posterior, settings.level),
        8 * frame.values.size,
    )
    return FrameResult(images | {"probability": spots.pixel_probability}, spots.labels, table)


def remeasure(
    frame: Frame, labels: Labels, centres: Floats, calibration: Calibration, level: float
) -> Columns:
    return measure_regions(frame, labels, calibration, level)
