"""The Analyse spots dock, on a real viewer."""

import threading

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_ubn_spots.analysis.recipe import Recipe
from napari_ubn_spots.files.settings import load_settings
from napari_ubn_spots.samples import foci_image
from napari_ubn_spots.widgets.detect.results import ViewerResults


@pytest.fixture
def analyse(viewer, open_widget):
    return open_widget(viewer, "Analyse spots").dock


@pytest.fixture
def press(analyse, finish):
    def run():
        analyse.run_bar.run_button.click()
        finish(analyse)
        assert analyse.found is not None, analyse.run_bar.status.text()
        return analyse.found

    return run


@pytest.fixture
def image():
    return foci_image()[:, :150, :170]


def texts(analyse):
    return set(analyse.marks.layer("counts").text.values)


def test_one_run_gives_the_table_and_corrections_update_it(
    viewer, analyse, press, finish, image, tmp_path, choose_path
):
    layer = viewer.add_image(image, axis_labels=("c", "y", "x"), scale=(1, 0.2, 0.2), translate=(0, 50, 70))
    found = press()
    assert len(found.cells) >= 3 and viewer.dims.point[0] == 1
    assert texts(analyse) == {f"#{row.cell}: {row.count}" for row in found.cells.itertuples()}
    assert analyse.marks.layer("cells").data.shape == image.shape

    row = int(analyse.cells.table.frame["count"].argmax())
    cell = analyse.cells.table.frame.iloc[row]
    analyse.cells.table.selectRow(row)
    np.testing.assert_allclose(viewer.scene.camera.center[1:], (50 + cell["y"] / 5, 70 + cell["x"] / 5))

    nuclei, spots = (shown.main_layer for shown in ViewerResults.of(viewer).made_from(layer))
    doomed = found.spots.query(f"cell == {cell['cell']}")["label"].iloc[0]
    spots.selected_data = set(np.flatnonzero(spots.features["label"] == doomed))
    spots.remove_selected()
    choose_path(tmp_path / "cells.csv")
    analyse.cells.buttons["Export cells…"].click()
    finish(analyse)
    assert f"#{cell['cell']}: {cell['count'] - 1}" in texts(analyse)
    assert pd.read_csv(tmp_path / "cells.csv")["count"].sum() == found.cells["count"].sum() - 1

    layers = list(viewer.layers)
    assert press().cells["count"].sum() == found.cells["count"].sum() - 1  # Run keeps the correction
    assert list(viewer.layers) == layers

    nuclei.data = np.where(nuclei.data == cell["cell"], 0, nuclei.data)
    ViewerResults.of(viewer).showing(nuclei).pull()
    finish(analyse)
    assert set(analyse.cells.table.frame["cell"]) == set(found.cells["cell"]) - {cell["cell"]}


def test_layers_are_channels_and_the_recipe_goes_to_a_file_and_back(
    viewer, analyse, press, finish, image, tmp_path, choose_path
):
    foci, _ = viewer.add_image(image[::-1], channel_axis=0, name=["H2AX", "DAPI"])
    assert [role.value for role in analyse.choices.roles.values()] == ["puncta", "nuclei"]
    plain = press()
    assert plain.cells["mean_intensity_c1"].min() > plain.cells["mean_intensity_c0"].max()
    viewer.layers.move(viewer.layers.index(foci), len(viewer.layers))
    analyse.choices.form["grow"].value = "4"
    with ViewerResults.of(viewer).made_from(foci)[0].changing() as review:
        review.select(min_probability=0.8)
    finish(analyse)
    assert analyse.found.cells["nuclear_size"].tolist() == plain.cells["cell_size"].tolist()
    assert (analyse.marks.layer("cells").data > 0).sum() == analyse.found.cells["cell_size"].sum()

    choose_path(tmp_path / "cells.tif")
    analyse.cells.buttons["Export masks…"].click()
    finish(analyse)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "cells.tif"), analyse.found.labels)

    choose_path(tmp_path / "recipe.json")
    analyse.settings_files.save_button.click()
    recipe = load_settings(tmp_path / "recipe.json", Recipe)
    assert (recipe.nuclei, recipe.grow, recipe.spot_settings(0).min_probability) == (1, 4, 0.8)
    viewer.layers.clear()
    finish(analyse)
    assert analyse.found is None and not len(viewer.layers)
    analyse.choices.form["grow"].value = ""
    viewer.add_image(image[::-1], channel_axis=0)
    analyse.settings_files.load_button.click()
    again = press()
    assert again.results["c0"].settings.min_probability == 0.8
    assert again.cells["nuclear_size"].tolist() == plain.cells["cell_size"].tolist()


