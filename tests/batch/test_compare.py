"""`ubn-spots compare`, on the tables of a batch."""

import numpy as np
import pandas as pd
import pytest
from made_up import experiment

from napari_ubn_spots.cli import main
from napari_ubn_spots.files.tables import write_table

NAMES = {"control": "-dox", "treated": "<i>+dox"}


@pytest.fixture
def out(tmp_path):
    """A batch's tables. The images of a third condition have no cells, and one of them failed."""
    cells = experiment(np.random.default_rng(0), ratio=3)
    folders = cells.pop("condition").map(NAMES) + "/day" + cells.pop("replicate").astype(str)
    cells = cells.assign(file=folders + "/" + cells["file"].astype(str) + ".tif", cell=1, c=1)
    summary = cells.groupby(["file", "c"], as_index=False)["count"].sum().assign(status="ok")
    empty = pd.DataFrame({"file": ["007/day0/a.tif", "007/day0/b.tif"], "status": ["ok", "failed"]})
    write_table(cells.assign(touches_edge=cells.index % 10 == 0), tmp_path / "cells.csv")
    write_table(pd.concat([summary, empty]), tmp_path / "summary.csv")
    (tmp_path / "index.html").write_text("<h1>Spots</h1>\n<main></main>")
    (tmp_path / ".ubn-spots").mkdir()
    return tmp_path


def test_the_answer_is_printed_written_and_put_on_the_page_once(out, capsys):
    for _ in range(2):
        assert main(["compare", str(out), "--control=-dox"]) == 0
    printed, page = capsys.readouterr().out, (out / "index.html").read_text("utf-8")
    for said in ("times -dox", "007 has no cells", "72 of 720 cells are cut", "1 images failed", "by itself"):
        assert said in printed
    effects = pd.read_csv(out / "comparison" / "spots_per_cell_channel_1.csv").set_index("condition")
    assert 1 < effects.loc["<i>+dox", "ratio_lower"] < 3 < effects.loc["<i>+dox", "ratio_upper"]
    assert effects["replicates"].tolist() == [3, 3, 0]
    assert page.count("<section") == 1 and "<i>" not in page and "napari-ubn-spots" in page
    assert (out / page.split('<img src="')[1].split('"')[0]).is_file()


def test_another_table_and_other_replicates(out, capsys):
    assert main(["compare", str(out), "--table", "images", "--replicate", "file"]) == 0
    assert "Spots per image" in capsys.readouterr().out
    assert pd.read_csv(out / "comparison" / "spots_per_image_channel_1.csv")["replicates"][0] == 12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--value", "size"], "no column 'size'"),
        (["--channel", "0"], "channels [1]"),
        (["--level", "0"], "level must lie between"),
        (["--table", "tracks"], "no tracks.csv"),
        (["--control", "007"], "007, has no cells"),
        (["--conditions", "{condition}_*"], "not named like"),
    ],
)
def test_what_is_missing_is_named(out, capsys, flags, message):
    assert main(["compare", str(out), *flags]) == 1
    assert message in capsys.readouterr().err


def test_a_folder_that_is_no_batch_is_left_alone(tmp_path, capsys):
    assert main(["compare", str(tmp_path)]) == 1
    assert "not a finished batch" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
