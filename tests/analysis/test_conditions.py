"""Comparing conditions, and where they come from."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from made_up import experiment
from scipy import stats

from napari_ubn_spots import compare_conditions
from napari_ubn_spots.analysis.figures import save_figure
from napari_ubn_spots.analysis.grouping import assign_conditions
from napari_ubn_spots.analysis.hierarchy import Design, _given_sds
from napari_ubn_spots.analysis.methods import methods_paragraph
from napari_ubn_spots.analysis.recipe import Recipe

RATIO = ["ratio", "ratio_lower", "ratio_upper"]


@pytest.fixture
def table():
    return experiment(np.random.default_rng(0))


def ratio(table, **options):
    return compare_conditions(table, **options).effects.loc["treated", RATIO].to_numpy(float)


def test_folding_the_levels_gives_the_dense_linear_model():
    rng = np.random.default_rng(0)
    design = Design(np.array([0, 0, 1, 2, 2, 2, 3, 4]), np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 2, 1]))
    z, error, sds = rng.normal(size=8), rng.uniform(0.1, 1, 8), np.array([0.7, 0.4, 0.3])
    groups = design.replicate[design.sample], design.sample, np.arange(8)
    variance = np.diag(error) + sum(
        sd**2 * (one == one[:, None]) for sd, one in zip(sds, groups, strict=True)
    )
    x, inverse = np.eye(3)[design.condition[design.sample]], np.linalg.inv(variance)
    covariance = np.linalg.inv(x.T @ inverse @ x)
    mean = covariance @ x.T @ inverse @ z
    left = z - x @ mean
    evidence = (np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(variance)[1] - left @ inverse @ left) / 2
    dense = evidence, mean, covariance.diagonal(), covariance[0], z - error * (inverse @ left)
    for ours, wanted in zip(_given_sds(design, z, error, sds[None]), dense, strict=True):
        np.testing.assert_allclose(np.squeeze(ours), wanted)


def test_with_many_cells_the_interval_is_that_of_a_t_test_on_replicates():
    table = experiment(np.random.default_rng(1), days=6, images=1, cells=2000, day_sd=1, dish_sd=0.4)
    logs = np.log(table.groupby(["condition", "replicate"])["count"].mean())
    for test, replicate in ((stats.ttest_rel, "replicate"), (stats.ttest_ind, "file")):
        wanted = test(logs["treated"], logs["control"]).confidence_interval()
        np.testing.assert_allclose(np.log(ratio(table, replicate=replicate)[1:]), wanted, atol=0.06)


def test_intervals_cover_when_dishes_differ_and_spots_are_rare():
    rng = np.random.default_rng(2)
    tables = [experiment(rng, 2, mean=0.15, days=4, day_sd=0, dish_sd=0.4) for _ in range(30)]
    unpaired = [one.assign(replicate=one["file"] // 4) for one in tables]
    middle, lower, upper = np.array([ratio(one) for one in unpaired]).T
    assert ((lower < 2) & (upper > 2)).sum() >= 26
    assert np.median(middle) == pytest.approx(2, rel=0.2)


def test_means_and_positive_shares_are_those_of_the_data(table):
    effects = compare_conditions(table, positive=5).effects
    by_condition = table.assign(positive=table["count"] >= 5).groupby("condition")
    np.testing.assert_allclose(effects["mean"], by_condition["count"].mean(), rtol=0.05)
    np.testing.assert_allclose(effects["positive"], by_condition["positive"].mean(), atol=0.03)
    assert effects.eval("mean_lower < mean < mean_upper and positive_lower < positive < positive_upper").all()
    assert effects.loc["control", RATIO].tolist() == [1, 1, 1]
    assert effects[["replicates", "images", "rows"]].to_numpy().tolist() == [[3, 12, 360]] * 2


def test_the_ratio_does_not_depend_on_units_row_order_or_the_choice_of_control(table):
    table["light"] = table["count"] + 0.5
    plain = ratio(table, value="light")
    other = table.assign(light=table["light"] * 1e-4).sample(frac=1, random_state=0)
    np.testing.assert_allclose(ratio(other, value="light"), plain, rtol=1e-3)
    back = compare_conditions(table, "light", control="treated").effects.loc["control", RATIO]
    np.testing.assert_allclose(1 / back.to_numpy(float)[[0, 2, 1]], plain, rtol=1e-3)


def test_cells_cut_by_the_edge_are_left_out_and_the_output_says_so(table):
    cut = table.query("condition == 'treated'").assign(count=0, touches_edge=True)
    both = pd.concat([table.assign(touches_edge=False), cut])
    np.testing.assert_allclose(ratio(both), ratio(table))
    assert "360 of 1,080 cells are cut by the edge" in str(compare_conditions(both))
    assert ratio(both, keep_edge=True)[0] == pytest.approx(ratio(table)[0] / 2, rel=0.05)


def test_crowded_cells_are_named(table):
    assert "In 7 cells the spots are too crowded" in str(
        compare_conditions(table.assign(crowded=table.index < 7))
    )


def test_one_image_a_condition_gets_a_message_and_no_interval(table):
    comparison = compare_conditions(table[table["file"].isin([0, 4])])
    assert comparison.effects.filter(regex="lower|upper").isna().all(axis=None)
    assert "treated has only one image" in str(comparison)


def test_a_condition_without_cells_is_named(table):
    table["touches_edge"] = table["condition"] == "treated"
    assert "treated has no cells" in str(compare_conditions(table))
    with pytest.raises(ValueError, match=r"control, treated, has no cells.*cut by the edge"):
        compare_conditions(table, control="treated")


def test_a_condition_without_any_spot_has_a_finite_limit(table):
    table.loc[table["condition"] == "treated", "count"] = 0
    treated = compare_conditions(table).effects.loc["treated"]
    assert 0 < treated["ratio_upper"] < 0.02 and treated["positive_upper"] < 0.1
    assert "nothing to compare" in str(compare_conditions(table.assign(count=0)))


def test_a_row_for_each_image_will_do():
    values = [30.2, 41.7, 0.0, 25.1, 80.4, 66.0, 91.3, 120.9]
    table = pd.DataFrame(
        {"file": range(8), "condition": np.repeat(["control", "treated"], 4), "pairs": values}
    )
    comparison = compare_conditions(table, "pairs")
    assert comparison.title == "pairs per image"
    assert (
        comparison.effects.loc["treated", "ratio_lower"]
        < 3.7
        < comparison.effects.loc["treated", "ratio_upper"]
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"value": "foci"}, "no column 'foci'"),
        ({}, {"control": "mock"}, "none of the conditions: control, treated"),
        ({"count": "many"}, {}, "must hold numbers"),
        ({"count": -1}, {}, "negative mean"),
        ({"c": np.arange(720) % 2}, {}, r"channels \[0, 1\]"),
    ],
)
def test_bad_input_is_named(table, change, options, message):
    with pytest.raises(ValueError, match=message):
        compare_conditions(table.assign(**change), **options)


def test_names_stay_text_in_the_figure_and_the_methods(table, tmp_path):
    names = {"control": "007", "treated": "<b>$5 & $x^2"}
    comparison = compare_conditions(table.assign(condition=table["condition"].map(names)))
    save_figure(comparison, tmp_path / "figure.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "figure.svg").iter()}
    assert {*names.values(), "360 cells", "spots per cell"} <= texts
    assert "007: 360 cells, 12 images, 3 replicates" in methods_paragraph(Recipe(nuclei=0), comparison)


def groups(files, source=None):
    return assign_conditions(pd.DataFrame({"file": files}), source).drop(columns="file").to_numpy().tolist()


def test_conditions_come_from_folders_or_a_pattern():
    assert groups(["all/wt/1.tif", "all/ko/1.tif", "all/wt/1.tif"]) == [["wt"], ["ko"], ["wt"]]
    assert groups(["wt/a/1.tif", "ko/b/x/1.tif"]) == [["wt", "a"], ["ko", "b"]]
    files = ["x/0.5\xa0uM_r1.ome.tif", "x/wt_r2.tif"]
    assert groups(files, "{condition}_{replicate}") == [["0.5 uM", "r1"], ["wt", "r2"]]


def test_conditions_come_from_a_table_as_text(tmp_path):
    (tmp_path / "plan.csv").write_text(
        "File;Condition ;Replicate\nday\\a.tif;007;1\n;;\nb;NA;1\n", "utf-8-sig"
    )
    assert groups(["day/a.tif", "day/b.tif"], tmp_path / "plan.csv") == [["007", "1"], ["NA", "1"]]


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        (["a.tif", "ko/b.tif"], None, "a.tif is in no condition's subfolder"),
        (["wt/a.tif", "ko/1/b.tif"], None, "ko/1/b.tif is in a replicate's folder"),
        (["a.tif"], "{condition}_*", "a.tif is not named like"),
        (["wt_1.tif", "WT_2.tif"], "{condition}_*", "wt, WT differ only in letter case"),
        (["a.tif"], "{dose}", "must hold {condition}"),
        (["a.tif"], "plan.csv", "or a file"),
        (["a.tif"], pd.DataFrame({"file": ["b.tif"], "condition": "wt"}), "a.tif is without a condition"),
        (["1/a.tif", "2/a.tif"], pd.DataFrame({"file": ["a.tif"], "condition": "wt"}), "give the folders"),
    ],
)
def test_an_image_without_a_clear_condition_is_named(files, source, message):
    with pytest.raises(ValueError, match=message):
        groups(files, source)
