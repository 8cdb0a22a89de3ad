"""What regions learn from an image as a whole: its noise, the field's prior and the typical object."""

from collections.abc import Iterator

import numpy as np

from ..compute.arrays import Triple
from ..compute.parallel import both, parallel_map
from ..compute.progress import Progress
from ..field.tuning import choose_prior
from ..image.frame import Frame, Pixels, prepare_frame
from ..image.noise_estimate import estimate_noise, find_saturation
from ..image.sample import SAMPLE_PIXELS, sample_patches, side_by_side
from ..scoring.scorer import Scorer, shipped_scorer
from ..settings import Calibration, CountError, NoiseModel, Settings
from .reference import learn_reference

SIGNS = {"bright": (1,), "dark": (-1,), "both": (1, -1)}
_FRAMES_TO_TUNE_ON = 5
_SURVEYED_PIXELS = 2**21  # at most
# Set on the nuclei that training holds out and on simulated ones; benchmarks/other_regions.py checks it.
_COUNT_ERROR = CountError(shared_sd=0.8, missed_share=0.035)


def _to_survey(pixels: Pixels, sample: Frame, frames: int) -> Iterator[Frame]:
    """Parts of a frame that are wide enough to hold whole objects."""
    if np.prod(pixels.raw.shape) <= SAMPLE_PIXELS:
        yield sample
        return
    budget = np.clip(_SURVEYED_PIXELS // frames, SAMPLE_PIXELS, np.prod(pixels.raw.shape) - 1)
    for patch in sample_patches(pixels, budget, 512 if pixels.raw.shape[0] < 4 else 128):
        yield prepare_frame(patch, sample.noise)


def calibrate(
    frames: list[Pixels],
    settings: Settings,
    spot_width: Triple | None,
    progress: Progress,
    scorer: Scorer | None = None,
) -> list[Calibration]:
    """Each frame's own noise, and one prior and typical object for all, so that tuning makes no trend."""
    tuned_on = sorted(set(np.linspace(0, len(frames) - 1, _FRAMES_TO_TUNE_ON).round().astype(int)))

    def study(index: int) -> tuple[NoiseModel, float | None, list[Frame]]:
        progress.check()
        patches = sample_patches(frames[index])
        noise = estimate_noise(patches, settings)
        prepared = [prepare_frame(side_by_side(patches), noise)] if index in tuned_on else []
        return noise, find_saturation(patches), prepared

    studied = parallel_map(study, range(len(frames)))
    samples = [frame for *_, prepared in studied for frame in prepared]
    surveyed = (
        part
        for at, one in zip(tuned_on, samples, strict=True)
        for part in _to_survey(frames[at], one, len(samples))
    )
    learned, prior = both(
        lambda: learn_reference(
            surveyed, SIGNS[settings.polarity], scorer or shipped_scorer("regions_survey")
        ),
        lambda: choose_prior(samples, settings, progress),
        32 * samples[0].values.size,
    )
    shared = Calibration(
        noise=studied[0][0],
        smoothing=prior[0],
        edge_cost=prior[1],
        count_error=_COUNT_ERROR,
        learned=learned,
    )
    return [shared.replace(noise=noise, saturation=saturation) for noise, saturation, _ in studied]
