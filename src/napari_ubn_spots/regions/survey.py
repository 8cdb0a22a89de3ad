"""A quick look at an image before its field is fitted, to learn its background and its typical object."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import expit

from ..compute.arrays import Columns, Floats, weighted_quantiles
from ..image.frame import Frame
from ..result.rows import join_rows
from ..scoring.scorer import Scorer
from ..settings import NoiseModel
from ..settings.regions import RegionReference
from .octaves import Octave
from .overview import Described, Overview
from .propose import BLOB_PEAK
from .reference import ALIKE, MOST_SUPPORT, compare
from .score import log_odds

_BLANK_RADIUS, _BLANK_WEIGHT = 8.0, 0.3  # pixels; and what that counts for beside readings, in probability
_BLANK = dict.fromkeys(("radius", "thickness"), np.log(_BLANK_RADIUS)) | {"contrast": 0.0, "brightness": 0.0}
_BLANK |= dict.fromkeys(ALIKE, -1.0)
_ENOUGH_SUPPORT = 30.0  # some 15 objects
_SOME_SUPPORT, _THICK = 5.0, 11.0  # a few objects this many pixels thick are seen well on the coarser grids
_AMPLE_PEAKS, _FEWEST_ROWS = 1200, 48  # pixels in the peaks of a band: those of some 50 small objects
_BLOCK = 16  # pixels
_OF_BACKGROUND = "lowest", "background", "highest", "roughness", "asymmetry", "troughs", "floor_spread"


def _ranked(values: Floats, *shares: float) -> Floats:
    """Several quantiles of a bounded sample, which are 0 if there are no values."""
    sample = np.sort(values[:: len(values) // 4096 + 1]) if len(values) else np.zeros(1)
    return np.asarray(sample[(len(sample) * np.array(shares)).astype(int)], float)


def _band_statistics(octave: Octave) -> tuple[float, float, float]:
    """The roughness, the asymmetry and the troughs of one octave."""
    trough, low, high, peak = _ranked(octave.band[octave.present], 0.003, 0.25, 0.75, 0.997)
    asymmetry = octave.sign * np.log((abs(peak) + 0.3) / (abs(trough) + 0.3))
    return (high - low) / 1.35 + 0.05, asymmetry, min(abs(trough), abs(peak)) / 2.75 + 0.05


def _floor_spread(frame: Frame, sign: int) -> float:
    part = len(frame.values) // 2, slice(512), slice(512)
    plane = frame.values[part] * np.float32(sign)
    plane[~frame.present[part]] = np.inf
    for _ in range(2):
        side = min(_BLOCK, len(plane))
        plane = plane[: len(plane) // side * side].reshape(-1, side, plane.shape[1]).min(1).T.copy()
    return float(np.ptp(_ranked(plane[np.isfinite(plane)], 0.02, 0.3))) / frame.independent_sd


def background_of(frame: Frame, overview: Overview) -> RegionReference:
    """The reference that `frame` would have if it held no object."""
    half, quartiles = overview.octaves[0], {name: (usual,) * 3 for name, usual in _BLANK.items()}
    levels = np.sort(half.sign * _ranked(half.smooth[half.present], 0.1, 0.5, 0.9))
    roughness, asymmetry, troughs = zip(*map(_band_statistics, overview.octaves), strict=True)
    of_background = *levels, roughness, asymmetry, troughs, _floor_spread(frame, half.sign)
    return RegionReference.model_validate(
        _typical(quartiles, 0, 0, frame.noise) | dict(zip(_OF_BACKGROUND, of_background, strict=True))
    )


def sample_small_objects(overview: Overview) -> tuple[Described, float]:
    """The readings at half resolution in enough of the middle rows, and how many each stands for."""
    half = overview.octaves[0]
    peaks = np.cumsum((half.band > BLOB_PEAK).sum((0, 2))) + 1e-9
    ample = _AMPLE_PEAKS * (half.dimensions - 1) ** 2
    from_middle = abs(np.arange(len(peaks)) - np.searchsorted(peaks, peaks[-1] / 2))
    rows = (abs(peaks - peaks[-1] / 2) <= ample / 2) | (from_middle <= _FEWEST_ROWS / 2)
    skipped = None if rows.all() else np.broadcast_to(~rows[:, None], half.band.shape).copy()
    stands_for = peaks[-1] / max(np.diff(peaks, prepend=0) @ rows, 1e-9)
    return overview.read(half, settled=skipped, is_quick=True), stands_for


def _weights(seen: Columns) -> Floats:
    """How much each reading counts towards the typical object, and last how much the blank's does."""
    # Specks are many, so larger objects count for more; but less than by area, or one lit field would decide.
    weights = seen["probability"] ** 3 * np.minimum(np.exp(seen["radius"]), 60) * seen["stands_for"]
    return np.append(weights + 1e-12, _BLANK_WEIGHT**3 * _BLANK_RADIUS)


