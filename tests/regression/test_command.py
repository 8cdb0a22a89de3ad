import codecs
import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from napari.layers import Points
from napari_builtins.io import napari_write_points

from napari_ubn_spots import fit_outliers
from napari_ubn_spots.cli import main
from napari_ubn_spots.files.tables import read_table, write_table
from napari_ubn_spots.outliers.sample import article_table

TABLE = article_table()[["x", "y"]].round(4)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
IMAGEJ = TABLE.rename(columns=str.upper).set_axis(pd.RangeIndex(1, 101, name=" ")).assign(Label="a.tif")


@pytest.fixture(scope="module")
def expected():
    return fit_outliers(TABLE["x"], TABLE["y"]).outlier_probability


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the command on a table with this content, which it must leave as it is."""
    monkeypatch.chdir(tmp_path)

    def command(content, *options, x="x", y="y"):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / "in.csv").write_bytes(content)
        status = main(["outliers", "in.csv", "--x", x, "--y", y, *options])
        assert (tmp_path / "in.csv").read_bytes() == content
        return status

    return command


def written(name="in_outliers.csv"):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def test_the_summary_is_printed_and_the_table_and_plot_are_written(run, expected, capsys):
    assert run(CLEAN, "-o", "out.csv", "--plot", "out.png") == 0
    assert "4 of 100 points are probably outliers" in capsys.readouterr().out
    table = pd.read_csv("out.csv")
    assert table[["x", "y"]].equals(TABLE)
    np.testing.assert_allclose(table["outlier_probability"], expected, atol=1e-6)
    assert imread("out.png").std() > 0.05


def test_settings_and_several_predictors_are_passed_on(run, capsys):
    table = TABLE.assign(z=np.arange(100) % 7)
    assert (
        run(
            table.to_csv(),
            "--x",
            "z",
            "--prior-outlier",
            "0.05",
            "--outlier-range",
            "-100",
            "100",
            "--plot",
            "a.svg",
        )
        == 0
    )
    assert repr(fit_outliers(table[["x", "z"]], table["y"], 0.05, (-100, 100))) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (IMAGEJ.to_csv(), []),
        (IMAGEJ.to_csv(sep="\t"), []),
        (CLEAN.replace(",", ";"), []),
        (CLEAN.replace(",", ", "), []),
        (CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"), []),
        (TABLE.to_csv(sep=";", decimal=","), ["--decimal", ","]),
        ("Run 7, day 2\n" + CLEAN, ["--skip-rows", "1"]),
        (TABLE.assign(unit="µm").to_csv().encode("cp1252"), ["--encoding", "cp1252"]),
        (CLEAN.replace("x,y\n", "X,Y\nSpot x,Spot y\nX,Y\n(micron),\n"), []),  # as TrackMate's
        (CLEAN.replace("x,y\n", "x,y\nµm,a.u.\n"), []),
        (CLEAN.replace("x,y\n", "x,y\nµm,a.u.\n"), ["--skip-rows", "1"]),
        (CLEAN + " \n,\n", []),
        ("sep=;\n" + CLEAN.replace(",", ";"), []),
        ("\n,\n" + CLEAN, []),
        (CLEAN.replace("\n", ",\n"), []),
    ],
    ids=range(15),
)
def test_tables_as_people_save_them_give_the_clean_result(run, expected, content, options):
    assert run(content, *options) == 0
    np.testing.assert_allclose(written()["outlier_probability"].astype(float), expected, atol=1e-6)


def test_naparis_points_file_is_read_and_its_columns_are_kept(run, expected, tmp_path):
    layer = Points(TABLE[["y", "x"]].to_numpy(), features={"outlier_probability": np.ones(100)})
    napari_write_points("points.csv", *layer.as_layer_data_tuple()[:2])
    assert run((tmp_path / "points.csv").read_bytes(), x="axis-1", y="axis-0") == 0
    table = pd.read_csv("in_outliers.csv")
    assert (table["outlier_probability"] == 1).all()
    np.testing.assert_allclose(table["outlier_probability_2"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (TABLE.to_csv(sep=";", decimal=","), [], "pass --decimal"),
        ("Results,\n" + CLEAN, [], "pass --skip-rows"),
        ("Results of day 2\n" + CLEAN, [], "title"),
        (CLEAN + "1,2,3\n", [], "first row names each column"),
        (CLEAN + "1,#DIV/0!\n", [], "'y' holds text, not numbers: '#DIV/0!' in row 101"),
        (CLEAN.encode("utf-16"), [], "encoding utf-8"),
        (CLEAN, ["--encoding", "klingon"], "unknown encoding"),
        (TABLE[["x", "y", "x"]].to_csv(), [], "2 columns are named 'x'"),
        (IMAGEJ.assign(Label=["a"] * 96 + ["Mean", "SD", "Min", "Max"]).to_csv(), [], "ends in a summary"),
        ("", [], "empty"),
        (TABLE.assign(y="").to_csv(), [], "column 'y' is empty"),
        ("x;y\n" + "1.234;0,5\n" * 9, ["--decimal", ","], "one decimal mark"),
        ("x,y\n", [], "Too few points"),
        (CLEAN, ["--x", "area"], "no column 'area'"),
        (CLEAN, ["--x", "x"], "given once"),
        (CLEAN, ["-o", "in.csv"], "overwritten"),
        (CLEAN, ["-o", "nowhere/out.csv"], "no folder"),
    ],
    ids=range(17),
)
def test_other_tables_get_a_message_that_names_the_cause(run, capsys, tmp_path, content, options, cause):
    assert run(content, *options) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_cells_and_incomplete_rows_come_back_as_they_were(run, capsys):
    table = TABLE.astype(str).assign(well=["007", "NA", "=1+1", "-0.50"] * 25)
    table.loc[2, "y"] = "n/a"
    assert run(table.to_csv(index=False)) == 0
    assert "row 3 " in capsys.readouterr().err
    assert written()[["x", "y", "well"]].equals(table.replace("=1+1", "'=1+1"))
    assert np.flatnonzero(written()["outlier_probability"] == "").tolist() == [2]


def test_an_earlier_output_is_not_overwritten_unasked(run):
    assert run(CLEAN) == run(CLEAN, "--seed", "1") == 0
    assert not written().equals(written("in_outliers_2.csv"))


@given(st.lists(st.text('=+-@ab1.,;"\n é', min_size=1), min_size=1))
def test_written_text_comes_back_and_is_never_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    write_table(pd.DataFrame({"n": -1, "=name": texts}), path)
    cells = read_table(path)["'=name"]
    assert [cell.removeprefix("'") for cell in cells] == texts
    for cell in cells[cells.str[0].isin(list("=+-@"))]:
        assert np.isfinite(float(cell.replace(",", ".")))


@pytest.mark.parametrize("text", ["µm", "two\nlines", "a\r=1+1"])
def test_excel_gets_one_row_and_the_right_letters(tmp_path, text):
    write_table(pd.DataFrame({"n": [1], "unit": [text]}), tmp_path / "a.csv")
    content = (tmp_path / "a.csv").read_bytes()
    excel = content.decode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "cp1252")
    assert list(csv.reader(io.StringIO(excel, newline=""))) == [["n", "unit"], ["1", text]]
