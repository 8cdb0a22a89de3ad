"""What the filtered image shows round a source, in its plane: a line through it, or a rough background."""

import numpy as np

from ..compute.arrays import Array, Floats
from ..compute.kernels import kernel
from ..compute.parallel import in_ranges
from .model import Optics, Sources, pixels_of

_RAYS, _SECTOR = 32, 16
_ANGLES = np.arange(_RAYS) * 2 * np.pi / _RAYS
_LEAST_TURN = 10  # rays; the two halves of a line are at least this far apart
_CHANCE_LINE = {2: 0.7, 3: 1.1}  # the level that a path through noise alone reaches, in SDs, in 2D and 3D
# How far the mean squares below exceed 1 by chance, once in a hundred times.
_CHANCE_NEAR, _CHANCE_WIDE = 0.9, 0.45
_HALO = 0.13  # at 4 widths it allows a third of the first ring of an Airy pattern as one SD
_TILED = 1.1, 1.7  # a row of spots stays below the first crowding, and a filled area passes the second
_OWN_SHARE = 0.1  # a spot's mean square over the near disc, as a share of its peak's


def _polar(radii: Floats, angles: Floats) -> Floats:
    return np.stack([radii * np.sin(angles), radii * np.cos(angles)], -1).reshape(-1, 2)


def _disc(sectors: int) -> Floats:
    """Points spread over a unit disc like a sunflower's seeds, ordered by angle."""
    index = np.arange(sectors * _SECTOR) + 0.5
    angles = index * np.pi * (3 - np.sqrt(5)) % (2 * np.pi)
    return _polar(np.sqrt(index / len(index)), angles)[np.argsort(angles)]


# Offsets in y and x, in widths.
_RINGS = _polar(np.arange(1.5, 6)[:, None], _ANGLES)
_NEAR, _WIDE = 3.5 * _disc(2), 9 * _disc(6)


@kernel
def _look(start: int, stop: int, image: Floats, centres: Floats, offsets: Floats, out: Floats) -> None:
    last_y, last_x = np.float32(image.shape[1] - 1), np.float32(image.shape[2] - 1)
    half, zero, width = np.float32(0.5), np.float32(0), np.uint32(image.shape[2])
    places = np.empty(offsets.shape[1], np.uint32)
    for k in range(start, stop):
        plane, row, column = image[int(centres[k, 0] + half)].reshape(-1), centres[k, 1], centres[k, 2]
        for m in range(np.uint64(len(places))):  # apart from the reading, this vectorises
            y = last_y - abs(last_y - abs(row + offsets[0, m]))
            x = last_x - abs(last_x - abs(column + offsets[1, m]))
            places[m] = np.int32((y if y > zero else zero) + half) * width + np.int32(
                (x if x > zero else zero) + half
            )
        for m in range(np.uint64(len(places))):
            out[k, m] = plane[places[m]]


def _look_around(image: Floats, sources: Sources, offsets: Floats, optics: Optics) -> Floats:
    """`image` round each source (rows) at each offset (columns), mirrored at the borders."""
    out = np.empty((len(sources), len(offsets)), np.float32)
    steps = np.ascontiguousarray((offsets * optics.unit[1:]).T, np.float32)
    in_ranges(_look, len(sources), 4 * out.size, image, sources["position"].astype(np.float32), steps, out)
    return out


@kernel
def _line_levels(start: int, stop: int, rings: Floats, levels: Floats) -> None:
    """The level that paths keep from the first ring to the last, turning by at most a ray for each ring."""
    paths = np.empty(2 * _RAYS, np.float32)  # twice round, which spares wrapping the indices
    for k in range(start, stop):
        for ring in range(np.uint64(rings.shape[1])):
            for ray in range(_RAYS):
                before = (
                    max(paths[ray + _RAYS - 1], paths[ray], paths[ray + 1]) if ring else np.float32(np.inf)
                )
                rings[k, ring, ray] = min(rings[k, ring, ray], before)
            for ray in range(_RAYS):
                paths[ray] = paths[ray + _RAYS] = rings[k, ring, ray]
        best = 0
        for ray in range(_RAYS):
            best = ray if paths[ray] > paths[best] else best
        facing = paths[best + _LEAST_TURN]
        for ray in range(best + _LEAST_TURN, best + _RAYS - _LEAST_TURN + 1):
            facing = max(facing, paths[ray])
        levels[k] = 0.7 * facing + 0.3 * paths[best]  # the end of a line counts for a little


