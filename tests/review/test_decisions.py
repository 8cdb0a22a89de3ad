import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ubn_spots.review.columns import locate_in_cells, measure_in
from napari_ubn_spots.review.session import Review


def kept(review):
    labels = review.result.table["label"].tolist()
    assert np.unique(review.result.labels).tolist() == [0, *labels]
    return labels


def test_the_least_certain_come_first_and_sure_ones_never(review):
    assert review.doubtful().tolist() == [3, 4, 2]
    assert [review.next_doubtful(after) for after in (None, 3, 4, 2, 1)] == [3, 4, 2, 3, 3]
    review.decide([2, 3, 4], "accepted")
    assert review.next_doubtful() is None


def test_decisions_survive_thresholds_and_size_limits(review):
    review.decide([1], "rejected")
    review.decide([4], "accepted")
    assert kept(review) == [2, 3, 4]
    review.select(min_probability=0)
    assert kept(review) == [2, 3, 4, 5]
    review.select(min_probability=1, max_size=5)
    assert kept(review) == [4]


def test_decided_spots_leave_no_doubt_in_the_count(review):
    assert review.result.summary.loc[0, "count_lower"] < review.result.summary.loc[0, "count_upper"]
    review.decide([2, 3], "accepted")
    review.decide([4, 5], "rejected")
    assert review.result.summary.loc[0, ["count", "count_lower", "count_upper"]].tolist() == [3, 3, 3]
    assert review.result.expected_false == 0
    assert review.result.table["probability"].tolist() == [1.0, 0.9, 0.55]


def test_an_unknown_spot_is_named(review):
    with pytest.raises(ValueError, match="no spot 9"):
        review.decide([9], "accepted")
    assert not review.can_undo


def test_counts_in_cells_follow_decisions_and_edits(review):
    cells = np.where(np.arange(90) < 45, 1, 2)[:, None].repeat(130, axis=1)
    review.set_cells(cells, locate_in_cells(review.result, cells))
    review.decide([1, 2, 3, 4, 5], "accepted")
    mask = review.result.labels.copy()
    mask[70:80, 100:110] = 50
    review.take_mask(mask)
    table, per_cell = review.result.table, review.result.cell_table
    assert table["cell"].tolist() == (1 + (table["y"] > 45)).tolist()
    assert per_cell["count"].tolist() == per_cell["count_lower"].tolist() == [3, 3]


def test_other_images_are_measured_for_every_candidate_and_for_new_spots(review):
    other = np.full((90, 130), 7.0)
    for _ in range(2):  # measuring again replaces the columns
        review.add_columns(measure_in(review.result, other * 2, "red"))
        review.add_columns(measure_in(review.result, other, "red"))
    review.keep_measuring("red", other)
    mask = review.result.labels.copy()
    mask[70:80, 100:110] = 50
    review.take_mask(mask)
    review.select(min_probability=0)
    assert review.result.table["red_mean_intensity"].tolist() == pytest.approx([7] * 6)
    assert review.result.table["red_background"].tolist() == pytest.approx([7] * 6)


@pytest.mark.parametrize("rows", [4, 12], ids=["grazed", "mostly covered"])
def test_an_unkept_candidate_that_is_painted_on_is_measured_again(review, rows):
    before, mask = review.row(4).iloc[0], review.result.labels.copy()
    y, x = round(before["y"]), round(before["x"])
    mask[y - 12 : y - 7 + rows, x - 12 : x + 12] = 9
    review.take_mask(mask)
    assert review.row(4)["probability"].item() == before["probability"]
    review.decide([4], "accepted")
    after, left = review.row(4).iloc[0], np.argwhere(review.result.labels == 4)
    assert after["size"] == len(left) < before["size"]
    assert after["y"] == pytest.approx(left[:, 0].mean(), abs=0.3)


strokes = st.tuples(st.integers(0, 80), st.integers(0, 120), st.integers(1, 30), st.integers(0, 7))
decisions = st.tuples(st.integers(1, 5), st.sampled_from(["accepted", "rejected"]))


@given(st.lists(strokes | decisions, max_size=5))
def test_mask_and_table_always_agree_and_undo_restores_everything(discs, actions):
    review = Review(discs)
    for action in actions:
        if len(action) == 4:
            y, x, side, label = action
            mask = review.result.labels.copy()
            mask[y : y + side, x : x + side] = label
            review.take_mask(mask)
            assert np.array_equal(review.result.labels > 0, mask > 0)
        elif len(review.row(action[0])):
            review.decide([action[0]], action[1])
        sizes = np.bincount(review.result.labels.ravel())[kept(review)]
        assert review.result.table["size"].tolist() == sizes.tolist()
    while review.can_undo:
        review.undo()
    assert np.array_equal(review.result.candidates, discs.candidates)
    pd.testing.assert_frame_equal(review.result.candidate_table, discs.candidate_table, check_dtype=False)
