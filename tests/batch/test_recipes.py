"""From a folder to an answer: cells, colocalisation, conditions, tracks, masks and exports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import LocalCluster
from PIL import Image
from roifile import roiread

from napari_ubn_spots import Cancelled, Progress, Settings, load_result, measure_cells, save_result
from napari_ubn_spots.batch import fits, run_batch
from napari_ubn_spots.cli import main
from napari_ubn_spots.files.settings import save_settings
from napari_ubn_spots.review.folder import results_in_folder
from napari_ubn_spots.settings import Lesson

Y, X = np.mgrid[:96, :160]
CENTRES = (48, 42), (48, 118)
PLACES = [(0, 0), (-12, -8), (12, 8), (-8, 12), (8, -12), (0, 34)]  # the last is outside the nucleus


def lights(points):
    return sum(300 * np.exp(-((Y - y) ** 2 + (X - x) ** 2) / 4.5) for y, x in points)


def write(path, photons, axes, seed=0, **facts):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = np.random.default_rng(seed).poisson(30 + np.array(photons)).astype(np.uint16)
    tifffile.imwrite(path, image, imagej=True, metadata={"axes": axes} | facts)
    return image


def write_cells(path, foci, seed=0):
    """Two nuclei with `foci` spots each, in two channels alike."""
    nuclei = sum(200 * (np.hypot(Y - y, X - x) < 24) for y, x in CENTRES)
    spots = lights((y + dy, x + dx) for y, x in CENTRES for dy, dx in PLACES[:foci])
    return write(path, [nuclei, spots, spots], "CYX", seed)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def detect(*arguments, out="out"):
    return main(["detect", "in", "-o", out, "-q", *arguments])


def table(name):
    return pd.read_csv(f"out/{name}.csv")


def colours(name):
    return {colour for _, colour in Image.open(f"out/overlays/{name}.png").convert("RGB").getcolors()}


@pytest.mark.parametrize("chunks", [(), ("--chunks", "96")])
def test_one_file_holds_the_recipe_and_gives_the_cells_of_the_api(monkeypatch, chunks):
    image, recipe = write_cells("in/a.tif", 6), {"nuclei": 0, "spots": [1, 2], "colocalise": [1, 2]}
    Path("recipe.json").write_text(json.dumps(recipe))
    assert detect("--settings", "recipe.json", *chunks) == 0
    columns = ["c", "count", "touches_edge"]
    expected = measure_cells(image, axes="CYX", **recipe).cells
    assert table("cells")[columns].equals(expected[columns]) and expected["count"].tolist() == [5] * 4
    assert table("cells")["colocalised"].dropna().round().tolist() == [5, 5] and len(table("pairs")) >= 10
    assert table("summary")[["c", "count", "kind"]].to_numpy().tolist() == [
        [1, 12, "puncta"],
        [2, 12, "puncta"],
    ]
    assert {(0, 190, 255), (255, 200, 0)} <= colours("a.tif")

    monkeypatch.delattr(fits.ImageFits, "_fit")
    assert detect("--settings", "recipe.json", "--grow", "14", "--export", "labels", *chunks) == 0
    assert table("cells")[["count", "nuclear_count"]].to_numpy().tolist() == [[6, 5]] * 4
    grown, nuclei = (tifffile.imread(f"out/exports/a.tif.{name}.tif") for name in ("cells", "nuclei.labels"))
    assert (grown > 0).sum() > 2 * (nuclei > 0).sum() > 0


def test_a_corrected_nucleus_reaches_the_table_and_a_missing_channel_is_named():
    write_cells("in/a.tif", 2)
    write("in/b.tif", lights(CENTRES), "YX")
    assert detect("--nuclei", "0", "--spots", "1") == 1
    assert "needs channel 1" in table("summary")["note"][1] and len(table("cells")) == 2
    nuclei = load_result("out/results/a.tif.nuclei.ubnspots")
    rows = nuclei.candidate_table
    rows = rows.assign(decision=rows["decision"].mask(rows["x"] < 80, "rejected"))
    save_result(nuclei.replace(candidate_table=rows), "out/results/a.tif.nuclei.ubnspots")
    detect("--nuclei", "0", "--spots", "1")
    assert table("cells")["x"].round().tolist() == [118] and table("summary")["status"][0] == "reviewed"


def test_conditions_share_one_calibration_and_are_compared(capsys, monkeypatch):
    for seed in range(6):
        write_cells(f"in/{'drug' if seed % 2 else 'control'}/{seed}.tif", 5 if seed % 2 else 1, seed)
    flags = "--nuclei", "0", "--spots", "1", "--conditions", "folders"
    assert detect(*flags) == 0
    printed = capsys.readouterr().out
    assert (
        "times control" in printed
        and "by itself" not in printed
        and list(Path("out").glob("comparison/*.svg"))
    )
    assert table("cells").groupby("condition")["count"].mean().to_dict() == {"control": 1, "drug": 5}
    assert table("summary")[["noise_sd", "spot_width_x"]].nunique().tolist() == [1, 1]
    spots = table("spots")
    assert detect("--settings", "out/settings_used.json", out="again") == 0
    pd.testing.assert_frame_equal(pd.read_csv("again/spots.csv"), spots)
    write_cells("in/drug/late.tif", 5, 9)
    assert detect(*flags) == 0 and "6 of 7 images are already done" in capsys.readouterr().err
    assert detect(*flags[:4]) == 0 and table("summary")["noise_sd"].nunique() == 7
    assert not Path("out/comparison").exists()


@pytest.mark.parametrize("flags", [(), ("--chunks", "96"), ("--learn", "once")])
def test_a_mask_hides_what_is_under_it(flags):
    write("in/a.tif", lights(CENTRES) + 9000 * (X > 140), "YX")
    tifffile.imwrite("in/a_mask.tif", (X < 80).astype(np.uint8), photometric="miniswhite")
    assert detect("--kind", "puncta", "--mask", "{stem}_mask.tif", *flags) == 0
    assert table("spots")["x"].round().tolist() == [42]


def test_tracks_have_seconds_and_are_drawn():
    movie = [lights([(20, 20 + 3 * t), (50, 80), (80, 140 - 3 * t)]) for t in range(6)]
    write("in/a.tif", movie, "TYX", finterval=0.5)
    write("in/still.tif", movie[0], "YX")
    assert detect("--kind", "puncta", "--track", "--drift", "keep") == 1
    assert "tracks need a movie" in table("summary")["note"].iloc[-1]
    assert table("spots").groupby("track_id")["y"].mean().round().sort_values().tolist() == [20, 50, 80]
    assert table("spots")["t_physical"].max() == 2.5 and len(table("drift")) == 6
    assert sorted(table("tracks")["speed"].round()) == [0, 3, 3] and (255, 90, 220) in colours("a.tif")
    detect("--kind", "puncta")
    assert (255, 90, 220) not in colours("a.tif") and not Path("out/tracks.csv").exists()


def test_exports_follow_the_threshold():
    write_cells("in/a.tif", 3)
    flags = "--kind", "puncta", "--channel", "1", "--export", "rois", "labels"
    for limit, count in [((), 6), (("--min-brightness", "5000"), 0)]:
        assert detect(*flags, *limit) == 0
        assert len(roiread("out/exports/a.tif.rois.zip")) == count
        assert len(np.unique(tifffile.imread("out/exports/a.tif.labels.tif"))) == count + 1


@pytest.mark.parametrize(
    "flags", [("--channel", "1"), ("--channel", "1", "--chunks", "96"), ("--nuclei", "0", "--spots", "1")]
)
def test_a_new_lesson_does_not_refit(monkeypatch, flags):
    write_cells("in/a.tif", 3)
    save_settings(Settings(kind="puncta", lesson=Lesson(kind="puncta", intercept=-40)), "taught.json")
    assert detect("--kind", "puncta", *flags) == 0 and len(table("spots")) == 6
    monkeypatch.delattr(fits.ImageFits, "_fit")
    assert detect("--settings", "taught.json", *flags) == 0 and table("spots").empty
    assert detect("--kind", "puncta", *flags) == 0 and len(table("spots")) == 6


def test_a_batch_from_python_reports_and_can_be_cancelled():
    for seed in range(3):
        write_cells(f"in/{seed}.tif", 2, seed)
    settings = Settings(kind="puncta", channel=1)
    progress = Progress(lambda fraction, _: fraction > 0.1 and progress.cancel())
    with pytest.raises(Cancelled):
        run_batch(settings, ["in"], "out", progress=progress)
    assert not Path("out/summary.csv").exists()
    outcome = run_batch(settings, ["in"], "out")
    assert str(outcome).startswith("12 spots in 3 of 3 images") and outcome.page.is_file()


def test_a_recipe_runs_on_a_cluster():
    for seed in range(4):
        write_cells(f"in/{'ab'[seed % 2]}/{seed}.tif", 2, seed)
    flags = "--nuclei", "0", "--spots", "1", "--control", "b", "--export", "rois"
    local = {
        "host": "127.0.0.1",
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, **local) as cluster:
        assert detect(*flags, "--scheduler", cluster.scheduler_address) == 0
        assert any("cluster_task" in name for name in cluster.scheduler.task_prefixes)
    assert table("cells")["count"].tolist() == [2] * 8 and len(list(Path("out/exports").rglob("*.zip"))) == 8


def test_an_image_that_cannot_be_learned_from_fails_alone():
    for seed, name in enumerate(["in/a.tif", "in/b.tif", "in/c.tif"]):
        tifffile.imwrite(name, write_cells(name, 3, seed)[1], compression="zlib")
    with Path("in/b.tif").open("r+b") as file:  # its header stays whole
        file.seek(3000)
        file.write(bytes(400))
    assert detect("--kind", "puncta", "--learn", "once") == 1
    summary = table("summary")
    assert summary["status"].tolist() == ["ok", "failed", "ok"] and summary["noise_sd"].nunique() == 1


def test_a_track_has_the_cell_that_it_starts_in():
    movie = [write_cells("in/a.tif", 3, seed) for seed in range(4)]
    tifffile.imwrite("in/a.tif", np.array(movie), imagej=True, metadata={"axes": "TCYX"})
    assert detect("--nuclei", "0", "--spots", "1", "--track") == 0
    cells = table("cells").query("t == 0").set_index("cell")
    tracks = table("tracks").join(cells["x"], on="cell", rsuffix="_of_cell")
    assert len(tracks) == 6 and (abs(tracks["x"] - tracks["x_of_cell"]) < 24).all()


def test_teaching_draws_on_images_of_one_name_in_different_folders():
    for seed, condition in enumerate(("control", "treated")):
        write_cells(f"in/{condition}/field1.tif", 3, seed)
    assert detect("--kind", "puncta", "--channel", "1") == 0
    results = results_in_folder(Path("out"), Settings(kind="puncta"), Progress())
    assert [one.name for one in results] == ["control/field1.tif", "treated/field1.tif"]
