"""A first look at a bounded sample of a channel: its roughness, and which of its peaks may be spots."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..compute.arrays import Array, Floats
from ..image.frame import Frame, Pixels, prepare_frame
from ..image.sample import SAMPLE_PIXELS, sample_patches
from ..scoring.scorer import Scorer
from ..settings import NoiseModel
from ..settings.puncta import Population
from .population import survey_population
from .propose import best_readings
from .scale_space import ScaleSpace
from .score import Judged, Scorers, screen, sight
from .signal import Signal

# The pixels in a sample and the side of its patches. The larger is for sparse spots.
_PLANE_SAMPLES, _VOLUME_SAMPLES = [(2**18, 128), (2**21, 256)], [(2**19, 64), (2**21, 128)]
_ENOUGH_SPOTS = 40
_GUTTER = 6


@dataclass(frozen=True)
class Survey:
    """What a sample shows without a fit."""

    noise: NoiseModel
    signal: Signal
    roughness: Floats
    population: Population
    screened: Judged
    whole: Frame | None = None
    """The channel's only frame, if the sample is all of it."""


def find_sources(
    signal: Signal, unit: float, polarity: str, width: float | None, scorer: Scorer
) -> tuple[Floats, Judged, Population]:
    """A sample's roughness, the peaks that may be point sources, and how those are spread."""
    space = ScaleSpace.of(signal)
    roughness = space.roughness()
    sighted = sight(space, roughness, polarity, 0.0, scorer)
    rows = best_readings(sighted.peaks, sighted.odds, -np.inf, signal.values.shape)
    pixels = max(int(np.count_nonzero(signal.present)), 1)
    return (
        roughness,
        sighted,
        survey_population(sighted.peaks.take(rows), expit(sighted.odds[rows]), pixels, unit, width),
    )


def _join(arrays: list[Array], fill: bool) -> Array:
    """One below the other, with mirrored margins between them, or margins of zeros if not `fill`."""
    parts = [(a[:, :_GUTTER][:, ::-1] * fill, a, a[:, -_GUTTER:][:, ::-1] * fill) for a in arrays]
    return np.concatenate([part for three in parts for part in three][1:-1], axis=1)


def _sample(
    frames: list[Pixels], noise: NoiseModel, saturation: float | None, budget: int, side: int
) -> Signal:
    """Patches from frames spread over the channel, as one signal with missing pixels between them."""
    size = int(np.prod(frames[0].raw.shape))
    count = min(len(frames), max(budget // size, 3 if size <= SAMPLE_PIXELS else 8))
    share = size if size <= SAMPLE_PIXELS else budget // count
    signals = [
        Signal.of(prepare_frame(patch, noise), saturation)
        for index in ((np.arange(count) + 0.5) * len(frames) / count).astype(int)
        for patch in sample_patches(frames[index], share, side)
    ]
    return replace(
        signals[0],
        values=_join([signal.values for signal in signals], True),
        usable=_join([signal.usable for signal in signals], False),
        present=_join([signal.present for signal in signals], False),
    )


def survey(
    frames: list[Pixels],
    noise: NoiseModel,
    saturation: float | None,
    polarity: str,
    width: float | None,
    scorers: Scorers,
) -> Survey:
    """The survey of the smallest sample that holds enough spots."""
    shape = frames[0].raw.shape
    pixels = len(frames) * math.prod(shape)
    for budget, side in _VOLUME_SAMPLES if shape[0] > 1 else _PLANE_SAMPLES:
        whole = prepare_frame(frames[0].crop(), noise) if len(frames) == 1 and pixels <= budget else None
        signal = Signal.of(whole, saturation) if whole else _sample(frames, noise, saturation, budget, side)
        roughness, sighted, population = find_sources(signal, noise.sd, polarity, width, scorers.survey)
        screened = screen(sighted, population, noise.sd, signal.values.shape, scorers.screen)
        if np.count_nonzero(screened.odds > 0) > _ENOUGH_SPOTS or budget >= pixels:
            break
    return Survey(noise, signal, roughness, population, screened, whole)
