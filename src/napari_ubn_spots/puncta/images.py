"""The sources' part of the result's images: their light with its uncertainty, and their masks."""

from statistics import NormalDist

import numpy as np

from ..compute.arrays import Array, Floats, Labels, Mask
from ..compute.kernels import kernel, subroutine
from ..compute.parallel import in_ranges
from ..image.frame import Frame
from .model import Sources, bell, bounds, pixels_of

_OUTLINE = 1.5  # widths; the mask of a spot ends where a third of its height is left
_BOUNDS = ("lower", "lower80", "upper80", "upper")


@kernel
def _add_light(
    start: int, stop: int, sources: Sources, chances: Floats, sd: float, normals: Floats,
    median: Floats, limits: tuple[Floats, ...],
) -> None:  # fmt: skip
    """In rows `start` to `stop`, add each likely source to the median, and its variance to the intervals'."""
    box = np.empty((3, 2), np.int64)
    for k in range(len(sources)):
        source, chance = sources[k], chances[k]
        bounds(sources[k : k + 1], np.float64(0), median.shape, box)
        centre, width, amplitude = source.position, source.width, sd * source.amplitude
        shown = amplitude * (chance >= 0.5)
        level = (sd * source.amplitude_sd) ** 2 * (chance >= 0.5) + chance * (1 - chance) * amplitude**2
        shift = ((source.position_sd[1] / width[1]) ** 2 + (source.position_sd[2] / width[2]) ** 2) / 2
        swell = (source.width_sd[1] ** 2 + source.width_sd[2] ** 2) / 4
        for z in range(box[0, 0], box[0, 1]):
            for y in range(max(box[1, 0], start), min(box[1, 1], stop)):
                across = ((z - centre[0]) / width[0]) ** 2 + ((y - centre[1]) / width[1]) ** 2
                for x in range(np.uint64(box[2, 0]), np.uint64(box[2, 1])):
                    square = across + ((x - centre[2]) / width[2]) ** 2
                    light = bell(np.float32(square))
                    if light * abs(source.amplitude) < 0.05:
                        continue
                    variance = light**2 * (level + shown**2 * square * (shift + swell * square))
                    before = median[z, y, x]
                    median[z, y, x] = after = before + shown * light
                    for j, limit in enumerate(limits):
                        half = np.sqrt(((limit[z, y, x] - before) / normals[j]) ** 2 + variance)
                        limit[z, y, x] = after + normals[j] * half


@subroutine
def _square(sources: Sources, k: int | np.int64, z: int, y: int, x: int) -> float:
    """The squared distance from source k, in its own widths."""
    centre, width = sources[k].position, sources[k].width
    deep, high, wide = (z - centre[0]) / width[0], (y - centre[1]) / width[1], (x - centre[2]) / width[2]
    return float(deep * deep + high * high + wide * wide)


@kernel
def _outline(sources: Sources, chances: Floats, present: Mask, probability: Floats, labels: Labels) -> None:
    """Each pixel's chance of lying in a spot, and the label of the likely source that is nearest."""
    box = np.empty((3, 2), np.int64)
    for k in range(len(sources)):
        source = sources[k]
        bounds(sources[k : k + 1], np.float64(0), labels.shape, box)
        error = np.hypot(source.position_sd[2] / source.width[2], _OUTLINE * source.width_sd[2])
        ramp = min(1.6 * error, 0.8) + 1e-6  # a straight line in place of the outline's normal distribution
        for z in range(box[0, 0], box[0, 1]):
            for y in range(box[1, 0], box[1, 1]):
                for x in range(box[2, 0], box[2, 1]):
                    square = _square(sources, k, z, y, x)
                    if square >= (_OUTLINE + ramp) ** 2 or not present[z, y, x]:
                        continue
                    inside = chances[k] * min((_OUTLINE + ramp - np.sqrt(square)) / (2 * ramp), 1.0)
                    probability[z, y, x] += inside * (1 - probability[z, y, x])
                    owner = np.int64(labels[z, y, x] - 1)
                    if square < _OUTLINE**2 and (
                        owner < 0 or chances[k] * _square(sources, owner, z, y, x) > chances[owner] * square
                    ):
                        labels[z, y, x] = k + 1


def add_light(
    images: dict[str, Floats], sources: Sources, chances: Floats, frame: Frame, level: float
) -> None:
    """Turn the field's median and intervals into those of field plus sources, in place."""
    shares = (1 - level) / 2, 0.1, 0.9, (1 + level) / 2
    normals = np.array([NormalDist().inv_cdf(share) for share in shares])
    median, limits = images["median"], tuple(images[name] for name in _BOUNDS)
    arguments = sources, chances, frame.noise.sd, normals, median, limits
    in_ranges(_add_light, median.shape[1], 4 * median.size, *arguments)


def outline(sources: Sources, chances: Floats, present: Mask) -> tuple[Floats, Labels, Array]:
    """The probability image, the labels of all `sources`, and the number of pixels with each label."""
    probability, labels = np.full(present.shape, 0, np.float32), np.full(present.shape, 0, np.int32)
    _outline(sources, chances, present, probability, labels)
    labels[pixels_of(sources)] = np.arange(1, len(sources) + 1)
    return probability, labels, np.bincount(labels[labels > 0], minlength=len(sources) + 1)[1:]
