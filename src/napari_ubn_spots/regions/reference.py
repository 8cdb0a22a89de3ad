"""The image's typical object, and the features that compare a reading with it."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit

from ..compute.arrays import Columns, Floats
from ..image.frame import Frame
from ..image.noise import restore
from ..result.rows import join_rows
from ..scoring.scorer import Scorer
from ..settings import NoiseModel
from ..settings.regions import RegionReference
from .describe import describe, measure_readings
from .octaves import Octave, build_octaves
from .propose import Readings, middle_band_sd, propose

_BLANK_RADIUS, _BLANK_WEIGHT = 8.0, 0.2  # pixels; and what that counts for beside readings, in probability
_ALIKE = ("texture", "sharpness", "irregularity")
_ENOUGH_SUPPORT = 120.0  # some 20 objects
_MOST_SUPPORT = 60.0  # more tells nothing new, and would depend on the image's size


def survey(frame: Frame, sign: int) -> tuple[list[Readings], Columns]:
    """A quick look at a frame before the field is fitted: the readings on all but the finest grid."""
    octaves = build_octaves(frame, None, sign)
    found = [propose(octave, octaves) for octave in octaves]
    return found, describe([measure_readings(readings, octaves) for readings in found], frame.noise)


def _band_statistics(found: tuple[Readings, ...]) -> tuple[float, float, float]:
    """The roughness, the asymmetry and the troughs of one octave, from all the surveys of it."""
    band = np.concatenate(
        [one.band[one.octave.present] * one.octave.sign / middle_band_sd(one.octave) for one in found]
    )
    band = np.sort(np.append(band[:: len(band) // 8192 + 1], 0))
    trough, low, high, peak = band[(len(band) * np.array([0.003, 0.25, 0.75, 0.997])).astype(int)]
    return (high - low) / 1.35 + 0.05, np.log((abs(peak) + 0.3) / (abs(trough) + 0.3)), abs(trough) / 2.75


def learn_reference(frames: Iterable[Frame], signs: tuple[int, ...], scorer: Scorer) -> RegionReference:
    """The weighted medians of the readings that `scorer` takes for objects, given nothing to compare with.

    `frames` are parts of one channel. They are surveyed until they have shown enough objects.
    """
    surveys, probability = [], np.empty(0)
    for frame in frames:
        for sign in signs:
            surveys.append(survey(frame, sign))
            probability = np.append(probability, expit(scorer.log_odds(surveys[-1][1])))
        if probability @ probability > _ENOUGH_SUPPORT:
            break
    features, noise = join_rows([columns for _, columns in surveys]), frame.noise
    # Specks are many, so larger objects count for more; but less than by area, or one lit field would decide.
    weight = np.append(probability**2 * np.exp(features["radius"]), _BLANK_WEIGHT**2 * _BLANK_RADIUS)
    blank = {"radius": np.log(_BLANK_RADIUS), "contrast": 0.0, "brightness": 0.0} | dict.fromkeys(
        _ALIKE, -1.0
    )
    values = features | {"brightness": _log_brightness(features, noise)}
    quartiles = {
        name: np.quantile(
            np.append(values[name], usual), (0.25, 0.5, 0.75), weights=weight, method="inverted_cdf"
        )
        for name, usual in blank.items()
    }
    finest = [found[0].octave for found, _ in surveys[:: len(signs)]]
    levels = np.concatenate([octave.smooth[octave.present][::3] * signs[0] for octave in finest])
    lowest, background, highest = np.quantile(levels, (0.1, 0.5, 0.9)) if len(levels) else np.zeros(3)
    by_octave = zip(*(found for found, _ in surveys[:: len(signs)]), strict=False)
    roughness, asymmetry, troughs = zip(*map(_band_statistics, by_octave), strict=True)
    return RegionReference(
        support=min((probability**2).sum(), _MOST_SUPPORT),
        radius=np.exp(quartiles["radius"][1]),
        contrast=np.exp(quartiles["contrast"][1]),
        brightness=np.exp(quartiles["brightness"][1]) * noise.sd,
        radius_spread=np.ptp(quartiles["radius"]),
        contrast_spread=np.ptp(quartiles["contrast"]),
        **{name: quartiles[name][1] for name in _ALIKE},
        background=background,
        lowest=lowest,
        highest=highest,
        roughness=roughness,
        asymmetry=asymmetry,
        troughs=troughs[0],
    )


def negligible_noise(reference: RegionReference, octave: Octave) -> float:
    """Beside many strong objects, ripples a few percent as high are not worth the time to describe.

    Nor are specks of a tenth of their height, on an octave far finer than they are. And where the survey saw
    no object, filtering may have hidden the noise from its model, so small peaks must outdo the troughs.
    """
    if reference.support < (1 if octave.number else 3) and octave.number < 3:
        return 1.4 * reference.troughs * octave.noise * (1.4 if octave.number == 0 else 1)
    share = 0.035 * np.clip(reference.radius / 2**octave.number / 12, 1, 3)
    return float(min(share * reference.contrast, 3.0)) if reference.support > _MOST_SUPPORT / 2 else 0.0


def _log_brightness(features: Columns, noise: NoiseModel) -> Floats:
    """The contrast without the square root that standardising took, in noise SDs of the background."""
    unit = noise.replace(sd=1, level=0, gain=noise.gain / noise.sd)
    level, ground = (restore(features[name] * features["sign"], unit) for name in ("level", "ground"))
    return np.log(np.maximum((level - ground) * features["sign"], 0.01))


def compare(features: Columns, reference: RegionReference, noise: NoiseModel) -> Columns:
    """`features` with those that depend on the `reference`."""
    sign, contrast = features["sign"], np.exp(features["contrast"])
    larger, stronger = (features[name] - np.log(getattr(reference, name)) for name in ("radius", "contrast"))
    lowest = np.where(sign > 0, reference.lowest, -reference.highest)
    above = features["ground"] - sign * reference.background
    grid = (features["octave"].astype(int) - 1).clip(0, len(reference.roughness) - 1)
    roughness = np.log(reference.roughness)[grid]
    of_image = {
        "support": np.log(reference.support + 0.1),
        "typical_radius": np.log(reference.radius),
        "typical_contrast": min(np.log(reference.contrast), 5),
        "radius_spread": reference.radius_spread,
        "contrast_spread": min(reference.contrast_spread, 2),
        "typical_texture": reference.texture,
        "typical_irregularity": reference.irregularity,
    }
    compared = {
        "larger": larger,
        "roughness": roughness.clip(max=3),
        "above_roughness": (features["contrast_to_noise"] - roughness).clip(max=4),
        "asymmetry": sign * np.clip(reference.asymmetry, -1, 1)[grid],
        "unusual_radius": np.arcsinh(larger / (reference.radius_spread + 0.1)),
        "stronger": stronger.clip(max=2.5),
        "unusual_contrast": np.arcsinh(stronger.clip(max=2.5) / (reference.contrast_spread + 0.15)),
        "brighter": (_log_brightness(features, noise) - np.log(reference.brightness / noise.sd)).clip(max=3),
        **{f"more_{name}": features[name] - getattr(reference, name) for name in _ALIKE},
        "raised": np.arcsinh(4 * above / contrast),
        "raised_to_typical": np.arcsinh(4 * above / reference.contrast),
        "above_lowest": np.arcsinh(4 * (features["ground"] - lowest) / contrast),
    }
    compared |= {name: np.full(len(sign), value) for name, value in of_image.items()}
    return features | {name: values.astype(np.float32) for name, values in compared.items()}
