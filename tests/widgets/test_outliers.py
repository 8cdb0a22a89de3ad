import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib.backend_bases import MouseEvent
from matplotlib.colors import to_hex, to_rgba
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_ubn_spots.outliers.plot import PROBABILITY_COLORS

FEATURE = "outlier_probability"
OUTLIERS = [96, 97, 98, 99]


@pytest.fixture
def dock(viewer, open_widget):
    return open_widget(viewer, "Outlier regression").dock


@pytest.fixture
def points(viewer):
    return viewer.open_sample("napari-ubn-spots", "points")[0]


@pytest.fixture
def run(dock, finish):
    def press(meanwhile=lambda: None):
        dock.run_bar.run_button.click()
        assert dock.run_bar.busy, dock.run_bar.status.text()
        meanwhile()
        finish(dock.run_bar)
        return dock.run_bar.status.text()

    return press


def flagged(layer, feature=FEATURE):
    return np.flatnonzero(layer.features[feature] > 0.5).tolist()


def fibre(slope=0.02):
    """60 points along a line, as (across, along), of which the first three stray."""
    rng = np.random.default_rng(0)
    along = rng.uniform(0, 300, 60)
    return np.c_[50 + slope * along + rng.uniform(-1, 1, 60) + np.r_[40, -30, 200, np.zeros(57)], along]


def drag(dock, *corners):
    plot = dock.view.plot
    plot.canvas.draw()
    names = ["button_press_event", *["motion_notify_event"] * (len(corners) - 1), "button_release_event"]
    for name, corner in zip(names, [*corners, corners[-1]], strict=True):
        plot.canvas.callbacks.process(
            name, MouseEvent(name, plot.canvas, *plot.axes.transData.transform(corner), 1)
        )


def test_run_follows_the_active_points_layer(viewer, dock, run):
    assert not dock.run_bar.run_button.isEnabled() and "Points layer" in dock.run_bar.status.text()
    first = viewer.add_points(fibre(), features={"area": np.ones(60), "kind": ["a"] * 60})
    assert [dock.choice.response_box.itemText(row) for row in range(4)] == [
        "y (pixel)",
        "x (pixel)",
        "area",
        "",
    ]
    run()
    viewer.add_points(fibre()[:3])
    assert dock.fit is None and "Too few points" in run()
    viewer.add_image(np.zeros((4, 4)))
    assert not dock.run_bar.run_button.isEnabled()
    viewer.layers.selection.active = first
    assert dock.verdict.text().startswith("3 of 60")
    dock.choice.predictor_list.item(1).setCheckState(Qt.CheckState.Unchecked)
    assert not dock.run_bar.run_button.isEnabled() and "predictor" in dock.run_bar.status.text()


@pytest.mark.parametrize("engine", ["builtin", "stan"])
def test_the_sample_gets_probabilities_and_colours(cmdstan, viewer, dock, points, run, engine):
    before = points.data.copy()
    dock.form["engine"].value = engine
    assert run() == "" and dock.fit.settings.engine == engine
    assert flagged(points) == OUTLIERS == np.flatnonzero(points.features["true_outlier"]).tolist()
    np.testing.assert_array_equal(points.data, before)
    np.testing.assert_allclose(points.face_color[99], to_rgba(PROBABILITY_COLORS[-1]), atol=0.01)
    np.testing.assert_allclose(points.face_color[0], to_rgba(PROBABILITY_COLORS[0]), atol=0.05)
    assert viewer.layers.selection.active is points


@pytest.mark.parametrize(("order", "slope"), [((0, 1), 0.02), ((1, 0), 0.02), ((1, 0), 0)])
def test_a_fibre_in_any_direction_gets_its_line_in_world_units(viewer, dock, run, order, slope):
    layer = viewer.add_points(fibre(slope)[:, order], scale=(0.2, 0.2), translate=(5, 9), units="um")
    run()
    assert flagged(layer) == [0, 1, 2]
    assert dock.choice.response == f"{'yx'[order[0]]} (µm)"
    assert dock.fit.summary.loc["sigma", "mean"] == pytest.approx(0.2 / np.sqrt(3), rel=0.2)
    line = viewer.layers[-1]
    assert line.units == layer.units
    across, along = np.array([layer.world_to_data(line.data_to_world(vertex)) for vertex in line.data[-1]]).T[
        list(order)
    ]
    np.testing.assert_allclose(across, 50 + slope * along, atol=0.4)


