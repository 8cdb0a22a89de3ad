import dask.array as da
import numpy as np
import pandas as pd
import pytest

from napari_ubn_spots.image.layout import Layout
from napari_ubn_spots.result import cells as counting
from napari_ubn_spots.settings import Calibration, CountError, NoiseModel

CELLS = np.array([[5, 5, 0, 9], [5, 5, 0, 9], [0, 0, 0, 70000]])
SPOTS = pd.DataFrame(
    {
        "y": [0.2, 1.4, 1.6, -0.4],
        "x": [0.0, 1.2, 1.0, 3.4],
        "probability": [1, 0.6, 1, 1],
        "net_intensity": [10.0, 30, 5, 7],
    }
)


def count_in_cells(spots, layout, cells, level):
    chosen = Calibration(
        noise=NoiseModel(sd=1), smoothing=1, edge_cost=1, count_error=CountError(shared_sd=0)
    )
    kept, calibrations = np.ones(len(spots), bool), dict.fromkeys(layout.frames, chosen)
    cell_of, per_cell = counting.count_in_cells(spots, kept, calibrations, layout, cells, level)
    return spots.assign(cell=cell_of), per_cell


@pytest.mark.parametrize("cells", [CELLS, CELLS.astype(float), da.from_array(CELLS, 2)])
def test_each_spot_gets_its_cell_and_each_cell_a_row(cells):
    spots, per_cell = count_in_cells(SPOTS, Layout("YX", (3, 4)), cells, 0.95)
    assert spots["cell"].tolist() == [5, 5, 0, 9]
    assert per_cell.fillna(-1).to_dict("list") == {
        "cell": [5, 9, 70000],
        "cell_size": [4, 2, 1],
        "count": [2, 1, 0],
        "count_lower": [1, 1, 0],
        "count_upper": [2, 1, 0],
        "net_intensity": [40, 7, 0],
        "mean_net_intensity": [20, 7, -1],
    }


def test_one_plane_of_cells_serves_every_slice_and_frame():
    spots = SPOTS.assign(t=[0, 1, 1, 1], z=[0, 1.2, 0, 0])
    per_cell = count_in_cells(spots, Layout("TZYX", (2, 2, 3, 4)), CELLS, 0.95)[1]
    assert per_cell[["t", "cell", "cell_size", "count"]].to_numpy().tolist() == [
        [0, 5, 8, 1],
        [0, 9, 4, 0],
        [0, 70000, 2, 0],
        [1, 5, 8, 1],
        [1, 9, 4, 1],
        [1, 70000, 2, 0],
    ]


def test_no_spots_or_no_cells():
    layout = Layout("YX", (3, 4))
    assert count_in_cells(SPOTS[:0], layout, CELLS, 0.95)[1]["count"].tolist() == [0, 0, 0]
    spots, per_cell = count_in_cells(SPOTS, layout, 0 * CELLS, 0.95)
    assert (spots["cell"] == 0).all()
    assert per_cell.empty


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(CELLS / 2, "fractions"), (-CELLS, "negative"), (CELLS[:2], "shape"), (CELLS + 0j, "type")],
)
def test_what_is_no_label_image_is_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        count_in_cells(SPOTS, Layout("YX", (3, 4)), cells, 0.95)
