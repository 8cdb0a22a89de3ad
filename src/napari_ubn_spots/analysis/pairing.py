"""The possible pairs of two channels, and how much likelier each is than chance."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import kl_div

from ..compute.arrays import Array, Floats
from ..detect.kinds import kind_of
from ..result import ACCEPTED, SpotResult
from .binding import Neighbours, averaged_log_likelihood, fit_geometry, log_likelihood
from .chance import OUTSIDE, Compartments, crowding, falloff, locate, probes
from .positions import position_sd, space_axes

REACH = 4.0
"""In spot widths: the greatest distance of partners unless it is given, and the greatest shift."""
_SHIFT_PRIOR = 2.0  # spot widths
_BINS = 24
_MOST_NEIGHBOURS = 200


@dataclass(frozen=True)
class Spots:
    """One channel's spots. Lengths are in pixels, with a column for each spatial axis."""

    result: SpotResult
    t: Array
    position: Floats
    variance: Floats
    real: Floats
    width: Floats | None
    """`None` for regions."""

    @classmethod
    def of(cls, result: SpotResult) -> "Spots":
        table, axes = result.table, space_axes(result.layout)
        sd = position_sd(table, result.layout, result.settings.level)
        width_of, width = kind_of(result.settings).point_width, None
        if width_of is not None:
            width = np.array(width_of(next(iter(result.calibrations.values())))[-len(axes) :], float)
            sd = np.clip(np.where(np.isfinite(sd), sd, width), width / 100, width)
        t = table["t"].to_numpy(int) if "t" in table else np.zeros(len(table), int)
        real = np.where(table["decision"] == ACCEPTED, 1.0, table["probability"].to_numpy(float))
        return cls(result, t, table[axes].to_numpy(float), sd**2, real, width)

    @property
    def spacing(self) -> Floats:
        return np.array(self.result.layout.spacing[-self.position.shape[1] :])

    def row_of(self, labels: Array) -> Array:
        """The row of each label, or -1."""
        return np.asarray(pd.Index(self.result.table["label"]).get_indexer(pd.Index(labels)))


@dataclass(frozen=True)
class Pairing:
    """Pairs of rows `a` and `b`, each with its likelihood as partners over that as chance."""

    a: Array
    b: Array
    ratios: Floats
    compartments: Compartments
    where: Array
    """The compartment of each spot of the first channel."""
    real: Floats
    """The probability of each of them, or 0 if it lies in no cell."""
    log_likelihood: Floats
    shift: Floats
    by_chance: float
    """How many pairs chance alone would give."""
    distances: pd.DataFrame = field(default_factory=pd.DataFrame)
    max_distance: float = math.nan


