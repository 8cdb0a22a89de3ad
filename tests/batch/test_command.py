import errno
import os
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from urllib.parse import unquote

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import scenes
import tifffile
import zarr
from PIL import Image

from napari_ubn_spots import Settings, detect_spots, load_result, save_result
from napari_ubn_spots.batch import fits, image_tasks
from napari_ubn_spots.batch.outputs import Outputs
from napari_ubn_spots.cli import main
from napari_ubn_spots.detect.chunks import tile_tasks
from napari_ubn_spots.files.settings import save_settings


def picture(shape=(64, 96), seed=0, contrast=6):
    """One spot in each square or cube of 32 pixels."""
    return (scenes.ellipsoids(shape, contrast, np.random.default_rng(seed)).image * 20 + 300).astype(
        np.uint16
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return tmp_path


def detect(*arguments, inputs=("in",), out="out"):
    return main(["detect", *inputs, "-o", out, "-q", *arguments])


def table(name, out="out"):
    return pd.read_csv(f"{out}/{name}.csv")


def counts(out="out"):
    return table("summary", out).groupby("file")["count"].sum().to_dict()


def dates(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "out/results").iterdir()}


def test_many_small_images_give_the_spots_of_the_api_from_worker_processes(folder):
    for seed in range(32):
        tifffile.imwrite(f"in/{seed}.tif", picture(seed=seed))
    (folder / "in/cut.tif").write_bytes((folder / "in/0.tif").read_bytes()[:500])
    assert detect() == 1
    assert counts() == {f"{seed}.tif": 6 for seed in range(32)} | {"cut.tif": 0}
    expected = detect_spots(picture(seed=17)).table[["y", "x"]]
    np.testing.assert_allclose(table("spots").query("file == '17.tif'")[["y", "x"]], expected, atol=0.05)


