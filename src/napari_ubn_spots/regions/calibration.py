"""What regions learn from an image as a whole: its noise, the field's prior and the typical object."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ..compute.arrays import Triple
from ..compute.parallel import both
from ..compute.progress import Progress
from ..field.tuning import choose_prior
from ..image.frame import Frame, Pixels, prepare_frame
from ..image.sample import SAMPLE_PIXELS, sample_patches, side_by_side
from ..image.sensor import study_sensors
from ..scoring.scorer import WEIGHTS, Scorer, shipped_scorer
from ..settings import Calibration, CountError, Settings
from .overview import Overview, overviews
from .survey import learn_reference

SIGNS = {"bright": (1,), "dark": (-1,), "both": (1, -1)}
_FRAMES_TO_TUNE_ON = 5
_SURVEYED_PIXELS = 2**21  # at most


@cache
def _count_error() -> CountError:
    """As `python -m training` fitted it."""
    return CountError.model_validate_json((WEIGHTS / "regions_count.json").read_text())


def _to_survey(pixels: Pixels, sample: Frame, frames: int) -> Iterator[Frame]:
    """The whole frame if it is small enough, or else parts that are wide enough to hold whole objects."""
    if sample.values.shape == pixels.raw.shape:
        yield sample
        return
    budget = max(_SURVEYED_PIXELS // frames, SAMPLE_PIXELS)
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

    sensors = study_sensors(frames, settings, progress)
    samples = [prepare_frame(side_by_side(sample_patches(frames[at])), sensors[at].noise) for at in tuned_on]
    signs = SIGNS[settings.polarity]

    def surveyed() -> Iterator[tuple[Frame, list[Overview]]]:
        for at, sample in zip(tuned_on, samples, strict=True):
            for part in _to_survey(frames[at], sample, len(samples)):
                progress.check()
                each_sign = overviews(part, signs)
                if len(frames) == 1 and part.values.shape == frames[0].raw.shape:  # the fit needs the same
                    known = dict(zip(signs, each_sign, strict=True))
                    frames[0].prepared[part.noise] = replace(part, surveyed=known)
                yield part, each_sign

    learned, prior = both(
        lambda: learn_reference(surveyed(), scorer or shipped_scorer("regions_survey")),
        lambda: choose_prior(samples, settings, progress),
        32 * samples[0].values.size,
    )
    shared = Calibration(
        noise=sensors[0].noise,
        smoothing=prior[0],
        edge_cost=prior[1],
        count_error=_count_error(),
        learned=learned,
    )
    return [shared.replace(noise=noise, saturation=saturation) for noise, saturation in sensors]
