"""One frame: propose, describe and screen peaks, fit them and the field beneath, score and measure them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, uint64
from scipy.special import expit, logit

from ..compute.arrays import Columns, Floats
from ..compute.kernels import kernel
from ..compute.parallel import both, each_pixel, flat_indices
from ..compute.progress import Progress
from ..compute.resampling import fill_gaps
from ..field.fit import fit_field
from ..field.intervals import Posterior, marginals, quantile_images
from ..image.frame import Frame, Pixels, prepare_frame
from ..image.noise import standardise
from ..result import FrameResult
from ..settings import Calibration, Settings
from ..settings.puncta import PunctaReference
from .describe_fit import describe_field, describe_match, describe_sources, local_roughness
from .images import add_light, outline
from .measure import tabulate, with_honest_errors
from .model import Sources, copy_sources, pixels_of
from .pairs import drop_doubles, split_pairs
from .refine import fit_sources
from .scale_space import ScaleSpace
from .score import SHIPPED, Judged, Scorers, last_word, screen, sight
from .seeds import seed_sources
from .signal import Signal, noise_variance, saturation_of
from .survey import Survey

_LIKELY = logit(0.12)  # the light of a less likely peak stays in the field
_SURELY_LIGHT = 5.0  # SDs of the noise; such a source is in the median even if it is no spot
# Given all of a peak's features again, the last scorer would only learn the training images by heart.
_CARRIED = "is_stack", "clipped", "room", "over_roughness", "coarser_roughness", "calm_texture"


@dataclass(frozen=True)
class Candidates:
    """A frame's fitted sources, with all that the last scorer needs but the field."""

    sources: Sources
    features: Columns
    subtracted: int
    """How many of them, from the first, have had their light taken out of `residual`."""
    signal: Signal
    residual: Floats


def _signal(frame: Frame, calibration: Calibration) -> Signal:
    """The survey's, unless the noise or the saturation has turned out to be other than it knew."""
    known, saturation = frame.surveyed, saturation_of(frame, calibration)
    if isinstance(known, Survey) and known.noise == frame.noise and saturation == calibration.saturation:
        return known.signal
    return Signal.of(frame, saturation)


def _screened(
    frame: Frame, signal: Signal, calibration: Calibration, polarity: str, scorers: Scorers
) -> Judged:
    """The peaks that are worth a fit, with their contrasts in the units of `signal`."""
    reference = calibration.learned
    assert isinstance(reference, PunctaReference)
    noise = reference.apparent_noise or frame.noise
    if isinstance(frame.surveyed, Survey):
        found = frame.surveyed.screened
        found = found.take(np.flatnonzero(found.peaks["contrast"] * noise.sd > reference.faintest))
    else:
        if reference.apparent_noise:
            apparent = prepare_frame(Pixels(frame.raw, frame.spacing, frame.present), noise)
            signal = Signal.of(apparent, saturation_of(frame, calibration))
        roughness, faintest = np.array(reference.roughness, float32), reference.faintest / noise.sd
        found = sight(ScaleSpace.of(signal), roughness, polarity, faintest, scorers.survey)
        found = screen(found, reference.population, noise.sd, frame.values.shape, scorers.screen)
    found.peaks["contrast"] *= noise.sd / frame.noise.sd
    return found