def test_two_colours_give_a_layer_of_pairs_and_a_plot(viewer, analyse, press, finish, tmp_path, choose_path):
    viewer.open_sample("napari-ubn-spots", "two_colours")
    pairs = press().pairs
    assert pairs.fraction_lower < 0.4 < pairs.fraction_upper
    assert "have a partner" in analyse.pairs.note.text()
    assert len(analyse.pairs.plot.axes.patches) == len(pairs.distances)
    likely, layer = pairs.table.query("probability >= 0.5"), analyse.marks.layer("pairs")
    np.testing.assert_allclose(layer.data, likely[["y_a", "x_a"]], atol=2)
    assert layer.scale.tolist() == [0.1, 0.1]
    choose_path(tmp_path / "plot.svg")
    analyse.pairs.buttons["Save plot…"].click()
    finish(analyse)
    assert "µm" in (tmp_path / "plot.svg").read_text("utf-8")

    cells = viewer.layers["cells"]
    cells.data = np.where(cells.data == 1, 0, cells.data)
    finish(analyse)
    assert 1 not in set(analyse.found.cells["cell"]) and 0 < len(layer.data) < len(likely)
    analyse.choices.pair.native.setCurrentIndex(0)
    finish(analyse)
    assert analyse.marks.layer("pairs") is None


def test_the_counts_follow_the_frame_in_view(viewer, analyse, press, qtbot, image):
    viewer.add_image(np.array([image[:, :90, :90], image[:, 60:, 80:]]), axis_labels=("t", "c", "y", "x"))
    cells = press().cells
    for t in (0, 1):
        viewer.dims.set_point(0, t)
        wanted = {f"#{row.cell}: {row.count}" for row in cells[cells["t"] == t].itertuples()}
        assert wanted
        qtbot.waitUntil(lambda wanted=wanted: texts(analyse) == wanted, timeout=60_000)


def test_what_is_in_the_way_is_said(viewer, analyse, press, image):
    assert analyse.run_bar.status.text() == "Open an image first."
    viewer.add_image(
        np.array([np.random.default_rng(0).poisson(50, image.shape[1:]), image[1]]),
        axis_labels=("c", "y", "x"),
    )
    analyse.choices.roles[1].value = "not used"
    assert not analyse.run_bar.run_button.isEnabled() and "which channel" in analyse.run_bar.status.text()
    analyse.choices.roles[1].value = "puncta"
    assert press().cells.empty
    assert "No nuclei were found" in analyse.run_bar.status.text()


def test_a_folder_is_run_cancelled_and_compared(viewer, analyse, finish, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_ubn_spots.widgets.common.dialogs.folder_to_open", lambda *_: tmp_path)
    folder = analyse.folder
    assert analyse.tabs.currentWidget() is folder
    folder.sample_button.click()
    for path in tmp_path.rglob("field2.tif"):  # half the images will do
        path.unlink()
    folder.run_bar.run_button.click()
    assert folder.run_bar.busy, folder.run_bar.status.text()
    folder.run_bar.cancel_button.click()
    for job in threading.enumerate():
        if job.name == "ubn-spots-job":
            job.join()
    assert folder.outcome is None and not list(tmp_path.rglob("index.html"))

    folder.run_bar.run_button.click()
    finish(folder.run_bar)
    assert "6 of 6 images" in folder.run_bar.status.text()
    treated = folder.outcome.comparisons[0].effects.loc["treated"]
    assert treated["ratio_lower"] < 2 < treated["ratio_upper"] and treated["replicates"] == 3
    assert "times control" in folder.answer.text() and folder.plot.axes.collections
    assert "one calibration for all images" in folder.outcome.page.read_text("utf-8")


def test_in_a_stack_a_row_goes_to_its_slice_and_the_pairs_tab_copes_with_regions(
    viewer, analyse, press, finish
):
    z, y, x = np.ogrid[:24, :48, :48]
    ball = (z - 16) ** 2 * 4 + (y - 24) ** 2 + (x - 24) ** 2 <= 10**2
    light = np.exp(-((z - 16) ** 2 + (y - 22) ** 2 + (x - 25) ** 2) / 3)
    stack = np.random.default_rng(1).poisson(np.stack([20 + 150 * ball, 20 + 300 * light], 1))
    viewer.add_image(stack, axis_labels=("z", "c", "y", "x"), scale=(2, 1, 1, 1))
    viewer.dims.set_point(0, 0)
    (cell,) = press().cells["cell"]
    assert not len(analyse.marks.layer("counts").data)
    analyse.cells.table.selectRow(0)
    analyse.marks.write_counts()
    assert viewer.dims.point[:2] == (32, 1) and texts(analyse) == {f"#{cell}: 1"}
    analyse.choices.roles[0].value = "regions"
    analyse.choices.pair.value = (1, 0)
    finish(analyse)
    assert analyse.found.pairs.near == 1 and analyse.marks.layer("counts") is None
    assert analyse.pairs.plot.axes.get_ylabel() == "spots on regions"
