import numpy as np
import pytest
from scipy.spatial import KDTree


@pytest.fixture(scope="session")
def assert_agree():
    """Checks that a chunked result has the spots of the whole one, each once, and is consistent."""

    def check(chunked, whole):
        ours, theirs = np.asarray(chunked.labels), whole.labels
        assert ours.shape == theirs.shape
        assert ((ours > 0) & (theirs > 0)).sum() >= 0.98 * ((ours > 0) | (theirs > 0)).sum() > 0
        assert list(chunked.table) == list(whole.table)
        assert np.unique(ours[ours > 0]).tolist() == chunked.table["label"].tolist()
        axes = whole.layout.coordinates
        for one, other in [(chunked, whole), (whole, chunked)]:
            # A spot on the threshold may fall on either side of it.
            sure = one.table[one.table["probability"] > 0.7]
            distance, match = KDTree(other.table[axes]).query(sure[axes])
            assert distance.max() < 0.9, "a spot is lost"
            assert len(set(match)) == len(match), "a spot is doubled"
            np.testing.assert_allclose(other.table["size"].iloc[match], sure["size"], rtol=0.1, atol=4)

    return check
