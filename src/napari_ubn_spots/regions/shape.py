"""The table's columns of shape. Lengths are in pixels, or in the finest step if those are not cubes."""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy import float32, int32, uint64

from ..compute.arrays import Array, Columns, Floats, Labels, Triple
from ..compute.kernels import kernel
from ..compute.runs import Runs

_HULL_DIRECTIONS = 125, 381  # in a plane and in a volume; a hull then errs by about 1%
_SLACK = np.float32(2e-3)  # pixels


def _neighbours(is_volume: bool) -> Array:
    """The steps to a pixel's neighbours by face, edge or corner: one of each opposite pair."""
    steps = np.array(list(product((-1, 0, 1) if is_volume else [0], (-1, 0, 1), (-1, 0, 1))))
    return steps[len(steps) // 2 + 1 :]


@lru_cache(32)
def _crofton(steps: Triple, is_volume: bool) -> tuple[Array, Floats]:
    """The steps to a pixel's neighbours, and what each object's end along one adds to its outline."""
    ways, used = _neighbours(is_volume), np.array([is_volume, True, True])
    lengths = np.linalg.norm(ways * steps, axis=1)
    sphere = np.random.default_rng(0).normal(size=(20_000, 3)) * used
    nearest = abs(sphere @ (ways * steps / lengths[:, None]).T).argmax(1)
    shares = (
        np.bincount(nearest, minlength=len(ways)) / len(sphere) if is_volume or steps[1] != steps[2] else 0.25
    )
    return ways, shares * (4 if is_volume else np.pi) * np.prod(steps, where=used) / lengths


@kernel
def _sum_runs(
    bounds: Array,
    owners: Array,
    labels: Labels,
    ways: Array,
    weights: Floats,
    centres: Floats,
    moments: Floats,
    outlines: Floats,
) -> None:
    (depth, height, width), flat = labels.shape, labels.reshape(-1)
    for run in range(len(owners)):
        label, length = owners[run], bounds[1, run] - bounds[0, run]
        row, x = divmod(bounds[0, run], width)
        z, y = divmod(row, height)
        offset = z - centres[label, 0], y - centres[label, 1], x + (length - 1) / 2 - centres[label, 2]
        for axis in range(3):
            for other in range(3):
                moments[label, axis, other] += length * offset[axis] * offset[other]
        moments[label, 2, 2] += length * (length * length - 1) / 12
        for way in range(len(ways)):
            ends = length
            if 0 <= z + ways[way, 0] < depth and 0 <= y + ways[way, 1] < height:
                line, first = (row + ways[way, 0] * height + ways[way, 1]) * width, x + ways[way, 2]
                for i in range(uint64(line + max(first, 0)), uint64(line + min(first + length, width))):
                    ends -= flat[i] == label
            outlines[label] += ends * weights[way]


@kernel
def _hull_sizes(bounds: Array, starts: Array, shape: tuple[int, ...], ways: Floats, out: Floats) -> None:
    """The pixels within each label's furthest extents along `ways`, the last three of which are z, y and x.

    `bounds` are the runs, sorted by label, and `starts` says where each label's begin.
    """
    count = uint64(ways.shape[1])
    lows, highs = np.empty(ways.shape[1], float32), np.empty(ways.shape[1], float32)
    for label in range(len(out)):
        if starts[label] == starts[label + 1]:
            continue
        for way in range(count):
            lows[way], highs[way] = np.inf, -np.inf
        first_row, first_x = divmod(
            bounds[0, starts[label]], shape[2]
        )  # an origin nearby keeps float32 exact
        first_z, first_y = divmod(first_row, shape[1])
        for run in range(starts[label], starts[label + 1]):
            row = bounds[0, run] // shape[2]
            z, y = float32(row // shape[1] - first_z), float32(row % shape[1] - first_y)
            x, length = (
                float32(bounds[0, run] % shape[2] - first_x),
                float32(bounds[1, run] - bounds[0, run] - 1),
            )
            for way in range(count):
                along = z * ways[0, way] + y * ways[1, way] + x * ways[2, way]
                lows[way], highs[way] = min(lows[way], along), max(highs[way], along + length * ways[2, way])
        for plane in range(round(lows[-3]), round(highs[-3]) + 1):
            for line in range(round(lows[-2]), round(highs[-2]) + 1):
                left, right, z, y = int32(lows[-1]), int32(highs[-1]), float32(plane), float32(line)
                for way in range(
                    count - uint64(3)
                ):  # in integers, as a maximum of floats would not vectorise
                    along, per_x = z * ways[0, way] + y * ways[1, way], ways[3, way]
                    left = max(left, int32(np.ceil((lows[way] - along - _SLACK) * per_x)))
                    right = min(right, int32(np.floor((highs[way] - along + _SLACK) * per_x)))
                out[label] += max(right - left + 1, 0)


@lru_cache(32)
def _hull_ways(steps: Triple, is_volume: bool) -> Floats:
    """In columns, directions spread evenly over those that lead to greater x, and then the three axes.

    A fourth row has the reciprocal of each one's x.
    """
    count = _HULL_DIRECTIONS[is_volume]
    share = (np.arange(count) + 0.5) / count
    if is_volume:  # a Fibonacci spiral
        turn, across = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - share**2)
        ways = np.stack([across * np.cos(turn), across * np.sin(turn), share], 1)
    else:
        ways = np.stack([0 * share, np.cos(np.pi * share), np.sin(np.pi * share)], 1)
    ways = np.vstack([ways * steps, np.eye(3)]).T
    return np.ascontiguousarray(np.vstack([ways, 1 / np.maximum(ways[2], 1e-4)]), np.float32)


def measure_shapes(labels: Labels, runs: Runs, steps: Triple) -> Columns:
    """For each label from 0: the axes of the ellipsoid with its moments, its solidity and its outline."""
    is_volume, count, sizes = len(labels) > 1, runs.count + 1, np.maximum(runs.sizes, 1)
    z, y, x = (step if np.isfinite(step) else 1.0 for step in steps)
    moments, outlines, hulls = np.zeros((count, 3, 3)), np.zeros(count), np.zeros(count)
    ways, centres = _crofton((z, y, x), is_volume), np.stack(runs.centres, 1)
    _sum_runs(runs.bounds, runs.labels, labels, *ways, centres, moments, outlines)
    order = np.argsort(runs.labels, kind="stable")
    starts = np.searchsorted(runs.labels[order], np.arange(count + 1))
    _hull_sizes(runs.bounds.take(order, 1), starts, labels.shape, _hull_ways((z, y, x), is_volume), hulls)
    variances = np.linalg.eigvalsh(moments * np.outer((z, y, x), (z, y, x)) / sizes[:, None, None]).clip(0)
    major, minor = np.sqrt((20 if is_volume else 16) * variances[:, [2, 0 if is_volume else 1]].T)
    return {
        "axis_major_length": major,
        "axis_minor_length": minor,
        "eccentricity": np.sqrt(1 - np.divide(minor, major, out=np.ones(count), where=major > 0) ** 2),
        "solidity": sizes / np.maximum(hulls, sizes),
        "surface_area" if is_volume else "perimeter": outlines,
    }
