"""Spots per cell."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from napari_ubn_spots import Settings, measure_cells
from napari_ubn_spots.analysis import outlines
from napari_ubn_spots.analysis.cells import tabulate
from napari_ubn_spots.analysis.recipe import Recipe

GROWN = Recipe(axes="CYX", nuclei=0, spacing=0.5, grow=5)


def from_the_top(found):
    return found.cells.sort_values("y", ignore_index=True)


def test_a_cells_row_has_its_place_size_intensities_and_count(found):
    cells = from_the_top(found)
    assert cells["count"].tolist() == [3, 1, 0]
    assert cells["touches_edge"].tolist() == [False, False, True]
    assert cells["c"].tolist() == [1] * 3
    np.testing.assert_allclose(cells[["y", "x"]][:2], [(30, 35), (75, 100)], atol=0.3)
    np.testing.assert_allclose(cells["y_physical"], cells["y"] / 2)
    np.testing.assert_allclose(cells["physical_size"][:2], np.pi * 7.5**2, rtol=0.1)
    assert (found.spots["cell"] == 0).sum() == 4


def test_intensities_are_means_of_each_channels_pixels(scene, found):
    for row in found.cells.itertuples():
        means = scene[:, found.labels == row.cell].mean(1)
        assert (row.mean_intensity_c0, row.mean_intensity_c1) == pytest.approx(tuple(means))


def test_grown_nuclei_count_inside_and_outside(scene, found):
    grown = tabulate(GROWN, found.results, scene)
    cells = from_the_top(grown)
    assert cells["nuclear_count"].tolist() == [3, 1, 0]
    assert cells["cytoplasmic_count"].tolist() == [1, 2, 0]
    assert cells["count"].tolist() == [4, 3, 0]
    assert cells["nuclear_size"].tolist() == from_the_top(found)["cell_size"].tolist()
    np.testing.assert_allclose(cells["physical_size"][:2], np.pi * 12.5**2, rtol=0.08)
    np.testing.assert_allclose(
        cells["nuclear_net_intensity"] + cells["cytoplasmic_net_intensity"], cells["net_intensity"]
    )
    assert grown.spots["in_nucleus"].sum() == 4


def test_given_cells_keep_their_labels_and_may_lack_a_nucleus(scene, found):
    labels = np.zeros(scene.shape[1:], np.uint32)
    labels[5:50, 10:65], labels[3:20, 115:135] = 70_000, 9
    cells = tabulate(GROWN.replace(grow=None), found.results, scene, labels).cells
    assert cells[["cell", "count", "nuclear_count"]].to_numpy().tolist() == [[9, 1, 0], [70_000, 4, 3]]
    assert cells["nuclear_mean_net_intensity"].isna().tolist() == [True, False]


def test_one_of_our_results_serves_as_cells(scene, found):
    again = measure_cells(scene[1], cells=found.results["nuclei"])
    assert from_the_top(again)["count"].tolist() == [3, 1, 0]


def test_lazy_results_read_in_slabs_give_the_same_tables(scene, found, monkeypatch):
    whole = tabulate(GROWN, found.results, scene)
    lazy = {
        name: one.replace(candidates=da.from_array(one.candidates, 50), median=da.from_array(one.median, 50))
        for name, one in found.results.items()
    }
    monkeypatch.setattr(outlines, "_SLAB_PIXELS", 4000)
    in_slabs = tabulate(GROWN, lazy, da.from_array(scene, 64))
    assert isinstance(in_slabs.labels, da.Array)
    pd.testing.assert_frame_equal(in_slabs.cells, whole.cells)


def test_each_frame_has_its_own_rows_in_any_axis_order(scene):
    movie = np.moveaxis(np.array([scene, scene[:, :, ::-1]]), 1, -1)
    found = measure_cells(movie, axes="TYXC", nuclei=0, grow=10, frame_interval=30)
    cells = found.cells.sort_values(["t", "y"])
    assert found.labels.shape == movie.shape[:-1]
    assert cells["count"].tolist() == [4, 3, 0] * 2
    assert cells["t_physical"].tolist() == [0] * 3 + [30] * 3
    np.testing.assert_allclose(cells["x"][3:], 139 - cells["x"][:3], atol=0.3)


@pytest.fixture(scope="module")
def stack():
    """ZCYX, with voxels twice as deep as wide: a ball with two puncta, and a third above it."""
    z, y, x = np.ogrid[:22, :56, :56]
    ball = (2 * z - 18) ** 2 + (y - 28) ** 2 + (x - 28) ** 2 <= 12**2
    points = [(9, 24, 24), (8, 32, 31), (18, 28, 28)]
    light = sum(np.exp(-((z - c) ** 2 + (y - b) ** 2 + (x - a) ** 2) / 3) for c, b, a in points)
    return np.random.default_rng(1).poisson(np.stack([20 + 150 * ball, 20 + 300 * light], 1))


def test_in_a_stack_nuclei_are_volumes_and_outlines_in_a_plane_reach_through_it(stack):
    recipe = Recipe(axes="ZCYX", nuclei=0, spacing=(2, 1, 1))
    found = measure_cells(stack, recipe)
    (cell,) = found.cells.itertuples()
    assert (cell.count, cell.touches_edge) == (2, False)
    assert (cell.z_physical, cell.physical_size) == pytest.approx((18, 4 / 3 * np.pi * 12**3), rel=0.1)
    outline = np.pad(np.ones((40, 40), int), 8)
    flat = tabulate(recipe, found.results, stack, outline).cells
    assert flat[["count", "nuclear_count", "physical_size"]].to_numpy().tolist() == [[3, 2, 1600]]
    assert "z" not in flat and not flat["touches_edge"].any()


def test_a_cell_that_the_mask_cuts_is_marked_and_not_read_there(scene):
    mask, spoilt = np.ones(scene.shape[1:], bool), scene.copy()
    mask[:, 120:], spoilt[:, :, 120:] = False, 60_000
    cells = from_the_top(measure_cells(spoilt, GROWN, mask=mask))
    assert cells["touches_edge"].tolist() == [False, True, True]
    assert cells["mean_intensity_c0"].max() < 170


def test_a_channel_may_hold_regions(scene):
    found = measure_cells(scene[[0, 0]], axes="CYX", nuclei=0, channels={1: Settings(kind="regions")})
    assert found.cells["count"].tolist() == [1, 1, 1]


def test_no_nuclei_and_no_spots_give_tables_and_say_so(scene, found):
    blank = np.random.default_rng(2).poisson(20, scene.shape[1:])
    empty = measure_cells(np.array([blank, scene[1], blank]), GROWN, colocalise=(1, 2))
    assert empty.cells.empty and set(found.cells) <= set(empty.cells)
    assert "No nuclei" in repr(empty) and "No spots were found in channel 2" in repr(empty)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": "CYX", "nuclei": 0, "spots": [2]}, "needs channel 2.*has 2 channels"),
        ({"nuclei": 0}, "has 1 channel.*name it C"),
        ({"axes": "CYX", "spots": [1]}, "no cells to count in"),
        ({"axes": "CYX", "spots": [1], "cells": np.ones((7, 9))}, r"cells has shape \(7, 9\)"),
        ({"axes": "CYX", "nuclei": 0, "grow": 2, "cells": np.ones((120, 140))}, "not both"),
    ],
)
def test_bad_input_is_named(scene, options, message):
    with pytest.raises(ValueError, match=message):
        measure_cells(scene, **options)
