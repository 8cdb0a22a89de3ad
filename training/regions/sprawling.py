"""Made-up specimens that are no nuclei: whole cells with stained cytoplasm, organelles and vesicles."""

import numpy as np
from scipy import ndimage

from ..camera import Rng, log_uniform
from .shapes import oval, place, smooth_noise
from .specimens import Specimen, canvas, covering, levels, soften, surroundings


def cells(rng: Rng, volume: bool) -> Specimen:
    """Spread cells, brightest round a nucleus that is no brighter, and mottled or full of filaments."""
    radius = log_uniform(rng, 14, 70)
    side = int(np.clip(radius * rng.uniform(4.5, 10), 120, 400))
    shape, elongation, wobble = (1, side, side), rng.uniform(1.2, 4), rng.uniform(0.12, 0.32)
    sizes = 1.2 * radius * np.exp(rng.normal(0, 0.25, covering(shape, 1, radius, log_uniform(rng, 0.1, 0.7))))
    forms = (oval(rng, size, volume, elongation, wobble) for size in sizes)
    labels, distance = place(rng, shape, 1, forms, rng.uniform(0, 0.15), rng.uniform(0, 0.6))
    spurs = log_uniform(rng, 0.03, 0.25) * smooth_noise(rng, shape, radius * rng.uniform(0.08, 0.25))
    labels = labels * (distance * np.exp(spurs.clip(-0.15)) < 0.85)
    light = levels(rng, labels, rng.uniform(0.1, 0.8)) * (1 + log_uniform(rng, 0.2, 14) * (1 - distance) ** 2)
    light *= np.exp(
        log_uniform(rng, 0.05, 0.45) * smooth_noise(rng, shape, log_uniform(rng, 0.8, radius / 6))
    )
    for _ in range(rng.integers(4)):
        strands = smooth_noise(rng, shape, radius * log_uniform(rng, 0.12, 0.8))
        light *= 1 + log_uniform(rng, 0.3, 2) * np.exp(-((strands / log_uniform(rng, 0.08, 0.3)) ** 2))
    light *= np.where(distance < rng.uniform(0.25, 0.5), rng.uniform(0.15, 1), 1)
    light = soften(light / np.median(light[labels > 0]), log_uniform(rng, 0.6, 2), 1)
    return Specimen(light, labels, 1.0, radius)


def organelles(rng: Rng, volume: bool) -> Specimen:
    """Bright knots of ribbons, each marked as one, among vesicles and in the faint glow of their cell."""
    radius = log_uniform(rng, 7, 18 if volume else 35)
    shape, step = canvas(rng, volume, radius)
    step, width = min(step, radius / 3), max(radius * rng.uniform(0.1, 0.25), 1.2)
    count = min(covering(shape, step, radius, log_uniform(rng, 0.01, 0.15)), 12)
    forms = (oval(rng, radius, volume, 3, 0.2) for _ in range(count))
    labels, distance = place(rng, shape, step, forms, 0, gap=3)
    knots = smooth_noise(rng, shape, width, step)
    ribbons = (labels > 0) & (knots > rng.uniform(-1.2, -0.3) + 1.5 * distance**4)
    labels = labels * ndimage.binary_dilation(ribbons, np.ones((1 + 2 * volume, 5, 5), bool))
    light = levels(rng, labels, 0.5) * ribbons * np.exp(rng.uniform(0.1, 0.5) * knots)
    vesicles = np.maximum(smooth_noise(rng, shape, max(width / 2, 1), step) - rng.uniform(1, 2.8), 0)
    body = soften((labels > 0) * np.float32(1), radius * rng.uniform(0.7, 1.5), step)
    light += np.sqrt(body / (body.max() + 1e-9)) * log_uniform(rng, 0.02, 0.15) * (1 + 3 * vesicles)
    return Specimen(soften(light, log_uniform(rng, 0.6, 1.6), step, rng.uniform(1, 3)), labels, step, radius)


def vesicles(rng: Rng, volume: bool) -> Specimen:
    """Small, soft domes of many brightnesses, which the optics draw out along z."""
    radius, stretch = log_uniform(rng, 1.8, 5), rng.uniform(1, 3)
    shape, step = canvas(rng, volume, rng.uniform(8, 16))
    step = min(step, radius * stretch / 1.5)
    sizes = radius * np.exp(rng.normal(0, 0.15, covering(shape, step, radius, log_uniform(rng, 0.002, 0.05))))
    forms = (oval(rng, size, volume, 1.4, 0.03, stretch if volume else 1) for size in sizes[:90])
    labels, distance = place(rng, shape, step, forms, 0, gap=1)
    light = levels(rng, labels, rng.uniform(0.1, 1.1)) * (2 - rng.uniform(0, 1.2) * distance**2)
    light = soften(light, radius * rng.uniform(0.2, 0.45), step, stretch)
    return Specimen(light + surroundings(rng, labels, 4 * radius, step), labels, step, radius)