def test_each_format_gives_the_spots_of_the_api(folder):
    volume, movie = picture((32, 32, 64)), np.stack([picture(seed=seed) for seed in (1, 2)])
    imagej = {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 0.3}
    tifffile.imwrite("in/imagej.tif", volume, imagej=True, resolution=(4, 4), metadata=imagej)
    tifffile.imwrite("in/a.ome.tif", movie, metadata={"axes": "TYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2})
    zarr.create_array("in/a.zarr", data=movie, dimension_names=["c", "y", "x"])
    (folder / "in/a.png").write_bytes(imagecodecs.png_encode(movie[0]))
    tifffile.imwrite("in/blank.tif", picture(contrast=0))
    (folder / "in/notes.txt").write_text("not an image")
    (folder / "in/._a.png").write_text("what macOS leaves")
    assert detect() == 0
    spots, summary = table("spots"), table("summary")
    expected = {
        "imagej.tif": detect_spots(volume, spacing=(0.3, 0.25, 0.25)),
        "a.ome.tif": detect_spots(movie, axes="TYX", spacing=2),
        "a.zarr": detect_spots(movie, axes="CYX"),
        "a.png": detect_spots(movie[0]),
    }
    for name, result in expected.items():
        numbers = result.table.select_dtypes("number")
        np.testing.assert_array_equal(spots.loc[spots["file"] == name, numbers.columns], numbers)
        saved = load_result(f"out/results/{name}.ubnspots")
        np.testing.assert_array_equal(saved.labels, result.labels)
        np.testing.assert_array_equal(saved.image, result.image)
        assert (
            (np.array(Image.open(f"out/overlays/{name}.png").convert("RGB")) == (255, 200, 0))
            .all(axis=-1)
            .any()
        )
    assert summary[["file", "t", "c", "count", "axes"]].to_numpy().tolist() == [
        ["a.ome.tif", 0, 0, 6, "TYX"],
        ["a.ome.tif", 1, 0, 6, "TYX"],
        ["a.png", 0, 0, 6, "YX"],
        ["a.zarr", 0, 0, 6, "CYX"],
        ["a.zarr", 0, 1, 6, "CYX"],
        ["blank.tif", 0, 0, 0, "YX"],
        ["imagej.tif", 0, 0, 2, "ZYX"],
    ]
    assert summary.iloc[-1][["spacing_z", "spacing_x", "unit", "status"]].tolist() == [0.3, 0.25, "µm", "ok"]
    assert summary[["count_lower", "count_upper", "noise_sd", "smoothing"]].notna().all(axis=None)


def test_an_unnamed_axis_is_z_unless_axes_says_otherwise(capsys):
    tifffile.imwrite("in/a.tif", np.stack([picture(seed=seed) for seed in range(5)]))
    assert detect() == 0
    assert table("summary")[["axes", "note"]].to_numpy().tolist() == [["ZYX", "unnamed axis read as z"]]
    assert "a.tif: unnamed axis read as z" in capsys.readouterr().err
    assert detect("--axes", "TYX", "--spacing", "0.5,0.5", "--unit", "um") == 0
    summary = table("summary")
    assert summary["count"].tolist() == [6] * 5 and summary["note"].isna().all()
    assert set(summary["unit"]) == {"µm"} and set(summary["spacing_x"]) == {0.5}


def test_bad_files_are_named_and_the_rest_go_on(folder, capsys):
    for name in "abc":
        tifffile.imwrite(f"in/{name}.tif", picture())
    (folder / "in/b.tif").write_bytes((folder / "in/b.tif").read_bytes()[:5000])
    assert detect() == 1
    assert "failed: b.tif" in capsys.readouterr().err
    summary = table("summary").set_index("file")
    assert summary["status"].tolist() == ["ok", "failed", "ok"]
    assert "cut short" in summary.loc["b.tif", "note"]
    assert table("spots")["file"].value_counts().to_dict() == {"a.tif": 6, "c.tif": 6}


def test_awkward_names_stay_apart_and_stay_text(folder):
    names = ["=1+1.tif", "a.tif", "a.tiff", "sub/a.tif", "zellkerné 1 #&%20.tif"]
    names += ['<img src=x onerror="y">.tif'] * (os.name != "nt")
    (folder / "in/sub").mkdir()
    for count, name in enumerate(names, 1):
        tifffile.imwrite(folder / "in" / name, picture((32, 32 * count)))
    assert detect(inputs=("in", "in/a.tif")) == 0
    assert counts() == {name.replace("=1", "'=1"): count for count, name in enumerate(names, 1)}
    assert "'=1+1.tif" in set(table("spots")["file"])
    pictures, texts, page = [], [], HTMLParser()
    page.handle_starttag = lambda tag, attributes: tag == "img" and pictures.append(dict(attributes)["src"])
    page.handle_data = texts.append
    page.feed((folder / "out/index.html").read_text("utf-8"))
    assert set(names) <= set(texts) and len(set(pictures)) == len(names)
    assert all((folder / "out" / unquote(link)).is_file() for link in pictures)


def test_an_odd_image_comes_first_on_the_page(folder):
    for seed in range(6):
        tifffile.imwrite(f"in/{seed}.tif", picture(seed=seed, contrast=0 if seed == 4 else 6))
    detect()
    cards = (folder / "out/index.html").read_text("utf-8").split("<figure")[1:]
    assert "4.tif" in cards[0] and ["Unusually low count" in card for card in cards] == [True] + [False] * 5


def test_every_image_of_a_file_or_of_a_set_of_files_is_fitted_once(folder):
    with tifffile.TiffWriter("in/positions.ome.tif") as writer:
        writer.write(picture((32, 32)))
        writer.write(picture((32, 64)))
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    for t in range(2):
        description = (
            f'<?xml version="1.0"?>'
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="96" '
            f'SizeY="64" SizeC="1" SizeZ="1" SizeT="2">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(
            f"in/t{t}.ome.tif", picture(seed=t), description=description, metadata=None, ome=False
        )
    assert detect() == 0
    assert table("summary").fillna({"series": 0})[["file", "series", "t", "count"]].to_numpy().tolist() == [
        ["positions.ome.tif", 0, 0, 1],
        ["positions.ome.tif", 1, 0, 2],
        ["t0.ome.tif", 0, 0, 6],
        ["t0.ome.tif", 0, 1, 6],
    ]


def test_flags_override_the_settings_file(capsys):
    tifffile.imwrite("in/a.tif", 1000 - picture())
    save_settings(Settings(polarity="dark", edge_cost=2, min_size=5000, level=0.9), "s.json")
    assert detect("--settings", "s.json", "--u", "0.1", "--min-size", "auto") == 0
    assert load_result("out/results/a.tif.ubnspots").settings == Settings(
        polarity="dark", u=0.1, level=0.9, axes="YX"
    )
    assert counts() == {"a.tif": 6}
    assert detect("--level", "95") == 1
    assert "level='95'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mask", "flag"), [("in/a_cells.png", "{stem}_cells.png"), ("in/masks/a.png", "in/masks")]
)
@pytest.mark.parametrize("chunks", [(), ("--chunks", "50")])
def test_counts_in_cells(folder, mask, flag, chunks):
    for name in ("a.ome.tif", "unpaired.tif"):
        tifffile.imwrite(f"in/{name}", picture())
    cells = Image.fromarray(np.repeat([[1] * 32 + [7] * 64], 64, axis=0).astype(np.uint8))
    cells.putpalette(list(range(96)))
    (folder / mask).parent.mkdir(exist_ok=True)
    cells.save(mask)
    for _ in range(2):
        assert detect("--cells", flag, *chunks) == 1
        assert table("cells")[["file", "cell", "count"]].to_numpy().tolist() == [
            ["a.ome.tif", 1, 2],
            ["a.ome.tif", 7, 4],
        ]
        assert sorted(table("spots")["cell"]) == [1, 1, 7, 7, 7, 7]
        assert table("summary")["status"].tolist() == ["ok", "failed"]


