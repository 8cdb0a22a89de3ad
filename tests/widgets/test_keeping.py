"""Work that must not be lost, and settings that must not carry over unseen."""

import threading

import numpy as np
import pandas as pd
import pytest

from napari_ubn_spots import Settings, load_result, save_result
from napari_ubn_spots.files.settings import save_settings
from napari_ubn_spots.widgets.detect import saving

DIALOGS = "napari_ubn_spots.widgets.common.dialogs"


@pytest.fixture
def reviewed(viewer, dock, discs, run):
    """The image layer of four discs, of which the first is rejected."""
    image = viewer.add_image(discs, name="discs")
    run(dock)
    dock.browser.choose(1)
    dock.browser.decide("rejected")
    return image


def rejected(result):
    return result.candidate_table.query("decision == 'rejected'")["label"].tolist()


@pytest.mark.parametrize("closed", ["dock", "window"])
def test_a_save_finishes_whatever_is_closed(
    viewer, dock, reviewed, choose_path, tmp_path, monkeypatch, qtbot, recovery_folder, closed
):
    go, path = threading.Event(), tmp_path / "late.ubnspots"

    def late(*arguments):
        go.wait()
        save_result(*arguments)

    monkeypatch.setattr(saving, "save_result", late)
    monkeypatch.setitem(saving._EXPORTS, "Save result…", (*saving._EXPORTS["Save result…"][:3], late))
    choose_path(path)
    dock.saving.buttons["Save result…"].click()
    if closed == "dock":
        viewer.window.remove_dock_widget(dock.parent())
        go.set()
        qtbot.waitUntil(path.exists, timeout=60_000)
    else:
        threading.Timer(0.2, go.set).start()
        assert viewer.window._qt_window.close()
    assert rejected(load_result(path)) == [1] and not recovery_folder.exists()


def test_quitting_asks_about_a_review_until_it_is_saved(viewer, reviewed, choose_path, tmp_path, monkeypatch):
    answers, window = ["save", "save", "cancel"], viewer.window._qt_window
    monkeypatch.setattr(f"{DIALOGS}.save_or_discard", lambda *_: answers.pop())
    assert not window.close()
    choose_path(None)
    assert not window.close()
    choose_path(tmp_path / "asked.ubnspots")
    assert window.close() and not answers
    assert rejected(load_result(tmp_path / "asked.ubnspots")) == [1]


def test_a_review_that_cannot_be_asked_about_is_offered_at_the_next_start(
    viewer, reviewed, make_napari_viewer, open_widget, recovery_folder
):
    viewer.layers.clear()  # these two are what `viewer.close()` does
    viewer.window._qt_window.close()
    dock = open_widget(make_napari_viewer(), "Detect spots").dock
    assert "unsaved review of discs" in dock.recovery.note.text()
    dock.recovery.recover_button.click()
    assert rejected(dock.controller.result) == [1] and dock.controller.shown.is_unsaved
    assert not list(recovery_folder.iterdir())


@pytest.mark.parametrize("deleted", [["spots"], ["spots", "median", "interval width"]])
def test_run_brings_back_a_review_whose_layer_was_deleted(viewer, dock, reviewed, run, qtbot, deleted):
    for role in deleted:
        viewer.layers.remove(f"discs {role}")
    qtbot.wait(10)
    assert rejected(run(dock, "Your review is kept as discs spots (reviewed).")) == []
    viewer.layers.selection.active = viewer.layers["discs spots (reviewed)"]
    assert rejected(dock.controller.result) == [1]


def test_the_users_columns_reach_the_table_the_export_and_the_file(
    viewer, dock, discs, run, finish, choose_path, tmp_path, qtbot
):
    viewer.add_image(discs, name="discs")
    run(dock)
    spots = viewer.layers["discs spots"]
    phases = pd.Categorical(["G1", "M", "M", "G2"])
    spots.features = spots.features.assign(phase=phases, good=[True, False, True, True], note="=x")
    qtbot.waitUntil(lambda: "phase" in dock.browser.table.frame)
    dock.form["min_size"].value = "1000"
    dock.form["min_size"].value = ""
    spots.features.loc[0, "note"] = "edited"  # which napari does not announce
    spots.paint((70, 100), 3000)
    for button, name in (("Save result…", "own.ubnspots"), ("Export spots…", "own.csv")):
        choose_path(tmp_path / name)
        dock.saving.buttons[button].click()
        finish(dock.run_bar)
    for table in (load_result(tmp_path / "own.ubnspots").table, pd.read_csv(tmp_path / "own.csv")):
        assert table["phase"].tolist()[:4] == list(phases) and table["note"][0] == "edited"
        assert table["good"].tolist()[:4] == [1, 0, 1, 1] and len(table) == 5
    assert not dock.controller.shown.is_unsaved