def _within(a: Spots, b: Spots, rows: Any, shift: Floats, unit: Floats) -> tuple[Array, Array, Floats]:
    """The pairs of one frame that lie within `unit` of each other along each axis, and their offsets."""
    start, end = (a.position[rows] + shift) / unit, b.position / unit
    first, second = (
        KDTree(np.c_[points, 2 * t], balanced_tree=False, compact_nodes=False)
        for points, t in ((start, a.t[rows]), (end, b.t))
    )
    sample = first.data[:: len(start) // 100 + 1]
    each = np.sum(second.query_ball_point(sample, 1.0, return_length=True)) / max(len(sample), 1)
    if each > _MOST_NEIGHBOURS:
        raise ValueError(
            f"each spot has about {each:,.0f} neighbours within twice the greatest distance, too many to "
            f"pair (at most {_MOST_NEIGHBOURS}): is max_distance in the unit of the pixel size?"
        )
    pairs = first.sparse_distance_matrix(second, 1.0, output_type="ndarray")
    return pairs["i"], pairs["j"], (end[pairs["j"]] - start[pairs["i"]]) * unit


def _commonest_offset(a: Spots, b: Spots, width: Floats) -> Floats:
    """Where offsets pile up most clearly above their surroundings, which a shared cloud raises too."""
    sample = slice(None, None, len(a.t) // 20_000 + 1)
    offsets = _within(a, b, sample, np.zeros_like(width), REACH * width)[2] / width
    counts, edges = np.histogramdd(offsets, _BINS + 1, [(-REACH, REACH)] * len(width))
    centres = np.stack(np.meshgrid(*((edge[1:] + edge[:-1]) / 2 for edge in edges), indexing="ij"), -1)
    inside, area = (centres**2).sum(-1) < REACH**2, (4 * math.pi) ** (len(width) / 2)  # of the narrow blur
    near = area * ndimage.gaussian_filter(counts, 1.0, mode="constant")
    around, weight = (ndimage.gaussian_filter(one, 4.0, mode="constant") for one in (counts, inside * 1.0))
    usual = area * around / weight + 0.1
    evidence = kl_div(np.maximum(near, usual), usual)
    score = evidence - 0.5 * (centres**2).sum(-1) / _SHIFT_PRIOR**2
    return np.asarray(centres[np.unravel_index(score.argmax(), score.shape)] * width)


def pair_points(a: Spots, b: Spots, cells: Any, shift: Floats | None, max_distance: float | None) -> Pairing:
    """Partners lie about a common shift. Chance is that of the cell, corrected by a ring around each spot."""
    assert a.width is not None and b.width is not None
    width, (count, axes), layout = np.sqrt((a.width**2 + b.width**2) / 2), a.position.shape, a.result.layout
    reach = REACH * width if max_distance is None else max_distance / a.spacing
    start = _commonest_offset(a, b, width) if shift is None else shift
    around = probes(count, axes, 2.0)
    each = around.shape[1]
    probed = (a.position[:, None] + start + around * reach).reshape(-1, axes)
    points, t = np.r_[a.position, b.position, probed], np.r_[a.t, b.t, a.t.repeat(each)]
    compartments, found = locate(cells, layout, t, points)
    where, where_b, where_probed = np.split(found, [count, count + len(b.t)])
    real = a.real * (compartments.cell[where] > 0) * (where != OUTSIDE)
    density = compartments.density(where_b, b.real) * reach.prod()
    ball = 2**axes * math.pi ** (axes / 2) / math.gamma(axes / 2 + 1)
    expected = density[where_probed].reshape(count, each) * (real > 0)[:, None] * ball / each

    first, second, offset = _within(a, b, slice(None), start, 2 * reach)
    used = (real[first] > 0) & (density[where_b[second]] > 0)
    first, second, offset = first[used], second[used], offset[used]
    squares, probe_squares = ((offset / reach) ** 2).sum(1), np.einsum("ijk,ijk->ij", around, around)
    close, inner = squares <= 1, each // 2**axes
    in_ring = b.real[second[~close]]
    slope, scale = falloff(squares[~close], in_ring, probe_squares[:, inner:], expected[:, inner:])
    denser = scale * crowding(np.bincount(first[~close], in_ring, count), expected[:, inner:].sum(1))
    expected *= denser[:, None] * np.exp(-slope * probe_squares)
    i, j, lengths = first[close], second[close], reach * a.spacing
    near = Neighbours(
        i,
        np.ascontiguousarray((offset[close] / reach).T),
        np.ascontiguousarray(((a.variance[i] + b.variance[j]) / reach**2).T),
        b.real[j] / (density[where_b[j]] * denser[i] * np.exp(-slope * squares[close])),
        real,
        lengths.min() / lengths,
    )
    prior = -start / reach, _SHIFT_PRIOR * width / reach if shift is None else None
    best = fit_geometry(near, *prior)
    rest = best.values[:-1] * reach

    edges = np.linspace(0, 2 * lengths.min(), _BINS + 1)
    apart, probe_apart = (
        np.linalg.norm(one, axis=-1) for one in ((offset - rest) * a.spacing, around * lengths)
    )
    distances = {
        "distance": (edges[1:] + edges[:-1]) / 2,
        "pairs": np.histogram(apart, edges, weights=b.real[second])[0],
        "chance": np.histogram(probe_apart, _BINS, (0, edges[-1]), weights=expected)[0],
    }
    return Pairing(
        i,
        j,
        near.ratios(best.values[:-1], best.values[-1])[0],
        compartments,
        where,
        real,
        averaged_log_likelihood(near, best, *prior, layout.length("T")),
        start + rest,
        float(expected[:, :inner].sum()),
        pd.DataFrame(distances),
        float(lengths.min()),
    )


def pair_with_regions(a: Spots, b: Spots, cells: Any, shift: Floats) -> Pairing:
    """A pair is a spot whose centre lies on a region. If both channels hold regions, it is a's centre."""
    layout, count = a.result.layout, len(a.t)
    compartments, found = locate(cells, layout, np.r_[a.t, b.t], np.r_[a.position, b.position])
    where, where_b = found[:count], found[count:]
    real = a.real * (compartments.cell[where] > 0)

    def under(regions: Spots, t: Array, points: Floats) -> tuple[Array, Array]:
        """The points that lie on a region, and its row."""
        parts, place = locate(regions.result.labels, layout, t, points)
        rows = np.where(place == OUTSIDE, -1, regions.row_of(parts.cell[place]))
        return np.flatnonzero(rows >= 0), rows[rows >= 0]

    if b.width is None:
        i, j = under(b, a.t, a.position + shift)
        on = layout.fit_to_result(b.result.labels, "the second channel") > 0
        covered = on if cells is None else on * layout.fit_to_result(cells, "within")
        chance = compartments.cover(locate(covered, layout, a.t[:0], a.position[:0])[0])[where]
        ratios = 1 / np.maximum(chance[i], 1 / compartments.pixels[where[i]])
    else:
        j, i = under(a, b.t, b.position - shift)
        density, size = compartments.density(where_b, b.real), a.result.table["size"].to_numpy(float)
        chance = density[where] * size
        ratios = b.real[j] / np.maximum(density[where_b[j]] * size[i], 1e-12)
    used = real[i] > 0
    i, j, ratios = i[used], j[used], ratios[used]
    evidence = log_likelihood(np.asarray(np.bincount(i, ratios, count), float), real) / layout.length("T")
    return Pairing(i, j, ratios, compartments, where, real, evidence, shift, float(chance[real > 0].sum()))