def test_only_what_changed_is_made_again(folder):
    for name in "ab":
        tifffile.imwrite(f"in/{name}.tif", picture())
    detect()
    before, spots = dates(folder), (folder / "out/spots.csv").read_bytes()
    (folder / "in/a.tif").touch()
    detect()
    assert dates(folder) == before and (folder / "out/spots.csv").read_bytes() == spots
    status = (folder / "in/b.tif").stat()
    tifffile.imwrite("in/b.tif", picture(contrast=0))
    os.utime("in/b.tif", ns=(status.st_atime_ns, status.st_mtime_ns))
    detect()
    assert (
        counts() == {"a.tif": 6, "b.tif": 0} and dates(folder)["a.tif.ubnspots"] == before["a.tif.ubnspots"]
    )
    detect("--level", "0.9")
    assert load_result("out/results/a.tif.ubnspots").settings.level == 0.9


@pytest.mark.parametrize("chunks", [(), ("--chunks", "50")])
def test_a_new_threshold_does_not_refit(folder, monkeypatch, chunks):
    tifffile.imwrite("in/a.tif", picture())
    detect(*chunks)
    overlay = (folder / "out/overlays/a.tif.png").read_bytes()
    monkeypatch.delattr(fits.ImageFits, "_fit")
    assert detect("--min-size", "5000", *chunks) == 0 and counts() == {"a.tif": 0}
    assert load_result(next(folder.glob("out/results/*"))).table.empty
    assert (folder / "out/overlays/a.tif.png").read_bytes() != overlay
    assert detect(*chunks) == 0 and counts() == {"a.tif": 6}


def test_a_review_reaches_the_tables_and_is_never_overwritten(folder):
    tifffile.imwrite("in/a.tif", picture())
    detect()
    path = folder / "out/results/a.tif.ubnspots"
    result = load_result(path)
    result.candidate_table.loc[0, "decision"] = "rejected"
    save_result(result, path)
    reviewed = path.read_bytes()
    for flags, status in [((), "reviewed"), (("--polarity", "dark"), "failed"), ((), "reviewed")]:
        assert detect(*flags) == (status == "failed")
        assert table("summary")["status"].tolist() == [status]
        assert len(table("spots")) == 5 * (status == "reviewed")
        assert path.read_bytes() == reviewed


