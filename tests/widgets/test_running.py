"""Run and Cancel, and all that can happen in between."""

import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

from napari_ubn_spots import detect_spots
from napari_ubn_spots.widgets.common.running import RunBar

pytestmark = pytest.mark.usefixtures("cmdstan")

RESULTS = ["discs median", "discs interval width", "discs spots"]

LAYERS = [*RESULTS[:2], "discs", RESULTS[2]]  # the hidden ones lie below the input


def names(viewer):
    return [layer.name for layer in viewer.layers]


def stan_children():
    return [child for child in psutil.Process().children(recursive=True) if "ubn_mrf" in child.name()]


def jobs():
    return [thread for thread in threading.enumerate() if thread.name == "ubn-spots-job"]


def test_run_needs_an_image_and_says_so(viewer, dock, discs):
    viewer.add_points([[1, 2]])
    assert not dock.run_bar.run_button.isEnabled() and "Image layer" in dock.run_bar.status.text()
    layer = viewer.add_image(discs)
    assert dock.run_bar.run_button.isEnabled() and dock.run_bar.status.text() == ""
    dock.form["smoothing"].value = "much"
    assert not dock.run_bar.run_button.isEnabled() and "smoothing='much'" in dock.run_bar.status.text()
    dock.form["smoothing"].value = ""
    viewer.layers.remove(layer)
    assert not dock.run_bar.run_button.isEnabled()


@pytest.mark.parametrize("engine", ["builtin", "stan"])
def test_run_gives_the_layers_of_the_api_once_however_often_it_is_pressed(
    viewer, dock, discs, finish, engine
):
    discs = discs[:40, :80]
    viewer.add_image(discs, name="discs")
    dock.form["engine"].value = engine
    starts = []
    dock.run_bar.worker.busy_changed.connect(starts.append)
    dock.run_bar.run_button.click()
    dock.run_bar.run_button.click()
    finish(dock.run_bar)
    assert starts == [True, False] and names(viewer) == LAYERS
    wanted = detect_spots(discs, engine=engine)
    for name, values in zip(RESULTS, (wanted.median, wanted.width, wanted.labels), strict=True):
        assert np.array_equal(viewer.layers[name].data, values)
    assert dock.threshold.count.text().startswith("2 spots, 0.0 expected to be false\nTrue count: 2 to ")


@pytest.mark.parametrize(
    ("engine", "how"),
    [("builtin", "cancel"), ("stan", "cancel"), ("stan", "close dock"), ("stan", "close window")],
)
def test_a_stopped_run_leaves_nothing(
    make_napari_viewer, open_widget, qtbot, finish, tmp_path, monkeypatch, engine, how
):
    viewer = make_napari_viewer(show=how == "close window")
    viewer.add_image(
        np.random.default_rng(0).normal(size=(40, 256, 256) if engine == "builtin" else (256, 256))
    )
    widget = open_widget(viewer, "Detect spots")
    dock = widget.dock
    finish(dock.warming)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    dock.form["engine"].value = engine
    dock.run_bar.run_button.click()
    if engine == "stan":
        qtbot.waitUntil(lambda: bool(stan_children()), timeout=240_000)
    if how == "cancel":
        dock.run_bar.cancel_button.click()
        assert dock.run_bar.run_button.isEnabled() and dock.run_bar.status.text() == "Cancelled."
    elif how == "close dock":
        viewer.window.remove_dock_widget(widget.native)
    else:
        viewer.window._qt_window.hide()  # what closing does first; napari's fixture does the rest
    qtbot.waitUntil(lambda: not jobs(), timeout=10_000)
    qtbot.wait(50)
    assert len(viewer.layers) == 1 and not stan_children() and not list(tmp_path.iterdir())


