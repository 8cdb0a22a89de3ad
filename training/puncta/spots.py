"""The spots of a simulated specimen: where they lie, how they differ, and the optics that draw them."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy.special import j1

from napari_ubn_spots.compute.arrays import Floats

from ..camera import Rng, log_uniform

_RADII = np.linspace(0, 9, 361)  # widths


@dataclass(frozen=True)
class Optics:
    profile: Floats
    """The brightness at each of `_RADII`."""
    width: float
    depth: float
    """The SD along z in planes, or 0 for a single plane."""
    oval: float
    """The width in y over that in x."""
    defocus: float
    """How much of the light that leaves the focus spreads out, and does not just fade."""
    flare: Floats
    """A dim copy beside each spot, as from coma: its offset along z, y and x in widths, and its height."""

    @classmethod
    def random(cls, rng: Rng, is_stack: bool) -> "Optics":
        airy, tails = 1.35 * _RADII + 1e-9, rng.uniform(1.7, 4)
        profiles = [
            np.exp(-(_RADII**2) / 2),
            (2 * j1(airy) / airy) ** 2,
            (1 + _RADII**2 / (1.8 * tails)) ** -tails,
            np.exp(-((_RADII / 1.5) ** 3)),
        ]
        profile = profiles[rng.choice(4, p=[0.6, 0.15, 0.2, 0.05])] * np.clip((9 - _RADII) / 2, 0, 1)
        low, high = [(0.95, 2.0), (0.65, 1.0), (2.0, 3.2), (3.2, 7.0)][
            rng.choice(4, p=[0.52, 0.25, 0.18, 0.05])
        ]
        width = log_uniform(rng, low, high) if not is_stack else log_uniform(rng, 0.8, 2.4)
        depth = log_uniform(rng, 0.6, 3.5) * is_stack
        angle, reach, height = rng.uniform(0, 7), rng.uniform(1.8, 3.8), log_uniform(rng, 0.03, 0.2)
        flare = np.array([0, reach * np.cos(angle), reach * np.sin(angle), height * (rng.random() < 0.2)])
        return cls(
            profile, width, depth, float(rng.lognormal(0, 0.05)), rng.choice([0, rng.uniform(0.2, 1)]), flare
        )


@dataclass(frozen=True)
class Spots:
    positions: Floats
    heights: Floats
    widths: Floats
    elongation: Floats

    def __add__(self, other: "Spots") -> "Spots":
        return Spots(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def take(self, rows: Any) -> "Spots":
        return Spots(*(values[rows] for values in vars(self).values()))


@numba.njit(cache=True, fastmath=True)
def _draw(
    image: Floats,
    positions: Floats,
    heights: Floats,
    axes: Floats,
    depths: Floats,
    defocus: float,
    profile: Floats,
) -> None:
    reach = np.flatnonzero(profile > 2e-4)[-1] / 40
    for n in range(len(heights)):
        (z0, y0, x0), (long, short, angle) = positions[n], axes[n]
        cosine, sine = np.cos(angle), np.sin(angle)
        for z in range(len(image)):
            off = ((z - z0) / depths[n]) ** 2 if depths[n] else 0.0
            swell = np.sqrt(1 + 0.7 * defocus * off)
            height = heights[n] * np.exp(-off / 2 * (1 - defocus) - off / 30) / swell**2
            if abs(height) < 2e-3 * abs(heights[n]):
                continue
            side = min(reach * max(long, short) * swell, 40)
            for y in range(max(int(y0 - side), 0), min(int(y0 + side) + 2, image.shape[1])):
                for x in range(max(int(x0 - side), 0), min(int(x0 + side) + 2, image.shape[2])):
                    along, across = (y - y0) * cosine + (x - x0) * sine, (x - x0) * cosine - (y - y0) * sine
                    at = 40 * np.sqrt((along / long) ** 2 + (across / short) ** 2) / swell
                    if at < 359:
                        k = int(at)
                        image[z, y, x] += height * (profile[k] + (at - k) * (profile[k + 1] - profile[k]))


def draw(spots: Spots, optics: Optics, shape: tuple[int, ...], rng: Rng) -> Floats:
    image, stretch = np.zeros(shape, np.float32), np.sqrt(spots.elongation * optics.oval)
    angles = np.where(spots.elongation > 1, rng.uniform(0, np.pi, len(stretch)), 0)
    axes = np.column_stack([spots.widths * stretch, spots.widths / stretch, angles])
    depths = optics.depth * np.sqrt(spots.widths / optics.width)
    _draw(image, spots.positions, spots.heights, axes, depths, float(optics.defocus), optics.profile)
    if optics.flare[3]:
        beside = spots.positions + optics.width * optics.flare[:3] * rng.normal(1, 0.15, (len(axes), 3))
        heights = spots.heights * optics.flare[3] * rng.uniform(0.3, 1.3, len(axes))
        _draw(image, beside, heights, axes, depths, float(optics.defocus), optics.profile)
    return image


def places(rng: Rng, count: int, density: Floats) -> Floats:
    """Random positions, in proportion to a ZYX `density`."""
    totals = np.cumsum(density.ravel() + 1e-9, dtype=float)
    pixels = np.searchsorted(totals, rng.uniform(0, totals[-1], count))
    return np.column_stack(np.unravel_index(pixels, density.shape)) + rng.uniform(-0.5, 0.5, (count, 3)) * [
        len(density) > 1,
        1,
        1,
    ]


def alike(
    rng: Rng, positions: Floats, width: float, height_spread: float, width_spread: float = 0.0
) -> Spots:
    count = len(positions)
    heights, widths = rng.lognormal(0, height_spread, count), width * rng.lognormal(0, width_spread, count)
    return Spots(positions, heights, widths.clip(0.6, 9), np.ones(count))


def room(density: Floats, optics: Optics) -> float:
    """The area or volume that spots may lie in, in squared widths."""
    return float(density.sum() / density.max() / optics.width**2 / max(2.5 * optics.depth, 1))


def population(rng: Rng, optics: Optics, density: Floats) -> Spots:
    """The spots that a person would mark. Their typical height is 1."""
    crowding = log_uniform(rng, 4e-4, 0.025) if rng.random() < 0.9 else log_uniform(rng, 0.02, 0.09)
    crowding = min(
        crowding, (0.09 if optics.width > 0.75 else 0.025) * optics.width**2, 0.02 if optics.width > 3 else 1
    )
    positions, style = (
        places(rng, min(1 + rng.poisson(crowding * room(density, optics)), 2500), density),
        rng.random(),
    )
    if rng.random() < 0.15:  # pairs, such as sister loci
        steps = rng.normal(size=positions.shape) * [0.3 * (optics.depth > 0), 1, 1]
        steps *= (
            optics.width * rng.uniform(2.4, 4.5, (len(steps), 1)) / np.linalg.norm(steps, axis=1)[:, None]
        )
        positions = np.vstack(
            [positions, (positions + steps)[rng.random(len(steps)) < rng.uniform(0.2, 1.2)]]
        )
    if style < 0.62 or crowding > 0.025:  # molecules or beads
        spread = rng.uniform(0, 0.45) if rng.random() < 0.78 else rng.uniform(0.45, 1.5)
        spots = alike(rng, positions, optics.width, spread, rng.uniform(0, 0.15))
        if spread < 0.3 and rng.random() < 0.12:  # two labels, or cells that differ
            spots.heights[rng.random(len(positions)) < rng.uniform(0.1, 0.6)] *= rng.uniform(1.8, 5)
    elif style < 0.72:  # two sizes
        spots = alike(rng, positions, optics.width, rng.uniform(0, 0.4), 0.06)
        other = rng.random(len(positions)) < rng.uniform(0.1, 0.5)
        spots.widths[other] = np.minimum(spots.widths[other] * rng.uniform(1.6, 2.9), 8)
        spots.heights[other] *= log_uniform(rng, 0.6, 2.5)
    else:  # foci or vesicles: the larger are the brighter, and not round
        spots = alike(rng, positions, optics.width, rng.uniform(0.2, 0.6))
        growth = np.exp(np.abs(rng.normal(0, rng.uniform(0.2, 0.55), len(positions))))
        spots.widths[:] = np.minimum(0.9 * spots.widths * growth, 8.5)
        spots.heights[:] *= growth ** rng.uniform(0.3, 1.8) / 1.2
        spots.elongation[:] = np.exp(np.abs(rng.normal(0, 0.6, len(growth))) * (1 - 1 / growth))
    return spots.take(((spots.positions > -0.5) & (spots.positions < np.subtract(density.shape, 0.5))).all(1))


def lone_molecules(rng: Rng, optics: Optics, density: Floats) -> Spots:
    """Sparse and alike, so that even faint ones stand as a group apart from the peaks of the noise."""
    count = 1 + rng.poisson(log_uniform(rng, 3e-4, 6e-3) * room(density, optics))
    return alike(rng, places(rng, count, density), optics.width, rng.uniform(0, 0.28), rng.uniform(0, 0.08))


def clusters(rng: Rng, optics: Optics, density: Floats, count: int) -> tuple[Spots, Spots]:
    """The molecules of tight clusters, and the one spot that a person would see in each."""
    centres, sizes = (
        places(rng, count, density),
        np.exp(rng.uniform(np.log(4), np.log(70), count)).astype(int),
    )
    spreads = optics.width * rng.uniform(0.3, 1.0, count) * (sizes / 5) ** 0.35
    offsets = rng.normal(size=(sizes.sum(), 3)) * [optics.depth / optics.width / 2, 1, 1]
    molecules = alike(
        rng, centres.repeat(sizes, 0) + offsets * spreads.repeat(sizes)[:, None], optics.width, 0.2
    )
    widths = np.hypot(optics.width, spreads)
    return molecules, Spots(centres, sizes * (optics.width / widths) ** 2, widths, np.ones(count))
