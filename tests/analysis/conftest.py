import numpy as np
import pytest
from scipy import ndimage

from napari_ubn_spots import measure_cells

NUCLEI = [(30, 35), (75, 100), (110, 35)]  # the last is cut by the edge
INSIDE = [(26, 30), (35, 39), (25, 40), (75, 100)]
OUTSIDE = [(30, 56), (75, 79), (54, 100)]
LOOSE = [(10, 125)]


@pytest.fixture(scope="session")
def scene():
    """CYX. The nuclei hold 3, 1 and 0 puncta, and have 1, 2 and 0 just outside them."""
    y, x = np.ogrid[:120, :140]
    body = ndimage.gaussian_filter(sum(1.0 * (np.hypot(y - b, x - a) <= 15) for b, a in NUCLEI), 0.8)
    light = sum(np.exp(-((y - b) ** 2 + (x - a) ** 2) / 3.4) for b, a in INSIDE + OUTSIDE + LOOSE)
    return np.random.default_rng(0).poisson([20 + 150 * body, 20 + 300 * light]).astype(np.uint16)


@pytest.fixture(scope="session")
def found(scene):
    return measure_cells(scene, axes="CYX", nuclei=0, spacing=0.5)