def _quartiles(seen: Columns, name: str, weights: Floats) -> Floats:
    return weighted_quantiles(np.concatenate([seen[name], [_BLANK[name]]]), weights, (0.25, 0.5, 0.75))


def _support(seen: Columns) -> float:
    return float(seen["probability"] @ seen["probability"])


def _typical(quartiles: dict[str, Any], support: float, crowding: float, noise: NoiseModel) -> dict[str, Any]:
    """The fields of a `RegionReference` that tell of its objects."""
    return {
        "support": min(support, MOST_SUPPORT),
        "radius": math.exp(quartiles["radius"][1]),
        "thickness": math.exp(quartiles["thickness"][0]),
        "contrast": math.exp(quartiles["contrast"][1]),
        "brightness": math.exp(quartiles["brightness"][1]) * noise.sd,
        "crowding": crowding,
        **{f"{name}_spread": quartiles[name][2] - quartiles[name][0] for name in ("radius", "contrast")},
        **{name: quartiles[name][1] for name in ALIKE},
    }


def _surveyed(frame: Frame, overview: Overview, scorer: Scorer) -> tuple[RegionReference, Columns]:
    """The frame's background, and what the typical object is learned from."""
    blank = background_of(frame, overview)

    def judged(described: Described, stands_for: float) -> Columns:
        features = compare(described[1], blank, frame.noise)
        return {name: features[name] for name in (*_BLANK, "touching")} | {
            "stands_for": np.full(len(features["x"]), stands_for),
            "probability": expit(log_odds(scorer, features)),
        }

    coarse = judged(overview.coarse, 1.0)
    thickness = math.exp(_quartiles(coarse, "thickness", _weights(coarse))[0])
    if _support(coarse) >= _SOME_SUPPORT and thickness >= _THICK:
        return blank, coarse
    return blank, join_rows([coarse, judged(*sample_small_objects(overview))])


def learn_reference(parts: Iterable[tuple[Frame, list[Overview]]], scorer: Scorer) -> RegionReference:
    """The background of some `parts` of one channel, and what is typical of the readings that `scorer` takes
    for objects. They are surveyed until they have shown enough objects."""
    blanks, tables, supports = [], [], []
    for frame, each_sign in parts:
        each = [_surveyed(frame, overview, scorer) for overview in each_sign]
        blanks.append(each[0][0])
        tables += [table for _, table in each]
        supports.append(sum(_support(table) for _, table in each))
        if sum(supports) > _ENOUGH_SUPPORT:
            break
    shares = np.square(supports) + 1  # the background that the objects stand on
    shares /= shares.sum()
    background = {name: (shares @ [getattr(one, name) for one in blanks]).tolist() for name in _OF_BACKGROUND}
    seen = join_rows(tables)
    weights = _weights(seen)
    quartiles = {name: _quartiles(seen, name, weights) for name in _BLANK}
    crowding = weights[:-1] @ seen["touching"] ** 2 / weights.sum()
    typical = _typical(quartiles, _support(seen), crowding, frame.noise)
    return RegionReference.model_validate(typical | background)
