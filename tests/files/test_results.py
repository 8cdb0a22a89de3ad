import json
import os
import warnings
import zipfile
from dataclasses import fields
from pathlib import Path
from xml.etree import ElementTree

import dask.array as da
import ngff_zarr
import numpy as np
import pandas as pd
import pytest
import scenes
import tifffile

from napari_ubn_spots import (
    Cancelled,
    NoiseModel,
    Progress,
    Settings,
    detect_spots,
    load_result,
    read_image,
    save_result,
)
from napari_ubn_spots.detect.frame import detect_frame
from napari_ubn_spots.files import export, pyramid
from napari_ubn_spots.files.settings import load_settings, save_settings
from napari_ubn_spots.image.frame import Pixels


@pytest.fixture(scope="module")
def result():
    """Reviewed, and with axes in an order that no file format allows."""
    rng = np.random.default_rng(0)
    volumes = np.stack([scenes.ellipsoids((16, 32, 48), 5, rng, pitch=16).image for _ in range(2)])
    image = (volumes * 20 + 200).astype(np.uint16).transpose(2, 3, 1, 0)[:, None]
    found = detect_spots(image, axes="YXZT", spacing=(0.1, 0.2, 0.3))
    table = found.candidate_table.copy()
    table.loc[0, "decision"], table.loc[1, "manual"] = "rejected", True
    table["a/b µ"], table["count"] = np.nan, pd.array([None, *range(1, len(table))], "Int64")
    return found.replace(
        candidate_table=table,
        image=image,
        mask=np.ones((32, 48, 16), bool),
        unit="µm",
        name="=é 1",
        source="a.tif",
        placement={"scale": [1.0, 2.0]},
    )


def assert_same(loaded, result):
    assert loaded.settings == result.settings
    for field in (*fields(result.fit), *fields(result.review), *fields(result.origin)):
        ours, theirs = getattr(result, field.name), getattr(loaded, field.name)
        if isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(np.asarray(theirs), ours, strict=True)
        elif isinstance(ours, pd.DataFrame):
            pd.testing.assert_frame_equal(theirs, ours, check_exact=True)
        elif field.name != "pyramids":
            assert theirs == ours, field.name


@pytest.mark.parametrize("name", ["a.ubnspots", "a.ome.zarr"])
@pytest.mark.parametrize("lazy", [False, True])
def test_nothing_is_lost_even_when_saved_over_itself(result, tmp_path, name, lazy):
    save_result(result, tmp_path / name)
    save_result(load_result(tmp_path / name, lazy and os.name != "nt"), tmp_path / name)
    loaded = load_result(tmp_path / name, lazy)
    assert isinstance(loaded.median, da.Array if lazy else np.ndarray)
    assert_same(loaded, result)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_first_format_still_opens():
    """The file holds two frames of `scenes.ellipsoids`, reviewed. It must never be written again."""
    old = load_result(Path(__file__).with_name("format_1.ubnspots"))
    assert (old.name, old.unit, old.layout.axes, old.layout.spacing[2]) == ("two frames", "µm", "TYX", 0.25)
    assert old.settings.min_probability == 0.6
    assert old.candidate_table["decision"].tolist() == ["accepted", "rejected", "", ""]
    assert old.table[["label", "t", "size", "cell"]].to_numpy().tolist() == [
        [1, 0, 188, 1],
        [3, 1, 155, 2],
        [4, 1, 115, 1],
    ]
    assert np.bincount(old.labels.ravel())[1:].tolist() == [188, 0, 155, 115]
    assert old.summary["count"].tolist() == [1, 2]
    assert old.summary["noise_sd"].round(2).tolist() == [20.15, 19.40]
    assert old.image.sum() == 754990 and old.median.mean() == pytest.approx(327.757, abs=1e-3)
    assert (old.lower < old.upper).all()
    # A preview refits with the saved calibration.
    again = detect_frame(Pixels(old.image[:1]), old.calibrations[0, 0], old.settings, Progress())
    assert (again.columns["probability"] > 0.5).sum() == 2


