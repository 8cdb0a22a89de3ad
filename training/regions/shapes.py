"""Label images of made-up objects, in 2D and 3D. Lengths are in units of the finest step."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_ubn_spots.compute.arrays import Array, Floats, Labels
from napari_ubn_spots.compute.filters import blur

from ..camera import Rng, log_uniform


class Form(NamedTuple):
    reach: float
    distance: Callable[[Floats], Floats]
    """For offsets from the centre, in rows of z, y and x: 0 in the form's middle and 1 on its outline."""


def smooth_noise(rng: Rng, shape: tuple[int, ...], length: float, depth_step: float = 1.0) -> Floats:
    """A random field with SD 1 that varies over `length`."""
    by = np.maximum(np.array([length / depth_step, length, length]) // 2, 1).astype(int)
    small = rng.standard_normal(tuple(-(-np.array(shape) // by) + 2 * (by > 1)), np.float32)
    sigma = np.array([length / depth_step, length, length]) / by
    field = blur(small, tuple(sigma.round(1).tolist()))
    field = (field - field.mean()) / (field.std() + 1e-9)
    for axis in np.flatnonzero(by > 1):
        whole, part = np.divmod(np.arange(shape[axis], dtype=np.float32) / int(by[axis]), 1)
        low, high = field.take(whole.astype(int), axis), field.take(whole.astype(int) + 1, axis)
        field = low + (high - low) * part.reshape([-1 if k == axis else 1 for k in range(3)])
    return np.asarray(field, np.float32)


def _turn(rng: Rng, in_depth: bool) -> Floats:
    """A rotation, of the plane alone unless `in_depth`."""
    if in_depth:
        return np.asarray(np.linalg.qr(rng.normal(size=(3, 3)))[0], np.float32)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.85 else 0.0
    return np.array([[1, 0, 0], [0, np.cos(angle), -np.sin(angle)], [0, np.sin(angle), np.cos(angle)]], "f4")


def oval(rng: Rng, radius: float, volume: bool, elongation: float, wobble: float, flat: float = 1.0) -> Form:
    """An ellipsoid, bent and dented by `wobble`, and squashed in z to the share `flat`."""
    radii = radius * np.exp(rng.uniform(-0.5, 0.5, 3) * np.log(elongation))
    turn = _turn(rng, volume) / radii.astype(np.float32) / np.array([[flat], [1], [1]], np.float32)
    waves, phases = rng.normal(0, 1.7, (3, 5)).astype(np.float32), rng.uniform(0, 7, 5).astype(np.float32)

    def distance(offsets: Floats) -> Floats:
        local = offsets @ turn
        dents = np.sin(local @ waves + phases).sum(1) * (wobble / 1.6) if wobble else 0
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", local, local)) * np.exp(dents))

    return Form(radii.max() * (1.05 + 2 * wobble) * max(flat, 1), distance)


def bar(rng: Rng, radius: float, volume: bool, length: float, power: float) -> Form:
    """`length` times as long as it is wide. A `power` of 2 makes it an ellipsoid, and a high one a box."""
    sides = radius * np.array([1, 1, length], np.float32) / length**0.5
    turn = _turn(rng, volume) if rng.random() < 0.6 else np.eye(3)[:, [0, *rng.permutation([1, 2])]]
    return Form(1.5 * sides.max(), lambda at: np.linalg.norm(abs(at @ turn / sides).clip(max=2), power, 1))


def figure(rng: Rng, radius: float, volume: bool, kind: str) -> Form:
    """A box, a polygon, a star, a ring, a rod, a fibre or a cross."""
    turn = _turn(rng, volume)
    sides = radius * np.exp(rng.uniform(-0.4, 0.2, 3) * (rng.random() < 0.6))
    corners, inner = rng.integers(3, 7), rng.uniform(0.33, 0.7)
    width = max(radius * (rng.uniform(0.3, 0.55) if kind == "rod" else log_uniform(rng, 0.06, 0.3)), 1.1)
    bend, crossing = rng.uniform(-0.25, 0.25) / radius, rng.uniform(0.9, np.pi / 2)

    def strand(z: Floats, along: Floats, across: Floats) -> Floats:
        beyond = np.maximum(abs(along) - 1.5 * radius + width, 0)
        return np.asarray(np.sqrt(z**2 + beyond**2 + (across + bend * along**2) ** 2) / width)

    def distance(offsets: Floats) -> Floats:
        z, y, x = (offsets @ turn).T
        if kind == "box":
            return np.asarray(np.maximum(np.maximum(abs(z) / sides[0], abs(y) / sides[1]), abs(x) / sides[2]))
        if kind == "ring":
            return np.asarray(np.hypot(np.hypot(y, x) - radius, z) / width)
        if kind in ("rod", "fibre"):
            return strand(z, y, x)
        if kind == "cross":
            cos, sin = np.cos(crossing), np.sin(crossing)
            return np.minimum(strand(z, y, x), strand(z, y * cos + x * sin, x * cos - y * sin))
        half, tip = np.pi / corners, 1.5 * radius
        angle = abs((np.arctan2(y / sides[1], x / sides[2]) + half) % (2 * half) - half)
        notch = tip * np.cos(half) * (inner / 0.8 if kind == "star" else 1)
        reach = np.hypot(y / sides[1], x / sides[2]) * radius / np.sin(half)
        return np.asarray(np.hypot(reach * (np.sin(half - angle) / tip + np.sin(angle) / notch), z / radius))

    return Form(1.9 * radius + width, distance)


class Placed(NamedTuple):
    labels: Labels
    distance: Floats
    """Each labelled pixel's `Form.distance`."""


def place(
    rng: Rng,
    shape: tuple[int, ...],
    depth_step: float,
    forms: Iterable[Form],
    overlap: float,
    clustering: float = 0.0,
    gap: float = 0.0,
) -> Placed:
    """Drop `forms` where at most the share `overlap` of each is taken, and none within `gap` of another.

    With the chance `clustering` a form is tried next to an earlier one. Shared pixels go to the nearer form.
    """
    labels, nearest = np.zeros(shape, np.int32), np.ones(shape, np.float32)
    steps, done = np.array([depth_step, 1, 1]), list[tuple[Array, float]]()
    for form in forms:
        half = np.minimum(np.ceil((form.reach + gap) / steps), np.array(shape) - 1).astype(int)
        grid = (
            np.indices(2 * half + 1, np.float32).reshape(3, -1).T
            - half
            + rng.uniform(-0.5, 0.5, 3) * (half > 0)
        )
        distance = form.distance((grid * steps).astype(np.float32)).reshape(2 * half + 1)
        inside = distance < 1
        claim = ndimage.maximum_filter(inside, 2 * (gap // steps).astype(int) + 1) if gap >= 1 else inside
        radius = (inside.sum() * (depth_step / 4.2 if shape[0] > 1 else 1 / 3.14)) ** (
            1 / (2 + (shape[0] > 1))
        )
        is_clustered = bool(done) and rng.random() < clustering
        for _ in range(8):
            centre = rng.uniform(0, shape)
            if is_clustered:
                other, way = done[rng.integers(len(done))], rng.normal(size=3) * (half > 0)
                apart = (other[1] + radius) * rng.uniform(0.7 - 0.6 * overlap, 1.1)
                centre = other[0] + way / np.linalg.norm(way) * apart / steps
            elif not done and rng.random() < 0.7:
                centre = np.array(shape) * rng.uniform(0.4, 0.6, 3)
            centre = np.clip(centre, 0, np.array(shape) - 1).astype(int)
            low, high = np.maximum(centre - half, 0), np.minimum(centre + half + 1, shape)
            there = tuple(map(slice, low, high))
            own = tuple(map(slice, low - centre + half, high - centre + half))
            if (
                np.count_nonzero(labels[there][claim[own]]) <= overlap * inside[own].sum()
                and inside[own].any()
            ):
                done.append((centre, radius))
                nearer = distance[own] < nearest[there]
                labels[there][nearer], nearest[there][nearer] = len(done), distance[own][nearer]
                break
    return Placed(labels, nearest)
