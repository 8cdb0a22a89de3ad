"""Scenes off any grid: crowded, tiny, large, hollow, thin, textured and unevenly lit, with unit noise."""

import numpy as np
from scenes import Regions, _smooth_field
from scipy import ndimage

SHAPE = (400, 400)
Y, X = np.indices(SHAPE)
CELLS = [(y, x) for y in range(50, 400, 100) for x in range(50, 400, 100)]


def _distance(y, x):
    return np.hypot(Y - y, X - x)


def _label(masks):
    return sum(label * mask for label, mask in enumerate(masks, 1))


def _scatter(rng, tries, radii, least_distance):
    """Discs at random places, cut by the image's edge too. Overlaps go to the nearer disc."""
    discs = np.empty((0, 3))
    for disc in np.c_[rng.uniform(0, 400, (tries, 2)), rng.uniform(*radii, tries)]:
        if (np.hypot(*(discs[:, :2] - disc[:2]).T) > least_distance(discs[:, 2] + disc[2])).all():
            discs = np.vstack([discs, disc])
    labels, nearest = np.zeros(SHAPE, int), np.ones(SHAPE)
    for label, (y, x, radius) in enumerate(discs, 1):
        reach = _distance(y, x) / radius
        labels[reach < nearest], nearest = label, np.minimum(reach, nearest)
    return labels


def _render(labels, contrast, rng, blur=0.8, texture=1.0, light=0.0):
    levels = np.append(0, np.broadcast_to(contrast, labels.max())).astype(float)
    signal = ndimage.gaussian_filter(levels[labels] * texture, blur) + light
    return Regions(signal + rng.normal(size=SHAPE), signal, labels)


def crowded(rng):
    labels = _scatter(rng, 1500, (7, 12), lambda radii: 0.88 * radii)
    return _render(labels, rng.uniform(4, 8, labels.max()), rng)


def dim_touching_bright(rng):
    labels = _scatter(rng, 300, (7, 12), lambda radii: 0.95 * radii)
    return _render(labels, np.exp(rng.uniform(1, 3.7, labels.max())), rng)


def tiny(rng):
    return _render(_scatter(rng, 500, (1.5, 2.5), lambda radii: radii + 3), 6, rng, blur=0.5)


def all_sizes(rng):
    discs = [(130, 130, 100), (330, 330, 55), (320, 60, 10), (60, 330, 5), (250, 250, 2.2)]
    return _render(_label(_distance(y, x) < radius for y, x, radius in discs), [2, 1, 3, 4, 8], rng)


def rings(rng):
    masks = (abs(_distance(y, x) - rng.uniform(10, 35)) < rng.uniform(1.5, 5) for y, x in CELLS)
    return _render(_label(masks), 4, rng)


def fibres(rng):
    def fibre(y, x):
        angle = rng.uniform(0, np.pi)
        along = (Y - y) * np.cos(angle) + (X - x) * np.sin(angle)
        across = (Y - y) * np.sin(angle) - (X - x) * np.cos(angle) + along**2 * rng.uniform(-0.008, 0.008)
        return (abs(along) < rng.uniform(20, 42)) & (abs(across) < rng.uniform(1.2, 4))

    return _render(_label(fibre(y, x) for y, x in CELLS), 4, rng)


def textured(rng):
    grain = ndimage.gaussian_filter(rng.normal(size=SHAPE), 2)
    labels = _scatter(rng, 40, (15, 35), lambda radii: radii + 5)
    return _render(labels, 20, rng, texture=np.exp(0.35 * grain / grain.std()))


def steep_light(rng):
    """The light varies by ten times the spots' contrast."""
    labels = _scatter(rng, 40, (5, 25), lambda radii: radii + 5)
    return _render(labels, 4, rng, light=40 * _smooth_field(SHAPE, rng, 70) + 0.05 * X)


GEOMETRIES = [crowded, dim_touching_bright, tiny, all_sizes, rings, fibres, textured, steep_light]