def test_inputs_and_other_files_are_never_overwritten_or_outputs_read(folder, capsys):
    tifffile.imwrite("in/a.tif", picture())
    for out in ("in", "in", "in/out", "in/out"):
        assert detect(out=out) == 0 and counts(out) == {"a.tif": 6}
    assert detect(inputs=("in/overlays",), out="in") == 1
    assert "lies where outputs go" in capsys.readouterr().err
    (folder / "spots.csv").write_text("mine")
    assert detect(out=".") == 1 and (folder / "spots.csv").read_text() == "mine"
    with Outputs(folder / "out").held():
        assert detect() == 1
    assert "another run" in capsys.readouterr().err


def test_a_full_disk_stops_the_run_and_the_next_goes_on(folder, monkeypatch, capsys):
    for name in "abc":
        tifffile.imwrite(f"in/{name}.tif", picture())
    detect("--min-size", "5000")

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(image_tasks, "save_overlay", no_room)
        assert detect() == 1
    assert "disk is full" in capsys.readouterr().err and not list(folder.glob("out/*.csv"))
    assert detect() == 0 and set(counts().values()) == {6}
    assert len(list(folder.glob("out/overlays/*.png"))) == 3


def test_a_large_image_goes_on_from_its_last_chunk(folder, monkeypatch):
    tifffile.imwrite("in/a.tif", picture((128, 192)))
    fit_tile, fitted = tile_tasks.Job.fit_tile, []

    def interrupted(job, tile, progress):
        if len(fitted) >= stop_after:
            raise KeyboardInterrupt
        findings = fit_tile(job, tile, progress)
        fitted.append(tile.number)
        return findings

    monkeypatch.setattr(tile_tasks.Job, "fit_tile", interrupted)
    stop_after = 2
    assert detect("--chunks", "48") == 130
    assert not (folder / "out/results/a.tif.ome.zarr").exists()
    stop_after = 99
    assert detect("--chunks", "48") == 0
    assert sorted(fitted) == list(range(12))
    assert [path.name for path in (folder / "out/results").iterdir()] == ["a.tif.ome.zarr"]
    detect("--chunks", "48", out="fresh")
    pd.testing.assert_frame_equal(table("spots"), table("spots", "fresh"))
    np.testing.assert_array_equal(load_result("out/results/a.tif.ome.zarr").image, picture((128, 192)))


@pytest.mark.parametrize("how", ["kill"] + ["interrupt"] * (os.name != "nt"))
def test_a_stopped_process_is_resumed_and_imports_no_qt(folder, how):
    for seed in range(12):
        tifffile.imwrite(f"in/{seed}.tif", picture(seed=seed))
    forbid = "import sys; sys.modules.update(dict.fromkeys(['qtpy', 'napari', 'PyQt6', 'magicgui']))"
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{forbid}; {listen}; from napari_ubn_spots.cli import main; sys.exit(main())"
    with subprocess.Popen(
        [sys.executable, "-c", script, "detect", "in", "-o", "out"], stderr=subprocess.PIPE
    ) as run:
        while run.poll() is None and not list(folder.glob("out/overlays/*.png")):
            time.sleep(0.01)
        run.kill() if how == "kill" else run.send_signal(signal.SIGINT)
        errors = run.communicate()[1].decode()
    assert run.returncode != 0 and "left" in errors and "Traceback" not in errors
    finished = {name: date for name, date in dates(folder).items() if not name.startswith(".")}
    assert 0 < len(finished) < 12
    assert detect() == 0
    assert finished.items() <= dates(folder).items()
    assert list(counts().values()) == [6] * 12 and not list(folder.rglob(".ubn-partial*"))


def test_a_worker_process_does_not_wait_for_what_only_analyses_import():
    code = "import sys, napari_ubn_spots.batch; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "napari_ubn_spots.batch.image_tasks" in imported
    assert not {"matplotlib", "scipy.optimize", "scipy.stats"} & set(imported)
