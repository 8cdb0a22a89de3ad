"""The Track spots dock, on a real viewer."""

import numpy as np
import pandas as pd
import pytest
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_move_callbacks, mouse_press_callbacks, mouse_release_callbacks

from napari_ubn_spots import detect_spots, save_result, track_spots
from napari_ubn_spots.samples import vesicles
from napari_ubn_spots.widgets.detect.results import ViewerResults


@pytest.fixture(scope="module")
def movie():
    """Two points that move right, at y = 12 and y = 36."""
    t, y, x = np.ogrid[:8, :48, :64]
    light = sum(np.exp(-((y - row) ** 2 + (x - 10 - pace * t) ** 2) / 4) for row, pace in [(12, 2), (36, 3)])
    return np.random.default_rng(0).normal(size=light.shape) + 30 * light


@pytest.fixture(scope="module")
def found(movie):
    return detect_spots(movie, kind="puncta", axes="TYX", spacing=0.5, frame_interval=2).replace(
        unit="µm", name="m"
    )


@pytest.fixture
def show(viewer, tmp_path):
    def open_saved(result):
        save_result(result, tmp_path / "m.ubnspots")
        viewer.open(tmp_path / "m.ubnspots", plugin="napari-ubn-spots")
        return ViewerResults.of(viewer).all[-1]

    return open_saved


@pytest.fixture
def track(viewer, open_widget, finish):
    """Open the dock, and press Run."""

    def press(run=True):
        dock = open_widget(viewer, "Track spots").dock
        if run:
            dock.run_bar.run_button.click()
            finish(dock.run_bar)
            assert dock.run_bar.status.text() == ""
        return dock

    return press


def lengths(dock):
    return dock.browser.table.frame["length"].tolist()


def click(viewer, dock, t, y, x, drag=0):
    """Press and release the mouse on a pixel of the movie."""
    viewer.dims.set_current_step(0, t)
    dock.showEvent(None)  # the test's window stays hidden
    event = read_only_mouse_event(
        type="mouse_press", position=(viewer.dims.point[0], y / 2, x / 2), pos=np.zeros(2)
    )
    mouse_press_callbacks(viewer, event)
    if drag:
        mouse_move_callbacks(viewer, read_only_mouse_event(type="mouse_move", pos=np.full(2, drag)))
    mouse_release_callbacks(viewer, read_only_mouse_event(type="mouse_release", pos=np.full(2, drag)))


def test_run_draws_tracks_on_the_image_and_links_table_viewer_and_plots(viewer, show, track, found, qtbot):
    show(found)
    dock = track()
    paths, browser = viewer.layers["m tracks"], dock.browser
    assert lengths(dock) == [8, 8] and "2 tracks" in dock.verdict.text()
    np.testing.assert_allclose(paths.data[-1], [2, 7, 36, 31], atol=0.3)
    assert paths.scale[1:].tolist() == [0.5, 0.5]

    browser.table.selectRow(1)
    assert viewer.layers["m chosen track"].data[:, 1] == pytest.approx(36, abs=0.3)
    assert viewer.scene.camera.center[-2:] == pytest.approx((18, 5), abs=0.2)
    time, intensity = browser.plots.plots["Intensity"].axes.lines[0].get_data()
    assert time[-1] == 14 and intensity == pytest.approx(30 * 4 * np.pi, rel=0.15)
    browser.plots.setCurrentIndex(1)
    assert browser.plots.plots["MSD"].axes.lines[0].get_ydata()[:2] == pytest.approx([2.25, 9], rel=0.1)
    browser.plots.setCurrentIndex(2)
    assert list(browser.plots.plots["Count"].axes.lines[0].get_ydata()) == [2] * 8

    click(viewer, dock, 3, 12, 16, drag=30)
    assert browser.table.currentIndex().row() == 1
    click(viewer, dock, 3, 12, 16)
    assert browser.table.currentIndex().row() == 0 and "frame 3" in browser.note.text()

    viewer.layers["m"].translate = (0, 5, 7)
    qtbot.waitUntil(lambda: paths.translate.tolist() == [0, 5, 7])


def test_cuts_and_joins_can_be_undone_and_are_saved_with_the_result(viewer, show, track, found, tmp_path):
    shown, dock = show(found), track()
    assert not shown.is_unsaved
    click(viewer, dock, 3, 12, 16)
    dock.browser.cut_button.click()
    assert lengths(dock) == [3, 8, 5] and shown.is_unsaved
    assert len(np.unique(viewer.layers["m tracks"].data[:, 0])) == 3
    dock.browser.join_button.click()
    click(viewer, dock, 1, 36, 13)
    assert lengths(dock) == [3, 7, 6]
    dock.buttons["Undo"].click()
    assert lengths(dock) == [3, 8, 5] == lengths(track())

    viewer.layers.save(str(tmp_path / "edited.ubnspots"), plugin="napari-ubn-spots")
    viewer.window.remove_dock_widget("all")
    viewer.layers.clear()
    viewer.open(tmp_path / "edited.ubnspots", plugin="napari-ubn-spots")
    assert lengths(track(run=False)) == [3, 8, 5] and "m tracks" in viewer.layers


