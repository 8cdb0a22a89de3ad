"""What chance alone gives: the density of spots in each cell, and around each spot."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Floats
from ..image.layout import Layout
from ..result.cells import locate_cells

OUTSIDE = -1
"""The compartment of a point beyond the image."""
_SLOPE_PRIOR = 0.2
_FRAME = 2**40  # above any label


@dataclass(frozen=True)
class Compartments:
    """Each cell of each frame, and each frame's background as its cell 0."""

    keys: Array
    pixels: Floats

    @property
    def cell(self) -> Array:
        return np.asarray(self.keys % _FRAME)

    @property
    def t(self) -> Array:
        return np.asarray(self.keys // _FRAME)

    def density(self, where: Array, weights: Floats) -> Floats:
        """The weight on each pixel of each compartment. A last 0 stands for `OUTSIDE`."""
        inside = where != OUTSIDE
        totals = np.bincount(where[inside], weights[inside], len(self.keys))
        return np.append(totals / np.maximum(self.pixels, 1), 0)

    def cover(self, parts: "Compartments") -> Floats:
        """The share of each compartment that its namesake in `parts` takes up."""
        covered = np.zeros(len(self.keys))
        covered[np.searchsorted(self.keys, parts.keys)] = parts.pixels
        return np.asarray(covered / np.maximum(self.pixels, 1))


def locate(labels: Any, layout: Layout, t: Array, points: Floats) -> tuple[Compartments, Array]:
    """The compartments of a label image, and that of each point. No labels stand for one cell a frame.

    `points` are in pixels, with a column for each spatial axis.
    """
    axes, frames, whole = points.shape[1], np.arange(layout.length("T")), math.prod(layout.frame_shape)
    if labels is None:
        cells, sizes = np.ones(len(t), int), [pd.Series([whole], [1])] * len(frames)
    else:
        rows = pd.DataFrame(points, columns=list("zyx"[-axes:])).assign(t=t, c=layout.frames[0].c)
        cells, by_frame = locate_cells(rows, layout, labels)
        sizes = list(by_frame.values())
    keys = np.concatenate(
        [at * _FRAME + np.r_[0, size.index] for at, size in zip(frames, sizes, strict=True)]
    )
    pixels = np.concatenate([np.r_[whole - size.sum(), size] for size in sizes])
    inside = ((points >= -0.5) & (points <= np.array(layout.frame_shape[-axes:]) - 0.5)).all(1)
    where = np.where(inside, np.searchsorted(keys, t * _FRAME + cells), OUTSIDE)
    return Compartments(keys.astype(np.int64), pixels), where


def probes(spots: int, axes: int, radius: float) -> Floats:
    """For each spot, offsets that fill a ball evenly: as many lie within half its radius as should."""
    rng, each = np.random.default_rng(0), 8 * int(np.clip(50_000 // max(spots, 1), 1, 8))
    directions = rng.standard_normal((spots, each, axes), np.float32)
    reach = radius * ((np.arange(each) + rng.random((spots, 1))) / each) ** (1 / axes)
    return np.asarray(
        directions * (reach / np.sqrt(np.einsum("ijk,ijk->ij", directions, directions)))[..., None]
    )


def falloff(squares: Floats, weights: Floats, probe_squares: Floats, expected: Floats) -> tuple[float, float]:
    """How fast neighbours thin out across the rings, as they do where both channels share a cloud.

    Their density is `scale * exp(-slope * distance**2)` times a ring's mean, and so goes on inside the ring.
    """
    mass, edges = np.histogram(probe_squares, 30, (1, 4), weights=expected)
    if not mass.any() or not weights.any():
        return 0.0, 1.0
    slopes = np.linspace(0, 1.5, 151)
    means = np.exp(-np.outer(slopes, (edges[1:] + edges[:-1]) / 2)) @ mass / mass.sum()
    evidence = (
        -slopes * (weights @ squares) - weights.sum() * np.log(means) - 0.5 * (slopes / _SLOPE_PRIOR) ** 2
    )
    return float(slopes[evidence.argmax()]), float(1 / means[evidence.argmax()])


def crowding(found: Array, expected: Floats) -> Floats:
    """How much denser than their cells the surroundings of each spot are, from the spots `found` there.

    Few are found around any one spot, so each is shrunk to the mean of all, as far as they differ only by
    chance (a gamma-Poisson model).
    """
    mean = max((found.sum() + 1) / (expected.sum() + 1), 1)
    surplus = (((found - mean * expected) ** 2).sum() - mean * expected.sum()) / (
        ((mean * expected) ** 2).sum() + 1
    )
    shape = 1 / max(surplus, 1e-3)
    return np.asarray((shape + found) / (shape / mean + expected))
