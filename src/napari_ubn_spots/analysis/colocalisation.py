"""Colocalisation: which spots of one channel have a partner in another, beyond chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from ..compute.arrays import Array, Floats, in_sds
from ..image.lazy import as_array
from ..result import SpotResult
from ..scoring.count import count_intervals
from ..settings import CountError
from .binding import Share, log_likelihood, one_to_one, pair_shares, summarise_share
from .pairing import Pairing, Spots, pair_points, pair_with_regions

_LEAST_LISTED = 0.01
_UNKNOWN = Share(math.nan, math.nan, math.nan, math.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Colocalisation:
    """How the spots of a first channel pair with those of a second.

    Attributes
    ----------
    fraction, fraction_lower, fraction_upper
        The share of the first channel's spots that have a partner beyond chance, and its credible interval.
    shift
        The second channel's position minus the first's, in pixels along (z,) y and x.
    table
        A row for each possible pair: both spots, their `distance` without the shift, and the `probability`
        that they are partners.
    cells, frames
        The number and the share of spots with a partner in each cell, and in each frame, with intervals.
    near, near_by_chance
        How many pairs are near enough to be partners, and how many chance alone would give.
    distances
        For two channels of puncta, the `pairs` found at each `distance`, and those that `chance` would give.
    max_distance, unit
        How far apart partners could be, and the unit of all distances.
    level, notes
        The probability of each interval, and what a user should know about these figures.
    """

    fraction: float
    fraction_lower: float
    fraction_upper: float
    shift: Floats
    table: pd.DataFrame
    cells: pd.DataFrame
    frames: pd.DataFrame
    near: int
    near_by_chance: float
    distances: pd.DataFrame
    max_distance: float
    unit: str
    level: float
    notes: tuple[str, ...]

    def __str__(self) -> str:
        share = f"{self.fraction:.1%} ({self.fraction_lower:.1%} to {self.fraction_upper:.1%})"
        answer = f"{share} of {self.frames['count'].sum():,} spots have a partner, beyond chance."
        return " ".join([answer] * math.isfinite(self.fraction) + list(self.notes))

    def __repr__(self) -> str:
        return f"<Colocalisation: {self}>"


def colocalise(
    a: SpotResult,
    b: SpotResult,
    *,
    within: Any = None,
    shift: Sequence[float] | None = None,
    max_distance: float | None = None,
) -> Colocalisation:
    """Find which spots of `a` have a partner in `b`, and how many more do than by chance.

    Parameters
    ----------
    a, b
        The results of two channels of one image, with one channel each. Two puncta are partners if they lie
        close, given the errors of their positions. With regions, a spot's centre has to lie on the region.
    within
        The cells, as a label image, a mask or a result. Chance is judged in each, and spots of `a` outside
        them are left out. By default they are `a.cells`, or else `a.mask`, or else the whole image.
    shift
        How far `b` lies from `a`, in pixels along (z,) y and x. For puncta it is estimated by default.
    max_distance
        How far apart two puncta can be as partners, in the unit of the pixel size. By default four widths.

    Returns
    -------
    Colocalisation

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> from napari_ubn_spots.samples import two_colours_image
    >>> image, cells = two_colours_image(bound=0.4)
    >>> a, b = (detect_spots(channel, kind="puncta") for channel in image)
    >>> pairs = colocalise(a, b, within=cells)
    >>> pairs.fraction_lower < 0.4 < pairs.fraction_upper
    True
    """
    _check_alike(a, b)
    first, second, level = Spots.of(a), Spots.of(b), a.settings.level
    cells, none = _cells(a, within), np.zeros(first.position.shape[1])
    given = None if shift is None else np.asarray(shift, float)
    if given is not None and (given.shape != none.shape or not np.isfinite(given).all()):
        raise ValueError(
            f"shift must be {len(none)} numbers, for {', '.join('zyx'[-len(none) :])}: got {shift}"
        )
    if max_distance is not None and not 0 < max_distance < math.inf:
        raise ValueError(f"max_distance must be above 0, but is {max_distance}")
    notes = []
    points = first.width is not None and second.width is not None
    if not points:
        pairing = pair_with_regions(first, second, cells, none if given is None else given)
    else:
        pairing = pair_points(first, second, cells, given, max_distance)
        if given is None and summarise_share(pairing.log_likelihood, level).probability < 0.5:
            unshifted = pair_points(first, second, cells, none, max_distance)
            # There may still be a shift, and partners at it, which the share's interval must allow for.
            either = np.logaddexp(pairing.log_likelihood, unshifted.log_likelihood) - math.log(2)
            pairing = replace(unshifted, log_likelihood=either)
            notes = ["Too few spots pair up to show a chromatic shift, so none was assumed."]
    share, counted = summarise_share(pairing.log_likelihood, level), pairing.real > 0
    if not counted.any():
        share, notes = (
            _UNKNOWN,
            ["The first channel has no spots" + (" in the cells." if len(first.t) else ".")],
        )
    elif not len(second.t):
        notes = ["The second channel has no spots."]
    shares = np.array([share] if a.layout.length("T") == 1 else _by_frame(pairing, first, level))
    probability = _probabilities(pairing, first, second, np.nan_to_num(shares[first.t, 0]), points)
    probability[probability < _LEAST_LISTED] = 0
    return Colocalisation(
        *share[:3],
        shift=pairing.shift,
        table=_pair_table(pairing, first, second, probability),
        cells=_cell_table(pairing, first, probability, share, level),
        frames=_frame_table(pairing, first, shares),
        near=len(pairing.a),
        near_by_chance=pairing.by_chance,
        distances=pairing.distances,
        max_distance=pairing.max_distance,
        unit=a.unit or ("" if a.settings.spacing else "pixel"),
        level=level,
        notes=tuple(notes),
    )


def _check_alike(a: SpotResult, b: SpotResult) -> None:
    for name, result in (("first", a), ("second", b)):
        if len(result.layout.frames) > result.layout.length("T"):
            raise ValueError(f"the {name} result holds several channels: fit each alone, such as channel=0")
    shapes = [(one.layout.length("T"), *one.layout.frame_shape) for one in (a, b)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"the two channels differ in shape: {shapes[0]} and {shapes[1]} as T, Z, Y and X")
    if not np.allclose(a.layout.spacing, b.layout.spacing, rtol=1e-3, atol=0):
        raise ValueError(f"the two channels differ in pixel size: {a.layout.spacing} and {b.layout.spacing}")


def _cells(a: SpotResult, within: Any) -> Any:
    if isinstance(within, SpotResult):
        within = within.labels
    elif within is None:
        within = a.cells if a.cells is not None or a.mask is None else as_array(a.mask) != 0
    return None if within is None else a.layout.fit_to_result(as_array(within), "within")


def _by_frame(pairing: Pairing, a: Spots, level: float) -> list[Share]:
    ratios = np.asarray(np.bincount(pairing.a, pairing.ratios, len(a.t)), float)
    shares = [_UNKNOWN] * a.result.layout.length("T")
    for t, rows in pd.Series(a.t).groupby(a.t).indices.items():
        if pairing.real[rows].any():
            shares[int(str(t))] = summarise_share(log_likelihood(ratios[rows], pairing.real[rows]), level)
    return shares


def _probabilities(pairing: Pairing, a: Spots, b: Spots, share: Floats, points: bool) -> Floats:
    if not points:  # a region may hold many spots
        return pair_shares(pairing.a, pairing.ratios, pairing.real, share)
    bound = share * pairing.real
    # Only the spots of b that are no one's partner can be near by chance.
    unbound = max(1 - bound.sum() / max(b.real.sum(), 1), 0.05)
    return one_to_one(pairing.a, pairing.b, (bound / (1 - bound))[pairing.a] * pairing.ratios / unbound)


def _pair_table(pairing: Pairing, a: Spots, b: Spots, probability: Floats) -> pd.DataFrame:
    listed = np.flatnonzero(probability)
    listed = listed[np.argsort(-probability[listed], kind="stable")]
    i, j, axes = pairing.a[listed], pairing.b[listed], "zyx"[-len(pairing.shift) :]
    columns: dict[str, Array] = {
        "label_a": a.result.table["label"].to_numpy()[i],
        "label_b": b.result.table["label"].to_numpy()[j],
        "t": a.t[i],
        "cell": pairing.compartments.cell[pairing.where[i]],
        "probability": probability[listed],
        "distance": np.linalg.norm((b.position[j] - a.position[i] - pairing.shift) * a.spacing, axis=1),
    }
    for name, position in (("a", a.position[i]), ("b", b.position[j])):
        columns |= {f"{axis}_{name}": position[:, k] for k, axis in enumerate(axes)}
    return _in_time(pd.DataFrame(columns), a)


def _cell_table(pairing: Pairing, a: Spots, probability: Floats, share: Share, level: float) -> pd.DataFrame:
    parts, counted = pairing.compartments, pairing.real > 0
    paired = np.minimum(np.bincount(pairing.a, probability, len(a.t)), 1.0)[counted]
    where, cells = pairing.where[counted], len(parts.keys)
    # The doubt about the image's share is common to all its pairs.
    doubt = np.ptp(logit(np.clip([share.lower, share.upper], 0.005, 0.995))) if counted.any() else 0.0
    error = CountError(shared_sd=doubt / 2 / in_sds(level))
    lower, upper = count_intervals(paired, where, cells, error, level)
    count, number = np.bincount(where, minlength=cells), np.bincount(where, paired, cells)
    figures = np.array([number, np.minimum(lower, number), np.clip(upper, number, count)])
    shares = figures / np.where(count > 0, count, np.nan)
    table = pd.DataFrame({"t": parts.t, "cell": parts.cell, "count": count} | _columns(figures, shares))
    return _in_time(table[parts.cell > 0].reset_index(drop=True), a)


def _frame_table(pairing: Pairing, a: Spots, shares: Floats) -> pd.DataFrame:
    frames, shares = len(shares), shares[:, :3].T
    figures = np.nan_to_num(shares) * np.bincount(a.t, pairing.real, frames)
    counts = {"t": np.arange(frames), "count": np.bincount(a.t[pairing.real > 0], minlength=frames)}
    shift = {f"shift_{axis}": step for axis, step in zip("xyz", pairing.shift[::-1], strict=False)}
    return _in_time(pd.DataFrame(counts | _columns(figures, shares) | dict(reversed(shift.items()))), a)


def _columns(numbers: Floats, shares: Floats) -> dict[str, Any]:
    return {
        name + end: values
        for name, three in (("colocalised", numbers), ("colocalised_fraction", shares))
        for end, values in zip(("", "_lower", "_upper"), three, strict=True)
    }


def _in_time(table: pd.DataFrame, a: Spots) -> pd.DataFrame:
    return table if "t" in a.result.layout.coordinates else table.drop(columns="t")
