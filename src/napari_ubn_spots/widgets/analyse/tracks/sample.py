"""A generated movie for File > Open Sample."""

import numpy as np

from ....samples import LayerData

_FRAMES, _SIDE, _WIDTH = 60, 200, 1.4


def vesicles() -> list[LayerData]:
    """Tethered, diffusing and motor-driven vesicles that bleach and blink, on a stage that drifts."""
    rng, pixels = np.random.default_rng(6), np.arange(_SIDE)
    step, speed = np.repeat([[0.1, 0], [1.2, 0], [0.3, 1.8]], [10, 22, 8], axis=0).T
    angle = rng.uniform(0, 2 * np.pi, len(step)) + rng.normal(0, 0.06, (_FRAMES, len(step))).cumsum(0)
    moves = step[:, None] * rng.normal(size=(_FRAMES, len(step), 2)) + (0.12, -0.2)
    moves += speed[:, None] * np.stack([np.sin(angle), np.cos(angle)], -1)
    paths = rng.uniform(15, _SIDE - 15, (len(step), 2)) + moves.cumsum(0)
    peak = rng.uniform(30, 90, len(step)) * np.exp(-np.arange(_FRAMES)[:, None] / 80)
    peak *= rng.random(peak.shape) > 0.03
    y, x = (np.exp(-((pixels - paths[..., [axis]]) ** 2) / (2 * _WIDTH**2)) for axis in (0, 1))
    movie = 100 + rng.poisson(20 + (y * peak[..., None]).swapaxes(1, 2) @ x)
    grid = {"scale": (0.2, 0.1, 0.1), "units": ("s", "µm", "µm"), "axis_labels": ("t", "y", "x")}
    options = {"name": "vesicles", "metadata": {"ubn_spots_kind": "puncta"}, **grid}
    return [(movie.astype(np.uint16), options, "image")]
