"""A first look at a bounded sample of a channel: its roughness, and how its likely spots are spread."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..compute.arrays import Array, Columns, Floats
from ..image.frame import Pixels, prepare_frame
from ..image.sample import SAMPLE_PIXELS, sample_patches
from ..settings import NoiseModel
from ..settings.puncta import Population
from .describe import describe
from .propose import Peaks, best_readings, propose
from .reference import survey_population
from .scale_space import ScaleSpace
from .score import Scorers
from .signal import Signal

# The pixels in a sample and the side of its patches. The larger is for sparse spots.
_PLANE_SAMPLES, _VOLUME_SAMPLES = [(2**18, 128), (2**21, 256)], [(2**19, 64), (2**21, 128)]
_ENOUGH_SPOTS = 60
_GUTTER = 6


@dataclass(frozen=True)
class Survey:
    """The peaks of a sample, and what they show without a fit."""

    signal: Signal
    roughness: Floats
    peaks: Peaks
    features: Columns
    population: Population


def survey(signal: Signal, unit: float, polarity: str, scorers: Scorers) -> Survey:
    space = ScaleSpace.of(signal)
    roughness = space.roughness()
    peaks = propose(space, roughness, polarity)
    features = describe(space, peaks, roughness)
    odds = scorers.survey.log_odds(features)
    rows = best_readings(peaks, odds, -np.inf, signal.values.shape)
    population = survey_population(space, peaks.take(rows), expit(odds[rows]), roughness, unit)
    return Survey(signal, roughness, peaks, features, population)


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


def survey_frames(
    frames: list[Pixels], noise: NoiseModel, saturation: float | None, polarity: str, scorers: Scorers
) -> Survey:
    """The survey of the smallest sample that holds enough spots."""
    pixels = len(frames) * np.prod(frames[0].raw.shape)
    for budget, side in _VOLUME_SAMPLES if len(frames[0].raw) > 1 else _PLANE_SAMPLES:
        found = survey(_sample(frames, noise, saturation, budget, side), noise.sd, polarity, scorers)
        if found.population.spots_above[0] > _ENOUGH_SPOTS or budget >= pixels:
            break
    return found