def test_a_result_without_spots(tmp_path):
    empty = detect_spots(np.full((20, 20), 7))
    save_result(empty, tmp_path / "a.ubnspots")
    assert_same(load_result(tmp_path / "a.ubnspots"), empty)


def test_the_folder_is_valid_ome_zarr_with_a_pyramid(result, tmp_path, monkeypatch):
    monkeypatch.setattr(pyramid, "_COARSEST", 2000)
    save_result(result, tmp_path / "a.ome.zarr")
    for place, values in {"": result.median, "upper": result.upper, "labels/spots": result.labels}.items():
        levels = ngff_zarr.from_ome_zarr(tmp_path / "a.ome.zarr" / place, validate=True).images
        expected = values[:, 0].transpose(3, 2, 0, 1)
        assert len(levels) > 2
        assert (list(levels[0].dims), levels[0].axes_units["x"]) == (list("tzyx"), "micrometer")
        for level in levels:
            z, y, x = (
                round(level.scale[axis] / size) for axis, size in zip("zyx", (0.3, 0.1, 0.2), strict=True)
            )
            np.testing.assert_array_equal(level.data, expected[:, ::z, ::y, ::x])
    assert len(load_result(tmp_path / "a.ome.zarr").pyramids["candidates"]) == len(levels) - 1


@pytest.mark.parametrize("name", ["a.ubnspots", "a.ome.zarr"])
def test_an_interrupted_save_leaves_the_earlier_file(result, tmp_path, name):
    save_result(result, tmp_path / name)
    progress = Progress(lambda fraction, _: fraction > 0.5 and progress.cancel())
    with pytest.raises(Cancelled):
        save_result(result.select(0.99), tmp_path / name, progress)
    assert_same(load_result(tmp_path / name), result)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_other_things_is_never_replaced(result, tmp_path):
    (tmp_path / "image.zarr").mkdir()
    (tmp_path / "image.zarr" / "zarr.json").write_text("{}")
    with pytest.raises(FileExistsError, match="not a saved result"):
        save_result(result, tmp_path / "image.zarr")


def test_a_newer_format_says_so(result, tmp_path):
    save_result(result, tmp_path / "a.zarr")
    top = json.loads((tmp_path / "a.zarr" / "zarr.json").read_text())
    top["attributes"]["ubn_spots"] |= {"format_version": 99, "plugin_version": "7.0", "novelty": 1}
    (tmp_path / "a.zarr" / "zarr.json").write_text(json.dumps(top))
    with pytest.raises(ValueError, match=r"newer napari-ubn-spots \(7.0\).*update"):
        load_result(tmp_path / "a.zarr")


def test_damage_is_reported(result, tmp_path):
    save_result(result, tmp_path / "a.ubnspots")
    whole = (tmp_path / "a.ubnspots").read_bytes()
    with zipfile.ZipFile(tmp_path / "a.ubnspots") as archive:
        flip = archive.getinfo("upper/0/c/0/0/0/0").header_offset + 200
        archive.extractall(tmp_path / "a.zarr")
    flipped = whole[:flip] + bytes([whole[flip] ^ 1]) + whole[flip + 1 :]
    for damaged in (b"", b"text", whole[:-100], flipped):
        (tmp_path / "a.ubnspots").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.ubnspots is damaged"):
            load_result(tmp_path / "a.ubnspots")
    (tmp_path / "a.zarr/upper/0/c/0/0/0/0").unlink()
    with pytest.raises(ValueError, match="parts of upper/0 are missing"):
        load_result(tmp_path / "a.zarr")


def test_a_pickled_array_is_not_unpickled(result, tmp_path):
    save_result(result, tmp_path / "a.zarr")
    metadata = tmp_path / "a.zarr/table/text/zarr.json"
    codecs = [{"name": "numcodecs.pickle", "configuration": {}}]
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"codecs": codecs}))
    (tmp_path / "a.zarr/table/text/c/0/0").write_text(f"cos\nmkdir\n(V{(tmp_path / 'ran').as_posix()}\ntR.")
    with pytest.raises(ValueError, match="damaged"):
        load_result(tmp_path / "a.zarr")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("tiled", [False, True])
