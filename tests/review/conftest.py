import numpy as np
import pytest
from skimage import draw

from napari_ubn_spots import detect_spots
from napari_ubn_spots.review.session import Review

CENTRES = [(20, 20), (20, 60), (20, 100), (60, 20), (60, 60)]
PROBABILITIES = [1.0, 0.9, 0.55, 0.3, 0.01]


@pytest.fixture(scope="session")
def discs():
    """Five discs, fitted, and then given probabilities from sure to hopeless in the order of their labels."""
    image = np.random.default_rng(0).normal(size=(90, 130))
    for centre in CENTRES:
        image[draw.disk(centre, 8)] += 8
    result = detect_spots(image, spacing=0.5)
    table = result.candidate_table[result.kept]
    assert table["label"].tolist() == [1, 2, 3, 4, 5]
    all_found = {at: one.replace(count_error={"missed_share": 0}) for at, one in result.calibrations.items()}
    return result.replace(
        calibrations=all_found,
        candidates=result.labels,
        candidate_table=table.assign(probability=PROBABILITIES),
    )


@pytest.fixture
def review(discs):
    return Review(discs)
