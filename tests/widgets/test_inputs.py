"""How layers are read, and where results lie."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from npe2 import PluginManifest
from qtpy.QtWidgets import QApplication

from napari_ubn_spots import Settings, detect_spots, save_result
from napari_ubn_spots.cli import main
from napari_ubn_spots.files.settings import load_settings
from napari_ubn_spots.widgets.analyse.channels import read_channels
from napari_ubn_spots.widgets.detect import launch
from napari_ubn_spots.widgets.detect.source import ORIGIN


def write_imagej(path, data, axes):
    metadata = {"axes": axes, "unit": "um", "spacing": 0.6}
    tifffile.imwrite(path, data.astype(np.float32), imagej=True, resolution=(5, 5), metadata=metadata)
    return path


def copied_result(dock, viewer):
    dock.saving.buttons["Copy as Python"].click()
    names = {"viewer": viewer}
    exec(QApplication.clipboard().text(), names)
    return names["result"]


def test_discovery_imports_nothing_heavy_and_every_command_exists():
    manifest = PluginManifest.from_distribution("napari-ubn-spots")
    manifest.validate_imports()
    assert set(manifest.contributions.menus) == {"napari/layers/segment", "napari/layers/measure"}
    script = (
        "import npe2, sys; npe2.PluginManifest.from_distribution('napari-ubn-spots'); print(*sys.modules)"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numba", "pandas", "scipy", "qtpy"} & set(imported.stdout.split())


def test_napari_still_opens_folders_and_zarr_stores_by_itself(viewer, discs, tmp_path):
    (tmp_path / "frames").mkdir()
    for t in range(3):
        tifffile.imwrite(tmp_path / "frames" / f"{t}.tif", discs)
    zarr.save_array(tmp_path / "theirs.ome.zarr", discs)
    for name, shape in (("frames", (3, 90, 130)), ("theirs.ome.zarr", (90, 130))):
        assert [layer.data.shape for layer in viewer.open(tmp_path / name, plugin=None)] == [shape]
    save_result(detect_spots(discs), tmp_path / "ours.ome.zarr")
    assert viewer.open(tmp_path / "ours.ome.zarr" / "zarr.json", plugin=None)[-1].name == "ours spots"


def test_every_setting_has_a_control_and_survives_a_file(dock, viewer, discs, choose_path, tmp_path):
    viewer.add_image(discs)
    assert list(dock.form.controls) == [
        name for name in Settings.model_fields if name not in ("held", "lesson")
    ]
    assert all(control.tooltip for control in dock.form.controls.values())
    assert dock.form.settings() == Settings()
    wanted = Settings(
        kind="puncta", min_probability=0.75, spacing=(0.5, 2), noise={"sd": 2, "gain": 1}, u=0.1
    )
    dock.inputs.load(wanted)
    choose_path(tmp_path / "settings.json")
    dock.settings_files.save_button.click()
    assert load_settings(tmp_path / "settings.json") == wanted
    dock.inputs.load(Settings())
    dock.settings_files.load_button.click()
    assert dock.form.settings() == wanted
    dock.form["spacing"].value = "1,5"
    assert "spacing='1,5'" in dock.run_bar.status.text()


@pytest.mark.parametrize(
    ("sample", "least", "most"), [("square", 1, 1), ("shapes", 7, 7), ("volume", 18, 18), ("nuclei", 46, 70)]
)
def test_the_samples_give_their_spots(viewer, dock, run, sample, least, most):
    viewer.open_sample("napari-ubn-spots", sample)
    assert least <= len(run(dock).table) <= most


def test_results_lie_on_a_transformed_layer_and_follow_it(viewer, dock, discs, run):
    affine = [[1, 0, 4], [0, 1, -2], [0, 0, 1]]
    where = {"scale": (0.5, 0.25), "translate": (7, -3), "rotate": 30, "shear": [0.1], "affine": affine}
    image = viewer.add_image(discs, units=("µm", "µm"), axis_labels=("y", "x"), **where)
    result = run(dock)
    assert result.unit == "µm" and result.layout.spacing[1:] == pytest.approx((0.5, 0.25), rel=0.01)
    for shift in (0, 11):
        image.translate = image.translate + shift
        for layer in set(viewer.layers) - {image}:
            assert layer.data_to_world((13, 71)) == pytest.approx(image.data_to_world((13, 71)))
            assert (layer.units, layer.axis_labels) == (image.units, image.axis_labels)


def test_a_pyramid_is_fitted_at_the_finest_level_or_the_chosen_one(viewer, dock, discs, run):
    half = discs.reshape(45, 2, 65, 2).mean(axis=(1, 3))
    image = viewer.add_image([discs, half], multiscale=True, scale=(3, 3), name="pyramid")
    assert run(dock).labels.shape == discs.shape
    dock.inputs.level.value = 1
    result = run(dock)
    assert result.labels.shape == half.shape and result.layout.spacing[1:] == (6, 6)
    assert viewer.layers["pyramid spots"].data_to_world((10, 10)) == pytest.approx(
        image.data_to_world((20.5, 20.5))
    )
    assert np.array_equal(copied_result(dock, viewer).labels, result.labels)


def test_a_time_lapse_opened_by_napari_is_not_a_volume(viewer, dock, discs, run, tmp_path):
    viewer.open(write_imagej(tmp_path / "movie.tif", np.stack([discs, discs[::-1], discs]), "TYX"))
    assert dock.inputs.reading.text() == "3 time points, 90 x 130; pixel 0.2 x 0.2 µm"
    assert run(dock).summary["count"].tolist() == [4, 4, 4]

    viewer.dims.set_point(0, 1)
    dock.inputs.frames.value = "current"
    result = run(dock)
    assert viewer.layers["movie t1 spots"].get_value((1, 69, 20), world=True) > 0 and len(viewer.layers) == 4
    assert np.array_equal(copied_result(dock, viewer).labels, result.labels)

    dock.form["axes"].value = "ZYX"
    assert dock.inputs.reading.text().startswith("3 z slices")


def test_a_files_frame_interval_gives_times_unless_the_layer_has_its_own(viewer, dock, discs, run, tmp_path):
    metadata = {"axes": "TYX", "finterval": 2.5}
    tifffile.imwrite(tmp_path / "a.tif", np.stack([discs] * 2).astype("f4"), imagej=True, metadata=metadata)
    (layer,) = viewer.open(tmp_path / "a.tif")
    assert dock.inputs.reading.text().endswith("every 2.5 s")
    assert set(run(dock).table["t_physical"]) == {0, 2.5}
    layer.scale, layer.units = (2, 1, 1), ("minute", "pixel", "pixel")
    assert dock.inputs.source().settings.frame_interval == 120


def test_channels_that_napari_shows_as_colours_are_not_blended(viewer, dock, discs, run, tmp_path):
    composite = np.stack([discs[::-1], discs, discs], axis=-1) * 10 + 500
    description = "ImageJ=1.54f\nchannels=3\nmode=composite\n"
    options = {"photometric": "rgb", "metadata": None, "description": description}
    tifffile.imwrite(tmp_path / "a.tif", composite.astype("u2"), **options)
    assert viewer.open(tmp_path / "a.tif")[0].rgb and dock.form["channel"].choices == (0, 1, 2)
    assert len(run(dock).table) == 4


def test_the_dock_follows_the_active_image_and_remembers_its_axes(viewer, dock):
    stack = viewer.add_image(np.zeros((5, 40, 40)))
    assert "unnamed axis read as z" in dock.inputs.reading.text()
    many = viewer.add_image(np.zeros((2, 5, 40, 40)))
    assert not dock.run_bar.run_button.isEnabled() and "Axes" in dock.run_bar.status.text()
    dock.form["axes"].value = "tzyx"
    viewer.layers.selection.active = stack
    assert dock.inputs.source().settings.axes == "ZYX"
    viewer.layers.selection.active = many
    assert dock.inputs.source().settings.axes == "TZYX" and dock.run_bar.run_button.isEnabled()


def test_one_channel_of_a_stack_lies_on_its_slices_and_is_measured_in_the_other(
    viewer, dock, discs, run, finish
):
    volume = np.random.default_rng(1).normal(size=(10, 2, 40, 40))
    volume[3:8, 1, 10:22, 10:22] += 8
    volume[:, 0] += 50
    viewer.add_image(volume, name="stack", axis_labels=("z", "c", "y", "x"), scale=(2, 1, 1, 1))
    dock.form["channel"].value = 1
    assert run(dock).table["c"].tolist() == [1]
    spots = viewer.layers["stack c1 spots"]
    assert spots.data.shape == (10, 1, 40, 40) and spots.data_to_world((5, 0, 15, 15)) == (10, 1, 15, 15)
    dock.browser.table.selectRow(0)
    assert viewer.dims.point[:2] == (10, 1)
    dock.measure.other.value = 0
    dock.measure.measure_button.click()
    finish(dock.run_bar)
    assert spots.features["c0_mean_intensity"][0] == pytest.approx(50, abs=0.3)


def test_rgb_is_fitted_by_luminance_or_by_one_colour(viewer, dock, discs, run):
    grey = np.clip(60 + 10 * discs, 0, 255).astype(np.uint8)
    viewer.add_image(np.stack([grey, grey, grey[::-1]], axis=-1), rgb=True, name="rgb")
    assert "RGB" in dock.inputs.reading.text()
    assert run(dock).labels[20, 100] > 0
    dock.form["channel"].value = 2
    run(dock)
    assert viewer.layers["rgb c2 spots"].data[69, 100] > 0 == viewer.layers["rgb c2 spots"].data[20, 100]


def test_shapes_or_labels_limit_a_run(viewer, dock, discs, run):
    viewer.add_image(discs, scale=(2, 2))
    dock.inputs.within.value = viewer.add_shapes([[[0, 0], [84, 160]]], shape_type="rectangle")
    result = run(dock)
    assert sorted(result.table["x"].round()) == [20, 60]
    assert np.array_equal(copied_result(dock, viewer).labels, result.labels)
    dock.inputs.within.value = viewer.add_labels(np.mgrid[:90, :130][0] > 42, scale=(2, 2))
    assert run(dock).table["y"].round().tolist() == [60]
    dock.inputs.within.value.translate = 30, 0
    dock.run_bar.run_button.click()
    assert "does not lie on the image" in dock.run_bar.status.text()


def test_held_settings_treat_the_next_image_alike(viewer, dock, discs, run):
    viewer.add_image(discs)
    (first,) = run(dock).calibrations.values()
    dock.inputs.hold.value = True
    viewer.add_image(discs * 1.5)
    (second,) = run(dock).calibrations.values()
    assert (second.noise, second.smoothing, second.edge_cost) == (
        first.noise,
        first.smoothing,
        first.edge_cost,
    )
    dock.inputs.hold.value = False
    assert dock.form.settings() == Settings()


def test_view_opens_each_channel_with_its_axes_and_pixel_size(viewer, discs, run, tmp_path, capsys):
    path = write_imagej(tmp_path / "two.tif", np.stack([[discs, discs[::-1]]] * 3), "TCYX")
    dock = launch.fill_viewer(viewer, launch.read_layers([path])).dock
    assert [layer.name for layer in viewer.layers] == ["two c0", "two c1"]
    assert viewer.layers[1].scale.tolist() == [1, 0.2, 0.2]
    result = run(dock)
    assert np.array_equal(
        result.labels, detect_spots(np.stack([discs[::-1]] * 3).astype("f4"), axes="TYX").labels
    )
    assert np.array_equal(copied_result(dock, None).labels, result.labels)
    assert main(["view", str(tmp_path / "absent.tif")]) == 1 and "absent.tif" in capsys.readouterr().err


def test_an_image_too_large_for_memory_gives_lazy_layers(
    viewer, dock, discs, run, monkeypatch, choose_path, finish, tmp_path
):
    monkeypatch.setattr("napari_ubn_spots.detect.array.needs_chunks", lambda *_: True)
    viewer.add_image(da.from_array(discs, chunks=50), name="huge")
    assert run(dock).is_lazy
    spots = viewer.layers["huge spots"]

    def finest():
        return spots.data[0] if spots.multiscale else spots.data

    assert isinstance(finest(), da.Array) and not spots.editable
    dock.browser.table.selectRow(0)
    label = dock.browser.label
    dock.browser.buttons["Reject"].click()
    assert set(np.unique(finest().compute())) == {0, 1, 2, 3, 4} - {label}
    choose_path(tmp_path / "huge.ubnspots")
    dock.saving.buttons["Save result…"].click()
    finish(dock.run_bar)
    assert dock.run_bar.status.text() == "Saved huge.ubnspots"


def write_positions(path, image, count):
    with tifffile.TiffWriter(path, ome=True) as file:
        for number in range(count):
            file.write(np.roll([image, image[::-1]], number, -1).astype("f4"), metadata={"axes": "CYX"})
    return path


def test_view_opens_each_series_as_an_image_of_its_own(viewer, discs, run, tmp_path):
    path = write_positions(tmp_path / "dish.ome.tif", discs, 3)
    dock = launch.fill_viewer(viewer, launch.read_layers([path])).dock
    assert [layer.name for layer in viewer.layers] == [
        f"dish series{n} c{c}" for n in (2, 1, 0) for c in (0, 1)
    ]
    assert [layer.visible for layer in viewer.layers] == [False] * 4 + [True] * 2
    third = viewer.layers["dish series2 c0"]
    assert [one.name for one in read_channels(viewer, third, Settings()).values()] == [
        "dish series2 c0",
        "dish series2 c1",
    ]
    viewer.layers.selection.active = third
    result = run(dock)
    assert np.array_equal(result.image, np.roll(discs, 2, -1).astype("f4"))
    assert np.array_equal(copied_result(dock, None).labels, result.labels)


def test_view_says_how_to_open_the_rest_of_many_series(discs, tmp_path):
    path = write_positions(tmp_path / "plate.ome.tif", discs, 14)
    layers = launch.read_layers([path])
    assert len(layers) == 24 and "--series" in layers[0][1]["metadata"][ORIGIN].note
    assert [one[1]["name"] for one in launch.read_layers([path], [13])] == [
        f"plate series13 c{c}" for c in "01"
    ]
    with pytest.raises(ValueError, match="no series 14: it holds 14"):
        launch.read_layers([path], [14])
