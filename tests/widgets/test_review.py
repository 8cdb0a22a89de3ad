"""Looking at a result, correcting it, and leaving with it."""

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication

from napari_ubn_spots import load_result


@pytest.fixture
def viewer(make_napari_viewer):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    return viewer


@pytest.fixture
def spots(viewer, dock, discs, run):
    """The Labels layer of four discs, whose probabilities are then set to range from sure to unlikely."""
    viewer.add_image(discs, name="discs", scale=(0.5, 0.5), translate=(100, 0))
    labels = run(dock).table["label"]
    with dock.controller.shown.changing() as review:
        given = pd.Series([1.0, 0.9, 0.55, 0.3], labels)
        review.annotate({"probability": review.result.candidate_table["label"].map(given).fillna(0)})
    return viewer.layers["discs spots"]


@pytest.fixture
def canvas(viewer):
    return viewer.window._qt_viewer.canvas.native


def click(qtbot, viewer, canvas, world):
    camera = viewer.scene.camera
    y, x = (np.subtract(world, camera.center[-2:]) * camera.zoom + np.divide(viewer.canvas.size, 2)).round()
    qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=QPoint(int(x), int(y)))


def shown(layer):
    labels = np.unique(layer.data)[1:].tolist()
    assert layer.features["label"].tolist() == labels
    return labels


def test_the_dock_fits_a_small_screen_and_shows_review_only_with_a_result(viewer, dock, discs, run, qtbot):
    viewer.add_image(discs)
    assert not dock.tabs.isVisible() and not dock.threshold.isVisible()
    run(dock)
    for tab in range(dock.tabs.count()):
        dock.tabs.setCurrentIndex(tab)
        qtbot.wait(20)
        assert dock.tabs.isVisible() and dock.widget().height() <= dock.viewport().height()
        assert dock.widget().width() <= dock.viewport().width()
    assert viewer.window.geometry()[2:] == (1366, 768) and viewer.canvas.size[1] > 600


def test_hovering_shows_a_spots_own_row(dock, spots):
    dock.browser.choose(1)
    dock.browser.decide("rejected")  # so that no label is its row's number
    for row in dock.controller.result.table.itertuples():
        status = spots.get_status(spots.data_to_world((row.y, row.x)), world=True)["coordinates"]
        assert f"label: {row.label}," in status and f"size: {row.size}," in status


def test_threshold_and_size_limits_never_refit(dock, spots):
    median, sizes = dock.controller.result.median, dock.controller.result.candidate_table["size"]
    dock.form["min_probability"].value = 0.2
    assert shown(spots) == [1, 2, 3, 4] and dock.threshold.histogram.counts[1:].sum() == 4
    dock.form["min_size"].value = str(sizes[:4].max())
    assert shown(spots) == [sizes[:4].idxmax() + 1] and dock.threshold.count.text().startswith("1 spot,")
    assert dock.controller.result.median is median and not dock.run_bar.busy


def test_keys_go_through_the_doubtful_spots(viewer, dock, spots, canvas, qtbot):
    qtbot.keyClick(canvas, "n")
    row = dock.controller.result.candidate_table.iloc[2]
    assert dock.browser.label == 3
    assert viewer.scene.camera.center[-2:] == pytest.approx(spots.data_to_world((row.y, row.x)))
    qtbot.keyClick(canvas, "r")
    assert shown(spots) == [1, 2] and dock.browser.label == 4
    qtbot.keyClick(dock.browser.table, "y")
    assert shown(spots) == [1, 2, 4] and dock.browser.label == 2
    qtbot.keyClick(canvas, "z", Qt.KeyboardModifier.ControlModifier)
    qtbot.keyClick(canvas, "u")
    assert shown(spots) == [1, 2, 3] and dock.browser.label == 3
    assert viewer.layers.selection.active is spots


def test_the_table_sorts_and_is_linked_both_ways(viewer, dock, spots, canvas, qtbot):
    table = dock.browser.table
    table.sortByColumn(table.frame.columns.get_loc("probability"), Qt.SortOrder.AscendingOrder)
    assert table.frame["label"].tolist() == [3, 2, 1]
    sure = table.frame.iloc[2]
    click(qtbot, viewer, canvas, spots.data_to_world((sure.y, sure.x)))
    assert table.currentIndex().row() == 2
    table.selectRow(0)
    assert spots.selected_label == 3 == spots.get_value(viewer.scene.camera.center[-2:], world=True)
    qtbot.keyClick(table, "c", Qt.KeyboardModifier.ControlModifier)
    assert QApplication.clipboard().text().splitlines()[1].startswith("3\t0.55\t")