def share_of_lines(contrast: Floats, sources: Sources, optics: Optics) -> Floats:
    """How much of each source's contrast belongs to an edge or a line that runs on to both sides."""
    signs = np.sign(sources["amplitude"]).astype(np.float32)
    rings, levels = _look_around(contrast, sources, _RINGS, optics), np.empty(len(sources))
    rings *= signs[:, None]
    in_ranges(
        _line_levels, len(sources), 4 * rings.size, rings.reshape(-1, len(_RINGS) // _RAYS, _RAYS), levels
    )
    peaks = np.maximum(contrast[pixels_of(sources)] * signs, optics.roughness)
    # A path's lowest point is well below the line's mean level.
    shares = 1.4 * (levels - _CHANCE_LINE[optics.dims] * optics.roughness) / peaks
    return np.where(sources["saturated"], 0, np.clip(shares, 0, 1))


def _mean_squares(leftover: Floats, sources: Sources, offsets: Floats, optics: Optics) -> Floats:
    """For each source and each sector of `offsets`, as a multiple of the usual."""
    seen = _look_around(leftover, sources, offsets, optics).reshape(-1, len(offsets) // _SECTOR, _SECTOR)
    return np.asarray(np.einsum("ijk,ijk->ij", seen, seen) / (_SECTOR * optics.roughness**2))


def local_roughness(
    leftover: Floats, sources: Sources, optics: Optics, fitted: bool
) -> tuple[Floats, Floats]:
    """The SD of what the sources leave unexplained round each one, as a multiple of the usual.

    Misfit close by counts. Further out only the calmer sectors do, so that texture counts and an edge
    does not. Texture counts double, because sources have been fitted to its peaks. Sources that are not
    yet `fitted` are still in `leftover`, and are allowed for. The first result has only what is clearly
    more than chance, and the second is the plain misfit close by.
    """
    near = _mean_squares(leftover, sources, _NEAR, optics).mean(1)
    wide = np.sort(_mean_squares(leftover, sources, _WIDE, optics))[:, :3].mean(1) / 0.72  # 1 under noise
    own = 0 if fitted else _OWN_SHARE * (sources["evidence"] / optics.roughness) ** 2
    excess = np.maximum(near - own - 1 - _CHANCE_NEAR, 2 * (wide - own / 6 - 1 - _CHANCE_WIDE))
    return np.sqrt(1 + np.maximum(excess, 0)), np.sqrt(near)


def crowding(sources: Sources, pairs: Array) -> tuple[Floats, Floats]:
    """How far each source is just part of its neighbours, and the relative error that halos give it.

    Real optics put light where a Gaussian has none, in rings and halos, so a source beside a far brighter
    one may be just that.
    """
    own, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    squares = (((sources["position"][own] - sources["position"][other]) / sources["width"][other]) ** 2).sum(
        1
    )
    ratios = np.abs(sources["amplitude"][other] / sources["amplitude"][own])
    crowd = np.bincount(own, np.minimum(ratios, 1) * np.exp(-squares / 8), len(sources))
    halo = np.bincount(own, ratios * _HALO / (1 + squares / 4) ** 2, len(sources))
    # The weaker of a close pair owes part of its evidence to where the stronger was put.
    shared = np.bincount(own, (ratios > 1) * 1.2 * np.exp(-squares / 4), len(sources))
    return np.minimum(np.interp(crowd, _TILED, (0, 1)) + shared, 1), halo.astype(float)