def test_in_a_stack_the_line_shows_on_every_plane_and_drift_can_be_fitted(viewer, dock, run):
    across, along = fibre().T
    layer = viewer.add_points(np.c_[along // 10, across, along], axis_labels=("t", "y", "x"))
    run()
    assert viewer.layers[-1].ndim == 2 and flagged(layer) == [0, 1, 2]
    dock.choice.choose(["t (pixel)"], "x (pixel)")
    assert run() == "" and len(viewer.layers) == 2
    assert dock.fit.summary.loc["slope", "mean"] == pytest.approx(10, abs=0.2)
    viewer.dims.ndisplay = 3
    dock.choice.choose(["x (pixel)"], "y (pixel)")
    assert run() == "" and flagged(layer) == [0, 1, 2]


def test_features_can_be_fitted_and_missing_ones_are_reported(viewer, dock, run):
    intensity, area = fibre(2).T
    area[7] = np.nan
    rings = {"face_color": "transparent", "features": {"area": area, "intensity": intensity}}
    layer = viewer.add_points(np.random.default_rng(0).random((60, 2)), **rings)
    dock.choice.choose(["area", "x (pixel)"], "intensity")
    run()
    assert flagged(layer) == [0, 1, 2] and np.isnan(layer.features[FEATURE][7])
    assert "row 8" in dock.view.warnings.text() and "changed" not in dock.verdict.text()
    assert len(viewer.layers) == 1 and not layer.face_color[:, 3].any()
    np.testing.assert_allclose(layer.border_color[2], to_rgba(PROBABILITY_COLORS[-1]), atol=0.01)


def test_choosing_the_predictor_as_response_swaps_them(dock, points):
    dock.choice.response_box.setCurrentText("x (pixel)")
    assert (dock.choice.predictors, dock.choice.response) == (["y (pixel)"], "x (pixel)")


def test_a_second_run_replaces_its_own_work_but_never_the_users(viewer, dock, points, run):
    points.features = points.features.assign(**{FEATURE: 7.0})
    points.feature_defaults = {"true_outlier": False, FEATURE: 3.0}
    run()
    dock.form["seed"].value = "1"
    run()
    assert points.features.columns.tolist() == ["true_outlier", FEATURE, f"{FEATURE}_2"]
    assert (points.features[FEATURE] == 7).all() and points.feature_defaults[FEATURE][0] == 3
    assert len(viewer.layers) == 2
    points.features.loc[5, f"{FEATURE}_2"] = 1.0
    viewer.layers[-1].add_rectangles([[0, 0], [3, 3]])
    run()
    assert flagged(points, f"{FEATURE}_2") == [5, *OUTLIERS] and flagged(points, f"{FEATURE}_3") == OUTLIERS
    assert [len(layer.data) for layer in viewer.layers] == [100, 4, 3]


def test_points_edited_during_and_after_the_run_keep_their_own_probability(qtbot, dock, points, run):
    def edit():
        points.remove([0, 1, 96])
        points.data = points.data + (np.arange(97) == 10)[:, None]
        points.add([3, 3])
        points.name = "renamed"

    run(edit)
    assert flagged(points) == [94, 95, 96] and "changed" in dock.verdict.text()
    assert np.flatnonzero(points.features[FEATURE].isna()).tolist() == [10, 97]
    points.selected_data = {95}
    points.add([4, 4])
    qtbot.waitUntil(lambda: flagged(points) == [94, 95, 96])
    assert to_hex(points.face_color[98]) == to_hex("gray")


def test_a_layer_emptied_or_removed_during_the_run_is_left_alone(viewer, points, run):
    data = points.data
    assert run(lambda: points.remove(list(range(100)))) == ""
    points.add(data)
    other = viewer.add_points(data)
    viewer.layers.selection.active = points
    assert "removed" in run(lambda: viewer.layers.remove(points))
    assert list(viewer.layers) == [other] and FEATURE not in [*points.features, *other.features]


def test_cancel_stops_stan_and_leaves_nothing(cmdstan, qtbot, viewer, dock):
    layer, before = viewer.add_points(np.tile(fibre(), (300, 1))), set(psutil.Process().children())
    dock.form["engine"].value = "stan"
    dock.run_bar.run_button.click()
    qtbot.waitUntil(lambda: "Sampling" in dock.run_bar.status.text(), timeout=240_000)
    dock.run_bar.cancel_button.click()
    qtbot.waitUntil(lambda: set(psutil.Process().children()) <= before, timeout=3000)
    assert FEATURE not in layer.features and len(viewer.layers) == 1 and dock.run_bar.run_button.isEnabled()


def test_selecting_in_the_plot_selects_in_the_viewer(viewer, dock, points, run):
    run()
    drag(dock, points.data[97][::-1])
    assert set(points.selected_data) == {97}
    points.remove([0])
    viewer.theme = "light"
    assert to_hex(dock.view.plot.figure.get_facecolor()) == to_hex(get_theme("light").background.as_hex())
    drag(dock, (1, 11.5), (8.5, 11.5), (8.5, 20), (1, 20))
    assert set(points.selected_data) == {95, 96, 97, 98}
    points.selected_data = {4}
    np.testing.assert_array_equal(dock.view.plot.axes.collections[-1].get_offsets(), [points.data[4][::-1]])


def test_the_summary_can_be_copied_and_saved(dock, points, run, choose_path, tmp_path):
    run()
    dock.view.copy_button.click()
    assert QApplication.clipboard().text().startswith("parameter\tmean\tsd")
    choose_path(tmp_path / "summary.csv")
    dock.view.save_button.click()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv", index_col=0), dock.fit.summary)
    choose_path(tmp_path / "plot.png")
    dock.view.save_plot_button.click()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