def test_the_brush_makes_a_measured_spot_and_stays_in_hand(viewer, dock, spots, canvas, qtbot):
    viewer.reset_view()
    spots.mode = "paint"
    click(qtbot, viewer, canvas, spots.data_to_world((65, 90)))
    qtbot.waitUntil(lambda: len(spots.features) == 4)
    row = spots.features.iloc[-1]
    assert row["manual"] and (row["y"], row["x"]) == pytest.approx((65, 90), abs=1)
    assert spots.mode == "paint" and spots.selected_label == row["label"] == spots.data[65, 90]


def test_the_profile_follows_rows_columns_and_lines(viewer, dock, spots, discs, qtbot, choose_path, tmp_path):
    panel = dock.profile

    def shows(data):
        qtbot.waitUntil(lambda: panel.profile is not None and np.array_equal(panel.profile["data"], data))

    viewer.reset_view()
    dock.tabs.setCurrentWidget(panel)
    qtbot.waitUntil(lambda: panel.profile is not None)
    panel.index.value = 20
    shows(discs[20])
    panel.along.value = "column"
    shows(discs[:, 20])
    panel.along.value = "drawn line"
    viewer.layers["profile line"].add_lines([[[0, 0], [50, 50]]])
    shows(discs.diagonal()[:51])
    assert [text.get_text() for text in panel.plot.axes.get_legend().get_texts()] == [
        "data",
        "95%",
        "80%",
        "median",
    ]
    dark = panel.plot.figure.get_facecolor()
    viewer.theme = "light"
    assert sum(panel.plot.figure.get_facecolor()) > sum(dark)
    choose_path(tmp_path / "profile.svg")
    panel.save_button.click()
    assert "<svg" in (tmp_path / "profile.svg").read_text()


def test_robustness_joins_the_table_and_is_plotted(dock, spots, finish):
    dock.measure.robustness_button.click()
    finish(dock.run_bar)
    assert spots.features["robustness"].tolist() == [1, 1, 1]
    assert (
        dock.measure.plot.axes.lines[0].get_ydata().tolist() == [4] * 5
        and len(dock.measure.plot.axes.lines) == 4
    )


def test_preview_follows_the_settings_and_a_rectangle(viewer, dock, discs, qtbot, finish):
    finish(dock.warming)
    viewer.add_image(discs, name="discs", scale=(2, 2))
    viewer.reset_view()

    def says(text):
        qtbot.waitUntil(lambda: dock.preview.note.text() == text, timeout=20_000)

    dock.preview.switch.value = True
    says("4 spots in 90 x 130 pixels")
    dock.form["noise"].value = "1000"
    says("0 spots in 90 x 130 pixels")
    dock.form["noise"].value = ""
    dock.preview.area.value = viewer.add_shapes([[[10, 80], [70, 160]]], shape_type="rectangle")
    says("1 spot in 31 x 41 pixels")
    assert viewer.layers["discs preview"].get_value((40, 120), world=True) > 0
    dock.form["min_size"].value = "1000"
    assert not viewer.layers["discs preview"].data.any()
    dock.preview.switch.value = False
    assert len(viewer.layers) == 2


def test_puncta_are_rings_that_can_be_edited_and_counted_in_cells(
    viewer, dock, run, qtbot, finish, choose_path, tmp_path
):
    viewer.open_sample("napari-ubn-spots", "puncta")
    found, points = run(dock).table, viewer.layers["puncta points"]
    assert np.array_equal(points.data, found[["y", "x"]]) and points.features.equals(found)
    assert not points.face_color[:, 3].any() and viewer.layers.selection.active is points

    points.features = points.features.assign(mine=found["label"] * 2)
    points.border_color = ["yellow"] * (len(found) - 1) + ["red"]
    for threshold in (1, 0.5):  # what others put on the layer comes back with its spot
        dock.form["min_probability"].value = threshold
    assert points.features["mine"].tolist() == (found["label"] * 2).tolist()
    assert np.flatnonzero(points.border_color[:, 1] == 0).tolist() == [len(found) - 1]
    points.selected_data = {0}
    assert dock.browser.label == found["label"][0]
    points.remove_selected()
    qtbot.waitUntil(lambda: dock.controller.result.candidate_table["decision"].any())
    points.add([5.0, 6.0])
    qtbot.waitUntil(lambda: points.features["manual"].any())
    dock.form["min_probability"].value = 0.8
    assert points.data[-1] == pytest.approx([5, 6], abs=2)
    assert found["label"][0] not in points.features["label"].tolist()
    assert (points.features["mine"] == points.features["label"] * 2)[:-1].all()
    mask = viewer.layers["puncta spots"]
    mask.visible = True
    assert mask.features["index"].tolist() == points.features["label"].tolist()

    dock.measure.count_button.click()
    finish(dock.run_bar)
    choose_path(tmp_path / "cells.csv")
    dock.saving.buttons["Export cells…"].click()
    finish(dock.run_bar)
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert (
        cells["count"].tolist() == np.bincount(points.features["cell"], minlength=len(cells) + 1)[1:].tolist()
    )
    assert cells["count"][0] == 0 < cells["count"][1:].min()