def test_review_goes_to_the_least_sure_link(viewer, show, track, found):
    paths = track_spots(found)
    table, labels = paths.result.candidate_table, paths.table["label"]
    sure = table["label"].map({labels[5]: 0.8, labels[10]: 0.6}).fillna(table["link_probability"])
    show(paths.result.replace(candidate_table=table.assign(link_probability=sure)))
    dock = track(run=False)
    for frame, text in [(2, "60% sure"), (5, "80% sure")]:
        dock.browser.next_button.click()
        assert viewer.dims.current_step[0] == frame and text in dock.browser.note.text()
        dock.browser.keep_button.click()
    dock.browser.next_button.click()
    assert "Every link" in dock.run_bar.status.text() and lengths(dock) == [8, 8]


def test_spots_that_are_edited_afterwards_are_noticed(viewer, show, track, found, qtbot, tmp_path):
    shown, dock = show(found), track()
    shown.main_layer.add([4, 24, 50])
    qtbot.waitUntil(lambda: "have changed" in dock.verdict.text())
    assert lengths(dock) == [8, 8]
    save_result(shown.result, tmp_path / "added.ubnspots")
    assert lengths(track()) == [8, 8, 1] and "have changed" not in dock.verdict.text()
    viewer.layers.remove(shown.main_layer)
    for layer in shown.layers.values():
        viewer.layers.remove(layer)
    qtbot.waitUntil(lambda: [layer.name for layer in viewer.layers] == ["m"])


def test_tables_are_exported_and_a_track_feeds_the_regression(
    viewer, show, track, found, finish, open_widget, choose_path, tmp_path
):
    show(found)
    dock = track()
    for name, column, rows in [("tracks", "speed_physical", 2), ("spots", "track_id", 16), ("drift", "x", 8)]:
        choose_path(tmp_path / "table.csv")
        dock.buttons[f"Export {name}…"].click()
        finish(dock.run_bar)
        assert pd.read_csv(tmp_path / "table.csv")[column].count() == rows
    dock.buttons["Find outliers"].click()
    outliers = open_widget(viewer, "Outlier regression").dock
    assert (outliers.choice.predictors, outliers.choice.response) == (["t"], "net_intensity")
    outliers.run_bar.run_button.click()
    finish(outliers.run_bar)
    finish(outliers.warming)
    assert viewer.layers["m track 1"].features["outlier_probability"].count() == 8


@pytest.mark.parametrize("axes", ["CTYX", "TCYX", "TZYX", "TZCYX"])
def test_tracks_lie_on_their_spots_whatever_the_axes(viewer, show, track, movie, axes):
    image = movie
    for place, axis in enumerate(axes):
        if axis in "CZ":
            weights = [1, 1] if axis == "C" else [0.1, 0.6, 1, 0.6, 0.1]
            image = np.stack([image * weight for weight in weights], place)
    image = image + np.random.default_rng(1).normal(size=image.shape)
    show(detect_spots(image, kind="puncta", axes=axes, spacing=0.5).replace(name="m"))
    dock, paths = track(), viewer.layers["m tracks"]
    assert lengths(dock).count(8) == 2 * (1 + ("C" in axes))
    corners = paths.extent.world
    assert corners[1, -2:] == pytest.approx((18, 15.5), abs=1)
    assert corners[1, axes.index("T") - len(axes)] == 7


def test_what_cannot_be_tracked_is_explained(viewer, show, track, movie, qtbot):
    dock = track(run=False)
    assert "Detect spots" in dock.run_bar.status.text() and not dock.run_bar.run_button.isEnabled()
    show(detect_spots(movie[0], kind="puncta"))
    qtbot.waitUntil(lambda: "one frame" in dock.run_bar.status.text())
    show(detect_spots(np.random.default_rng(0).normal(size=(4, 32, 32)), axes="TYX"))
    qtbot.waitUntil(dock.run_bar.run_button.isEnabled)
    assert "No spot" in track().verdict.text()


def test_the_sample_is_tracked_from_detect_spots(viewer, dock, run, track):
    ((data, options, _),) = vesicles()
    viewer.add_image(data[:10], **options)
    run(dock)
    tracks = track().tracks.tracks.query("length >= 8")
    assert len(tracks) >= 34 and tracks["duration_physical"].max() == pytest.approx(1.8)