def fit_candidates(
    frame: Frame, calibration: Calibration, polarity: str, scorers: Scorers, progress: Progress
) -> Candidates:
    reference, width = calibration.learned, calibration.spot_width
    assert isinstance(reference, PunctaReference) and width is not None
    signal, texture = _signal(frame, calibration), reference.background_roughness
    found = _screened(frame, signal, calibration, polarity, scorers)
    seeds = seed_sources(signal, found, width, reference.width_spread)
    likely, unlikely = np.flatnonzero(found.odds > _LIKELY), np.flatnonzero(found.odds <= _LIKELY)
    fitted = fit_sources(signal, signal.values, seeds.take(likely), texture, progress)
    split, fitted = split_pairs(signal, fitted, calibration, progress)
    stays, sources, residual = drop_doubles(signal, fitted, texture, progress)
    others = fit_sources(signal, residual, seeds.take(unlikely), texture, progress, sweeps=1).sources
    peak_of = np.concatenate([likely, likely[split], unlikely])
    sources, stays = copy_sources(sources, others), np.append(stays, unlikely >= 0)
    # Each candidate needs a pixel of its own. The likelier keeps one that two have moved to.
    order = np.argsort(-found.odds[peak_of].round(3), kind="stable")
    order = order[stays[order]]
    pixels = np.ravel_multi_index(pixels_of(sources), residual.shape)
    rows = np.sort(order[np.unique(pixels[order], return_index=True)[1]])
    rows = rows[signal.present.take(pixels[rows]) & np.isfinite(sources["flux_sd"][rows])]
    sources, found = sources.take(rows), found.take(peak_of[rows])
    subtracted = int(np.searchsorted(rows, len(fitted.sources)))
    is_half = np.bincount(peak_of)[peak_of[rows]] > 1
    sources["roughness"] = local_roughness(signal, residual, sources, round(max(min(width[1:]), 0.7), 1))
    features = {name: found.feature(name) for name in _CARRIED} | {"screen": found.odds, "is_half": is_half}
    features |= describe_sources(sources, expit(found.odds), calibration)
    features |= describe_match(signal, residual, sources, subtracted, calibration)
    return Candidates(sources, features, subtracted, signal, residual)


def final_features(candidates: Candidates, posterior: Posterior) -> Columns:
    return candidates.features | describe_field(candidates.signal, candidates.sources, posterior)


@kernel
def _weigh_under_light(
    start: int,
    stop: int,
    values: Floats,
    residual: Floats,
    weight: Floats,
    out: Floats,
    gain: float32,
    least: float32,
) -> None:
    """A pixel counts for less under a source, whose photon noise stays in it."""
    for i in range(uint64(start), uint64(stop)):
        added = gain * (values[i] - residual[i])
        share = float32(1) - added / noise_variance(values[i], gain, least)
        floor = float32(1) / noise_variance(max(values[i], float32(0)), gain, least)
        out[i] = weight[i] * max(share, floor) if added > float32(0.2) else weight[i]


def without_sources(frame: Frame, candidates: Candidates) -> Frame:
    """The frame for the field. A clipped or faulty pixel under a source is filled from its neighbours."""
    signal, residual, weight = candidates.signal, candidates.residual, np.empty_like(frame.weight)
    arrays = signal.values, residual, frame.weight, weight
    each_pixel(_weigh_under_light, arrays, signal.gain, signal.least_variance)
    values = standardise(residual, signal.noise)
    hidden = flat_indices(
        lambda value, usable, present: (present & ~usable) | (value >= signal.ceiling),
        *(signal.values, signal.usable, signal.present),
    )
    hidden = hidden[np.abs(signal.values.take(hidden) - residual.take(hidden)) > 1]
    if len(hidden):
        weight.put(hidden, 0)
        values = fill_gaps(values, weight > 0)
    return replace(frame, values=values, weight=weight)


def fit_background(
    frame: Frame, candidates: Candidates, calibration: Calibration, settings: Settings, progress: Progress
) -> Posterior:
    background = without_sources(frame, candidates)
    field = fit_field(background, calibration, settings, progress.part(0, 0.8))
    return marginals(background, field, calibration, progress.part(0.8, 1))


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    """The posterior and the candidate puncta of one frame, or of a crop of it."""
    progress.step(0, "Finding the spots")
    found = 0.5 if settings.engine == "builtin" else 0.02
    candidates = fit_candidates(frame, calibration, settings.polarity, SHIPPED, progress)
    posterior = fit_background(frame, candidates, calibration, settings, progress.part(found, 1))
    sources, subtracted = candidates.sources, candidates.subtracted
    chances = last_word(final_features(candidates, posterior), SHIPPED.final)
    del candidates
    images = quantile_images(frame, posterior, settings.level)
    del posterior
    sources = with_honest_errors(sources)
    lit = np.where(sources["evidence"] > _SURELY_LIGHT * frame.independent_sd, 1, chances)
    in_spot, labels, sizes = both(
        lambda: add_light(images, sources[:subtracted], lit[:subtracted], frame, settings.level),
        lambda: outline(sources, chances, frame.present),
        4 * frame.values.size,
    )[1]
    table = tabulate(sources, chances, sizes, frame, calibration, settings.level)
    return FrameResult(images | {"probability": in_spot}, labels, table)