def test_each_channel_keeps_its_result_and_its_held_settings(viewer, dock, discs, run):
    viewer.add_image(np.stack([discs, 10 * discs[::-1]]), name="two", axis_labels=("c", "y", "x"))
    results = []
    for channel in (0, 1):
        dock.form["channel"].value = channel
        results.append(run(dock))
    assert viewer.layers["two c0 spots"].data[0, 20, 100] and viewer.layers["two c1 spots"].data[0, 69, 100]
    dock.form["channel"].value = 0
    assert dock.controller.result is results[0]
    dock.form["channel"].value = None
    assert dock.controller.result is None
    dock.form["channel"].value = 0
    dock.inputs.hold.value = True
    viewer.add_image(np.stack([discs, discs]), axis_labels=("c", "y", "x"))
    dock.form["channel"].value = None
    assert run(dock).summary["noise_sd"].tolist() == [one.summary["noise_sd"][0] for one in results]


def test_held_settings_from_a_file_show_and_can_be_released(viewer, dock, discs, run, choose_path, tmp_path):
    first = viewer.add_image(discs)
    save_settings(run(dock).chosen_settings(), tmp_path / "held.json")
    viewer.add_image(first.data * 3)
    choose_path(tmp_path / "held.json")
    dock.settings_files.load_button.click()
    assert dock.inputs.hold.value and not dock.inputs.hold.native.isHidden()
    assert run(dock).summary["noise_sd"][0] == pytest.approx(1, abs=0.2)
    dock.inputs.hold.value = False
    assert dock.form.settings().replace(axes=None) == Settings()


def test_limits_stay_with_their_kind_and_say_what_they_hide(viewer, dock, discs, run):
    image = viewer.add_image(discs)
    run(dock)
    dock.form["min_size"].value = "170"
    assert "Least size 170 hides 2 spots" in dock.threshold.count.text()
    viewer.add_image(discs[::-1])
    run(dock)
    assert "Least size 170 hides 2 spots" in dock.threshold.count.text()
    dock.form["kind"].value = "puncta"
    assert run(dock).settings.min_size is None and "hides" not in dock.threshold.count.text()
    viewer.layers.selection.active = image
    assert (dock.form["kind"].value, dock.form["min_size"].value) == ("regions", "170")
    dock.form["min_size"].value = ""
    dock.form["max_brightness"].value = "2"
    assert dock.threshold.count.text().endswith("\nGreatest brightness 2 hides 4 spots")


def test_physical_columns_follow_the_layers_scale_unless_one_was_typed(viewer, dock, discs, run):
    image = viewer.add_image(discs, name="discs")
    sizes = run(dock).table["size"]
    image.scale, image.units = (0.1, 0.2), ("µm", "µm")
    assert viewer.layers["discs spots"].features["physical_size"].tolist() == pytest.approx(0.02 * sizes)
    assert dock.controller.result.unit == "µm"
    dock.form["spacing"].value = "3"
    run(dock)
    image.scale = 1, 1
    assert dock.controller.result.layout.spacing[1:] == (3, 3)


def test_a_runs_outlines_serve_as_cells_and_as_a_mask(viewer, dock, discs, run, finish):
    viewer.add_image(discs, name="discs")
    run(dock)
    spots = viewer.layers["discs spots"]
    assert not dock.measure.cells.choices
    viewer.add_image(discs + 1)
    dock.inputs.within.value = spots
    assert np.array_equal(run(dock).mask, spots.data)
    dock.inputs.within.value = None
    run(dock)
    dock.measure.cells.value = spots
    dock.measure.count_button.click()
    finish(dock.run_bar)
    assert dock.controller.result.cell_table["count"].tolist() == [1] * 4


def test_hidden_layers_wait_below_the_users_own_until_they_are_shown(viewer, dock, discs, run):
    viewer.add_image(discs, name="discs")
    run(dock)
    viewer.layers["discs median"].visible = True
    assert [layer.name for layer in viewer.layers][1:] == ["discs", "discs median", "discs spots"]