def test_quitting_python_during_a_run_leaves_no_process_or_file(tmp_path):
    script = f"""
import tempfile, time, napari, numpy, psutil
viewer = napari.Viewer(show=False)
viewer.add_image(numpy.random.default_rng(0).normal(size=(256, 256)))
dock = viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Detect spots")[1].dock
tempfile.tempdir = {str(tmp_path)!r}
dock.form["engine"].value = "stan"
dock.run_bar.run_button.click()
while not (found := [c.pid for c in psutil.Process().children(True) if "ubn_mrf" in c.name()]):
    time.sleep(0.05)
print(found[0])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    assert not psutil.pid_exists(int(ended.stdout)) and not list(tmp_path.iterdir())


def test_an_image_may_come_as_the_dock_opens_and_a_rolled_stack_may_be_cleared():
    """In a new process: the first fault needs pint's units unloaded, and the second was a segfault."""
    script = """
import time, napari, numpy as np
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
dock = viewer.window.add_plugin_dock_widget("napari-ubn-spots", "Detect spots")[1].dock
z, y, x = np.mgrid[-3:4, -30:30, -30:30]
rng = np.random.default_rng(0)

def settle():
    for _ in range(5):
        while QApplication.processEvents() or dock.run_bar.busy:
            time.sleep(0.01)
        time.sleep(0.03)

viewer.add_image(rng.normal(size=z.shape) + 30 * np.exp(-(z**2 + y**2 + x**2) / 4))
dock.form["kind"].value = "puncta"
dock.run_bar.run_button.click()
settle()
viewer.dims.roll()
settle()
dock.browser.visit(1)
settle()
viewer.dims.order = 0, 1, 2
viewer.layers.clear()
settle()
viewer.add_image(rng.normal(size=(256, 256)))
settle()
viewer.add_labels(rng.integers(3, size=(256, 256)))
settle()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr


def test_the_layer_may_be_renamed_or_deleted_during_a_run(viewer, dock, discs, finish):
    layer = viewer.add_image(discs, name="first")
    dock.run_bar.run_button.click()
    viewer.layers.remove(layer)
    finish(dock.run_bar)
    assert names(viewer) == [] and "removed" in dock.run_bar.status.text()
    layer = viewer.add_image(discs, name="second")
    dock.run_bar.run_button.click()
    layer.name = "discs"
    dock.form["max_size"].value = "5"
    finish(dock.run_bar)
    assert names(viewer) == LAYERS and not viewer.layers["discs spots"].data.any()


def test_after_a_failure_run_works_again(viewer, dock, discs, finish, run):
    viewer.add_image(discs, name="discs")
    dock.inputs.within.value = viewer.add_labels(np.ones((7, 9), int), name="small")
    dock.run_bar.run_button.click()
    finish(dock.run_bar)
    assert "shape (7, 9)" in dock.run_bar.status.text() and len(viewer.layers) == 2
    viewer.layers.remove("small")
    assert len(run(dock).table) == 4


@pytest.mark.parametrize("error", [RuntimeError("no compiler"), KeyError("<b>odd</b>")])
def test_any_error_of_a_job_becomes_the_status(qtbot, finish, error):
    def work(progress):
        raise error

    bar = RunBar(lambda: bar.start(work, print))
    qtbot.addWidget(bar)
    bar.run_button.click()
    finish(bar)
    assert str(error) in bar.status.text() and bar.run_button.isEnabled()


def test_a_second_run_updates_its_layers_but_keeps_the_users_work(viewer, dock, discs, run):
    viewer.add_image(discs, name="discs")
    run(dock)
    first = list(viewer.layers)
    dock.form["noise"].value = "1000"
    assert len(run(dock).table) == 0
    assert list(viewer.layers) == first and not first[-1].data.any()

    first[-1].data[70:80, 100:110] = 7  # as from the console, which napari does not announce
    dock.form["noise"].value = ""
    assert len(run(dock, "Your review is kept as discs spots (reviewed).").table) == 4
    assert set(names(viewer)) - {"current spot"} == {"discs", *RESULTS, "discs spots (reviewed)"}
    viewer.layers.selection.active = first[-1]
    assert dock.controller.result.table["size"].tolist() == [100] and first[-1].data[75, 105]