def test_export_has_the_axes_and_pixel_size(result, tmp_path, monkeypatch, tiled):
    if tiled:
        monkeypatch.setattr(export, "_LARGEST_PLANE", 100)
        monkeypatch.setattr(export, "_TILE", 32)
    export.export_images(result, tmp_path / "a.ome.tif")
    names = [
        image.get("Name") for image in ElementTree.fromstring(tifffile.tiffcomment(tmp_path / "a.ome.tif"))
    ]
    assert names == list(export.EXPORTED)
    for series, name in enumerate(names):
        file = read_image(tmp_path / "a.ome.tif", series)
        assert (file.axes, file.spacing, file.unit) == ("TZYX", (0.3, 0.1, 0.2), "µm")
        np.testing.assert_array_equal(file.data, getattr(result, name)[:, 0].transpose(3, 2, 0, 1))


def test_settings_round_trip(tmp_path):
    settings = Settings(kind="puncta", spot_width=(1.1, 1 / 3), noise=NoiseModel(sd=2, level=100, gain=0.7))
    save_settings(settings, tmp_path / "s.json")
    assert load_settings(tmp_path / "s.json") == settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: x", "JSON"),
        ("[1]", "looks like"),
        ('{"knd": 1}', "not know: knd"),
        ('{"level": 2}', "level=2"),
    ],
)
def test_a_bad_settings_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(ValueError, match=rf"s\.json.*{cause}"):
        load_settings(tmp_path / "s.json")


@pytest.mark.parametrize("change", ["move", "rewrite", "thin out"])
def test_a_folder_that_changes_while_open_is_never_saved_as_zeros_or_a_mix(result, tmp_path, change):
    folder, good = tmp_path / "a.ome.zarr", tmp_path / "good.ubnspots"
    save_result(result, folder)
    save_result(result, good)
    lazy = load_result(folder)
    if change == "move":
        folder.rename(tmp_path / "b.ome.zarr")
    elif change == "rewrite":
        save_result(result.replace(median=result.median + 1), folder)
    else:
        (folder / "upper/0/c/0/0/0/0").unlink()
    with pytest.raises(ValueError, match=r"a\.ome\.zarr.*(moved, removed or rewritten|are missing)"):
        save_result(lazy, good)
    assert_same(load_result(good), result)


def test_a_folder_saved_over_itself_stays_open(result, tmp_path):
    lazy = detect_spots(result.image, result.settings, chunks=16, output=tmp_path / "a.ome.zarr")
    labels = np.asarray(lazy.labels)
    for size in (2, 3):
        save_result(lazy.select(min_size=size), tmp_path / "a.ome.zarr")
        np.testing.assert_array_equal(lazy.labels, labels)
    assert labels.any() and load_result(tmp_path / "a.ome.zarr").settings.min_size == 3


def test_the_second_format_still_opens():
    """Two frames of discs, taught and counted in cells. These files must never be written again."""
    old = load_result(Path(__file__).with_name("format_2.ubnspots"))
    assert (old.name, old.unit, old.settings.frame_interval) == ("two frames", "µm", 2)
    assert old.table[["label", "t", "size", "cell"]].to_numpy().tolist() == [
        [1, 1, 246, 1],
        [3, 0, 235, 1],
        [5, 0, 193, 1],
    ]
    assert old.table["phase"].tolist() == ["M", "G1", "G1"]
    assert old.settings.lesson.answers == 5
    assert old.candidate_table["probability"][:5].tolist() == [0.9995, 0.8507, 0.9979, 0.6987, 0.9826]
    assert old.select(lesson=None).candidate_table["probability"][:5].tolist() == [
        0.9988,
        0.996,
        0.994,
        0.9882,
        0.9798,
    ]
    with warnings.catch_warnings(action="ignore"):  # a later scorer makes the lesson an old one
        settings = load_settings(Path(__file__).with_name("format_2_settings.json"))
    assert settings.lesson == old.settings.lesson and settings.held[0] == old.calibrations[0, 0]
