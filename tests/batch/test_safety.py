"""What a batch must never lose, mix or pass over in silence."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from napari_ubn_spots import load_result, save_result
from napari_ubn_spots.cli import main


def squares(count, seed=0):
    image = np.random.default_rng(seed).normal(300, 20, (32, 32 * count))
    image[10:22] += 200 * (abs(np.arange(32 * count) % 32 - 15.5) < 6)
    return image.astype(np.uint16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for seed, name in enumerate("ab"):
        tifffile.imwrite(f"in/{name}.tif", squares(3, seed))
    return tmp_path


def detect(*arguments):
    return main(["detect", "in", *arguments, "-o", "out", "-q"])


def summary():
    return pd.read_csv("out/summary.csv").set_index("file")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


def review(path):
    result = load_result(path)
    result.candidate_table.loc[result.candidate_table["label"] == result.table["label"][0], "decision"] = (
        "rejected"
    )
    save_result(result.replace(), path)
    return Path(path).read_bytes()


@pytest.mark.parametrize(
    ("typo", "message"),
    [
        (["inn"], "no file or folder inn"),
        (["--cells", "{stem}_cels.tif"], "no image can be fitted"),
        (["--channel", "7"], "no image can be fitted"),
        (["--conditions", "{condition}_*"], "not named like"),
    ],
)
def test_a_typing_error_leaves_the_output_as_it_was(folder, capsys, typo, message):
    assert detect() == 0
    before = contents(folder / "out")
    assert detect(*typo) == 1 and message in capsys.readouterr().err
    assert contents(folder / "out") == before


def test_every_image_in_a_folder_is_fitted_or_named(folder, capsys):
    grey = (squares(3) // 3).astype(np.uint8)
    Image.fromarray(grey).convert("RGB").save("in/c.JPG", quality=95)
    Image.fromarray(grey).save("in/d.bmp")
    for name in ("e.lsm", "f.STK"):
        shutil.copy("in/a.tif", f"in/{name}")
    assert detect() == 0
    printed = capsys.readouterr()
    assert "5 of 5 images, and 1 skipped" in printed.out and "not read: d.bmp" in printed.err
    assert "d.bmp" in (folder / "out/index.html").read_text("utf-8")
    assert summary()["note"].dropna().str.contains("luminance").to_dict() == {"c.JPG": True}


def test_another_images_result_is_refused_and_left(folder):
    detect()
    save_result(load_result("out/results/a.tif.ubnspots"), "out/results/b.tif.ubnspots")
    stray = Path("out/results/b.tif.ubnspots").read_bytes()
    assert detect() == 1 and "from another image" in summary().loc["b.tif", "note"]
    assert Path("out/results/b.tif.ubnspots").read_bytes() == stray
    shutil.copy("out/results/a.tif.ubnspots", "out/results/b.tif.ubnspots")  # which holds no review
    assert detect() == 0
    np.testing.assert_array_equal(load_result("out/results/b.tif.ubnspots").image, squares(3, 1))


def test_a_truncated_result_is_set_aside_and_fitted_again():
    detect()
    os.truncate("out/results/b.tif.ubnspots", 1000)
    assert detect() == 0 and summary()["count"].tolist() == [3, 3]
    assert Path("out/results/b.tif.ubnspots.damaged").stat().st_size == 1000
    assert "damaged" in summary().loc["b.tif", "note"]


def test_a_review_keeps_its_columns_and_decisions_under_a_new_limit():
    detect()
    path = "out/results/a.tif.ubnspots"
    result = load_result(path)
    save_result(result.replace(candidate_table=result.candidate_table.assign(phase="=G1")), path)
    reviewed = review(path)
    assert detect() == 0 and summary()["count"].tolist() == [2, 3]
    assert pd.read_csv("out/spots.csv")["phase"].dropna().tolist() == ["'=G1"] * 2
    assert detect("--min-size", "5000") == 0 and summary()["count"].tolist() == [0, 0]
    assert detect() == 0 and summary()["count"].tolist() == [2, 3]
    assert Path(path).read_bytes() == reviewed


def test_a_folder_of_the_first_release_keeps_its_review_and_refits_the_rest(folder, capsys):
    """0.1.0 wrote the archive, with a spot of a.tif rejected. It must never be written again."""
    with zipfile.ZipFile(Path(__file__).with_name("batch_0.1.0.zip")) as archive:
        archive.extractall(folder)
    reviewed = Path("out/results/a.tif.ubnspots").read_bytes()
    for flags, status in [([], "reviewed"), (["--polarity", "dark"], "failed"), ([], "reviewed")]:
        assert detect(*flags) == (status == "failed")
        assert summary()["status"].tolist() == [status, "ok"]
        assert Path("out/results/a.tif.ubnspots").read_bytes() == reviewed
    assert summary()["count"].tolist() == [2, 3] and "earlier version" in summary().loc["a.tif", "note"]
    assert "1 of 2 results are of another input, setting or version" in capsys.readouterr().err
    assert all(one.learned for one in load_result("out/results/b.tif.ubnspots").calibrations.values())


def test_a_users_own_files_in_the_output_folder_stay(folder, capsys):
    detect()
    (folder / "out/comparison").mkdir()
    own = [folder / "out" / name for name in ("tracks.csv", "settings.json", "comparison/mine.txt")]
    for path in own:
        path.write_text("mine")
    assert detect("--level", "0.9") == 0
    assert detect("--track") == 1 and "already has tracks.csv" in capsys.readouterr().err
    assert [path.read_text() for path in own] == ["mine"] * 3