def test_a_review_goes_on_after_the_dock_was_closed(viewer, dock, spots, open_widget, tmp_path):
    viewer.window.remove_dock_widget(dock.parent())
    assert not spots.keymap
    spots.paint((70, 100), 30)
    viewer.layers.save(str(tmp_path / "closed.ubnspots"))
    assert load_result(tmp_path / "closed.ubnspots").table["label"].tolist() == [1, 2, 3, 30]
    assert open_widget(viewer, "Detect spots").dock.controller.result.table["label"].tolist() == [1, 2, 3, 30]


def test_a_duplicate_is_the_users_own_and_a_damaged_file_is_named(viewer, dock, spots, tmp_path):
    from napari.layers._layer_actions import _duplicate_layer

    _duplicate_layer(viewer.layers)
    copy = viewer.layers["discs spots copy"]
    dock.form["min_probability"].value = 1
    assert copy.data.max() == 3 and shown(spots) == [1]
    with pytest.raises(RuntimeError, match="one result"):
        viewer.layers.save(str(tmp_path / "copy.ubnspots"), selected=True, plugin="napari-ubn-spots")
    (tmp_path / "cut.ubnspots").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"cut\.ubnspots is damaged"):
        viewer.open(tmp_path / "cut.ubnspots", plugin="napari-ubn-spots")


def test_the_whole_way(
    viewer, dock, discs, make_napari_viewer, open_widget, run, finish, qtbot, choose_path, tmp_path
):
    image = tmp_path / "=discs.tif"
    tifffile.imwrite(image, discs.astype("f4"), imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    viewer.open(image)[0].translate = 30, 40
    viewer.reset_view()
    dock.preview.switch.value = True
    qtbot.waitUntil(lambda: dock.preview.latest is not None, timeout=240_000)
    previewed = viewer.layers["=discs preview"].data
    assert np.array_equal(run(dock).labels > 0, previewed > 0)
    spots = viewer.layers["=discs spots"]
    dock.browser.table.selectRow(1)
    dock.browser.buttons["Reject"].click()
    spots.paint((70, 100), 30)
    dock.form["min_probability"].value = 0.8
    assert shown(spots) == [1, 3, 4, 30]

    def save(dock, button, name):
        choose_path(tmp_path / name)
        dock.saving.buttons[button].click()
        finish(dock.run_bar)
        return tmp_path / name

    save(dock, "Export images…", image.name)
    assert "not overwritten" in dock.run_bar.status.text()
    saved, before = save(dock, "Save result…", "review.ubnspots"), dock.controller.result
    second = make_napari_viewer()
    second.open(saved, plugin=None)  # as a drop on the window does
    again = open_widget(second, "Detect spots").dock
    assert {layer.name for layer in second.layers} == {layer.name for layer in viewer.layers} - {
        "current spot"
    }
    for layer in second.layers:
        assert np.array_equal(layer.data, viewer.layers[layer.name].data) and layer.translate.tolist() == [
            30,
            40,
        ]
    pd.testing.assert_frame_equal(again.controller.result.candidate_table, before.candidate_table)
    assert again.controller.result.settings == before.settings and again.form["min_probability"].value == 0.8
    assert again.inputs.reading.text() == dock.inputs.reading.text()

    screen = again.browser.table.frame
    exported = pd.read_csv(save(again, "Export spots…", "spots.csv"), keep_default_na=False)
    pd.testing.assert_frame_equal(exported[screen.columns], screen, check_dtype=False)
    with tifffile.TiffFile(save(again, "Export images…", "images.ome.tif")) as file:
        assert any(np.array_equal(series.asarray(), spots.data) for series in file.series)
    assert np.array_equal(tifffile.imread(save(again, "Export labels…", "labels.tif")), spots.data)
    assert len(roifile.roiread(save(again, "Export ROIs…", "rois.zip"))) == 4

    second.layers["=discs spots"].paint((45, 70), 31)
    qtbot.waitUntil(lambda: len(again.controller.result.table) == 5)
