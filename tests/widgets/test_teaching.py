"""Teach, the gallery, and the tools that mend an outline."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from scipy import ndimage
from skimage import draw

from napari_ubn_spots.cli import main

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def viewer(recovery_folder, make_napari_viewer):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    return viewer


@pytest.fixture
def canvas(viewer):
    return viewer.window._qt_viewer.canvas.native


def two_sizes(seed):
    """Twenty large discs above twenty small ones."""
    rng, image = np.random.default_rng(seed), np.zeros((128, 320))
    for y, x in np.mgrid[16:128:32, 16:320:32].reshape(2, -1).T:
        image[draw.disk((y, x), rng.uniform(0.9, 1.1) * (10 if y < 64 else 6))] = 8
    return (ndimage.gaussian_filter(image, 0.7) + rng.normal(size=image.shape)).astype("f4")


def answer(dock, qtbot, canvas, times):
    """As a user who wants only the large discs. Returns the names of the images that were asked about."""
    names = set()
    for _ in range(times):
        names.add(dock.controller.result.name)
        row = dock.controller.shown.link.review.row(dock.browser.label).iloc[0]
        qtbot.keyClick(canvas, "y" if row["size"] > 220 else "r")
    return names


def on_screen(viewer, world):
    camera = viewer.scene.camera
    y, x = np.subtract(world, camera.center[-2:]) * camera.zoom + np.divide(viewer.canvas.size, 2)
    return QPoint(round(x), round(y))


def test_run_teach_save_the_settings_and_run_a_folder(
    viewer, dock, run, qtbot, canvas, choose_path, tmp_path
):
    other, image = viewer.add_image(two_sizes(9), name="other"), viewer.add_image(two_sizes(0), name="first")
    contrast = image.contrast_limits
    assert not dock.teaching.isVisible() and len(run(dock).table) == 40
    dock.teaching.teach_button.click()
    assert image.contrast_limits != contrast and not other.visible
    answer(dock, qtbot, canvas, 20)
    assert dock.widget().height() <= dock.viewport().height()
    assert dock.browser.buttons["Reject"].text() == "No (R)"
    dock.teaching.teach_button.click()
    assert dock.browser.buttons["Reject"].text() == "Reject (R)"
    assert image.contrast_limits == contrast and other.visible
    assert not viewer.layers["first spots"].data[64:].any() and dock.threshold.count.text().startswith(
        "20 spots"
    )

    choose_path(tmp_path / "taught.json")
    dock.settings_files.save_button.click()
    (tmp_path / "in").mkdir()
    for seed in (1, 2):
        tifffile.imwrite(tmp_path / "in" / f"{seed}.tif", two_sizes(seed))
    command = ["detect", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "-q"]
    assert main([*command, "--settings", str(tmp_path / "taught.json")]) == 0
    spots = pd.read_csv(tmp_path / "out" / "spots.csv")
    assert len(spots) == 40 and spots["y"].max() < 64

    viewer.layers.selection.active = other
    assert dock.teaching.note.text() == "A lesson of 20 answers applies." and len(run(dock).table) == 20
    dock.teaching.forget_button.click()
    assert len(dock.controller.result.table) == 40 and dock.form.settings().lesson is None


def test_questions_range_over_open_images_and_can_be_skipped_undone_and_forgotten(
    viewer, dock, run, qtbot, canvas
):
    for seed in (0, 1):
        viewer.add_image(two_sizes(seed), name=f"image{seed}")
        run(dock)
    dock.teaching.scope.value = "all open images"
    dock.teaching.teach_button.click()
    first = dock.controller.result.name, dock.browser.label
    qtbot.keyClick(canvas, "n")
    assert (dock.controller.result.name, dock.browser.label) != first
    assert answer(dock, qtbot, canvas, 12) == {"image0", "image1"}
    before = dock.form.settings().lesson, dock.controller.result.name, dock.browser.label
    answer(dock, qtbot, canvas, 3)
    for _ in range(3):
        qtbot.keyClick(canvas, "u")
    assert (dock.form.settings().lesson, dock.controller.result.name, dock.browser.label) == before
    dock.teaching.forget_button.click()
    for shown in dock.controller.results.all:
        assert (
            len(shown.main_layer.features) == 40 and shown.main_layer.visible and not shown.holds_users_work
        )


def test_a_batchs_folder_is_taught_and_takes_the_lesson_without_a_fit(
    viewer, dock, finish, qtbot, canvas, choose_path, monkeypatch, tmp_path
):
    for seed in (0, 1):
        tifffile.imwrite(tmp_path / f"{seed}.tif", two_sizes(seed))
    command = ["detect", str(tmp_path / "0.tif"), str(tmp_path / "1.tif"), "-o", str(tmp_path / "out"), "-q"]
    assert main(command) == 0
    monkeypatch.setattr("napari_ubn_spots.widgets.common.dialogs.folder_to_open", lambda _: tmp_path / "out")
    dock.teaching.folder_button.click()
    finish(dock.run_bar)
    assert len(answer(dock, qtbot, canvas, 14)) == 2 and len(dock.controller.results.all) == 1
    choose_path(tmp_path / "taught.json")
    dock.settings_files.save_button.click()
    monkeypatch.setattr("napari_ubn_spots.detect.frame.prepare_frame", None)  # a fit would fail
    assert main([*command, "--settings", str(tmp_path / "taught.json")]) == 0
    assert pd.read_csv(tmp_path / "out" / "summary.csv")["count"].tolist() == [20, 20]


def test_the_gallery_orders_marks_the_cut_and_flips(viewer, dock, discs, run, qtbot):
    viewer.add_image(discs, name="discs")
    labels = run(dock).table["label"]
    with dock.controller.shown.changing() as review:
        given = pd.Series([0.55, 0.3, 1.0, 0.9], labels)
        review.annotate({"probability": review.result.candidate_table["label"].map(given).fillna(0)})
    dock.tabs.setCurrentWidget(dock.gallery)
    tiles, view = dock.gallery.tiles, dock.gallery.view
    assert [tiles.value(tiles.index(k), "label") for k in range(4)] == [3, 4, 1, 2] and tiles.cut == 3
    picture = tiles.picture(tiles.index(3))
    assert picture.pixelColor(24, 24).lightness() > picture.pixelColor(1, 1).lightness() + 60
    for kept in ([1, 2, 3, 4], [1, 3, 4]):
        qtbot.mouseClick(view.viewport(), LEFT, pos=view.visualRect(tiles.index(3)).center())
        assert dock.controller.result.table["label"].tolist() == kept
    assert viewer.layers["discs spots"].selected_label == dock.browser.label == 2


@pytest.mark.parametrize("how", ["click", "line"])
def test_a_spot_is_split_without_losing_a_pixel(viewer, dock, discs, run, qtbot, canvas, how):
    viewer.add_image(discs, name="discs")
    run(dock)
    spots = viewer.layers["discs spots"]
    for x in (80, 96):
        spots.data[draw.disk((65, x), 10)] = 900
    dock.controller.shown.pull()
    viewer.reset_view()
    before, centre = spots.data > 0, viewer.scene.camera.center
    qtbot.keyClick(canvas, "k")
    start, end = (on_screen(viewer, (y, 88)) for y in ((66, 66) if how == "click" else (50, 80)))
    qtbot.mousePress(canvas, LEFT, pos=start)
    for share in (0.5, 1) if how == "line" else ():
        qtbot.wait(30)
        qtbot.mouseMove(canvas, start + (end - start) * share)
    qtbot.mouseRelease(canvas, LEFT, pos=end)
    assert np.array_equal(spots.data > 0, before) and viewer.scene.camera.center == centre
    assert sorted(spots.features["x"][-2:]) == pytest.approx([80, 96], abs=1) and spots.mouse_pan
    qtbot.keyClick(canvas, "u")
    assert spots.data[65, 80] == spots.data[65, 96] == 900


def test_next_goes_to_a_likely_merge_and_one_key_takes_its_other_reading(viewer, dock, run, qtbot, canvas):
    y, x = np.ogrid[-32:32, -40:40]
    pair = 8 * (np.hypot(y, abs(x) - 8) < 12) + np.random.default_rng(0).normal(size=(64, 80))
    viewer.add_image(pair, name="pair")
    count, spots = len(run(dock).table), viewer.layers["pair spots"]
    with dock.controller.shown.changing() as review:  # sure of the spot, but for its rival
        review.annotate({"probability": 1.0 * review.result.kept, "other_probability": 0.4})
    before = spots.data.copy()
    qtbot.keyClick(canvas, "n")
    assert "\nOr " in dock.browser.note.text() and dock.widget().height() <= dock.viewport().height()
    qtbot.keyClick(canvas, "o")
    assert {count, len(spots.features)} == {1, 2} and spots.features["manual"].all()
    qtbot.keyClick(canvas, "u")
    assert np.array_equal(spots.data, before)


def test_rings_have_their_channels_colour_and_show_in_every_lit_slice(viewer, dock, run):
    z, y, x = np.mgrid[-6:7, -20:20, -20:20]
    spot = 40 * np.exp(-(z**2 + y**2 + x**2) / 4.5)
    image = np.stack([spot, spot]) + np.random.default_rng(0).normal(size=(2, *spot.shape))
    dock.form["kind"].value = "puncta"
    viewer.add_image(image, name="two", axis_labels=tuple("czyx"))
    run(dock)
    viewer.add_image(image[0], name="third")
    run(dock)
    dock.form["min_size"].value = "100000"
    assert not len(viewer.layers["third rings"].data)
    dock.form["min_size"].value = ""
    colours = np.vstack([viewer.layers[f"{name} points"].border_color for name in ("two", "third")])
    assert len(np.unique(colours, axis=0)) == len(colours) == 3
    rings = viewer.layers["third rings"]
    assert {3, 4, 5, 7, 8, 9} <= set(rings.data[:, 0]) <= set(range(1, 12)) - {6}
    assert (rings.border_color == colours[2]).all()


def test_the_regression_takes_centres_and_rejects_its_outliers(viewer, dock, run, open_widget, finish, qtbot):
    image = two_sizes(0)
    image[draw.disk((112, 48), 4)] += 3
    image[draw.disk((112, 48), 8)] *= 3
    viewer.add_image(image, name="discs")
    found = run(dock).table
    odd = found["label"][found["brightness"].idxmax()]
    dock.measure.centres_button.click()
    regression = open_widget(viewer, "Outlier regression").dock
    qtbot.waitUntil(lambda: bool(viewer.window._qt_window.tabifiedDockWidgets(dock.parent().parent())))
    regression.choice.choose(["size"], "net_intensity")
    regression.form["log"].value = "both"
    regression.run_bar.run_button.click()
    finish(regression.run_bar)
    assert regression.view.plot.axes.get_xscale() == "log"
    qtbot.waitUntil(lambda: "outlier_probability" in dock.browser.table.frame)
    regression.reject_button.click()
    table = dock.controller.result.candidate_table.set_index("label")
    assert table["decision"][odd] == "rejected" and table["outlier_probability"][odd] > 0.5
    assert 37 <= len(viewer.layers["discs centres"].data) == len(dock.controller.result.table) < len(found)


def test_an_answer_and_its_lesson_redraw_the_layers_once(viewer, dock, run, qtbot, canvas):
    viewer.add_image(two_sizes(0), name="first")
    run(dock)
    dock.teaching.teach_button.click()
    lessons = []
    watch = dock.controller.changed.connect(lambda: lessons.append(dock.controller.result.settings.lesson))
    answer(dock, qtbot, canvas, 2)
    dock.controller.changed.disconnect(watch)
    assert [lesson.answers for lesson in lessons] == [1, 2]
    assert np.array_equal(viewer.layers["first spots"].data, dock.controller.result.labels)
