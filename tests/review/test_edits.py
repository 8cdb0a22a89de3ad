import numpy as np
import pytest
import scenes

from napari_ubn_spots import detect_spots
from napari_ubn_spots.review.session import Review
from napari_ubn_spots.review.spots import positions


def paint(review, where, label):
    mask = review.result.labels.copy()
    mask[where] = label
    return review.take_mask(mask)


def row(review, label):
    return review.row(label).iloc[0]


def centre(review, label):
    return row(review, label)[["y", "x"]].astype(float).round().astype(int).tolist()


def test_an_untouched_mask_is_no_edit(review):
    assert review.take_mask(review.result.labels) == []
    assert not review.edited


def test_a_painted_spot_is_measured_on_the_raw_pixels(review, discs):
    assert paint(review, np.s_[70:80, 100:106], 40) == [40]
    spot = row(review, 40)
    assert (spot["y"], spot["x"], spot["size"]) == pytest.approx((74.5, 102.5, 60), abs=0.01)
    assert (spot["x_physical"], spot["physical_size"]) == pytest.approx((51.25, 15), abs=0.01)
    assert spot["mean_intensity"] == pytest.approx(discs.image[70:80, 100:106].mean(), abs=1e-4)
    assert spot["manual"] and spot["decision"] == "accepted" and not spot["touches_edge"]
    assert not discs.candidates[70:80, 100:106].any()


def test_paint_extends_the_spot_that_it_touches_and_elsewhere_makes_a_new_one(review):
    (y, x), size = centre(review, 1), row(review, 1)["size"]
    assert paint(review, np.s_[y, x : x + 14], 1) == [1]
    assert row(review, 1)["size"] > size
    assert paint(review, np.s_[70:80, 100:110], 1) == [6]


def test_the_label_of_a_hidden_candidate_is_not_taken_over(review):
    hidden = row(review, 4)
    assert paint(review, np.s_[70:80, 100:110], 4) == [6]
    assert row(review, 4).equals(hidden)


def test_painting_over_a_hidden_candidate_does_not_double_it(review):
    y, x = centre(review, 4)
    paint(review, np.s_[y - 6 : y + 7, x - 6 : x + 7], 9)
    review.select(min_probability=0)
    assert review.result.table["label"].tolist() == [1, 2, 3, 5, 9]


def test_erasing_rejects_a_spot_and_cutting_splits_one(review):
    paint(review, review.result.labels == 2, 0)
    assert row(review, 2)[["decision", "manual"]].tolist() == ["rejected", True]
    y, x = centre(review, 1)
    paint(review, np.s_[y - 12 : y + 12, x + 2], 0)
    assert row(review, 1)["x"] < x < row(review, 6)["x"]


def test_filling_a_touching_spot_merges_the_two(review):
    y, x = centre(review, 1)
    size = row(review, 1)["size"]
    paint(review, np.s_[y - 12 : y + 12, x + 2 : x + 12], 20)
    paint(review, review.result.labels == 20, 1)
    assert review.row(20).empty and row(review, 1)["size"] > size


def test_edits_stay_in_their_frame_in_any_axis_order(discs):
    movie = np.stack([discs.image.T] * 2, axis=1)
    review = Review(detect_spots(movie, axes="XTY"))
    second, first = paint(review, np.s_[100:106, :, 70:80], 40)
    assert row(review, first)[["t", "y", "x", "size"]].tolist() == pytest.approx(
        [0, 74.5, 102.5, 60], abs=0.01
    )
    assert row(review, second)["t"] == 1


def test_without_its_image_a_result_refuses_new_outlines_but_not_erasing(discs):
    review = Review(discs.replace(image=None))
    with pytest.raises(ValueError, match="without its image"):
        paint(review, np.s_[70:80, 100:110], 40)
    assert not review.edited
    assert paint(review, review.result.labels == 1, 0) == [1]


def test_puncta_are_added_moved_and_deleted():
    scene = scenes.puncta((96, 96), 12, (1.4, 1.4), np.random.default_rng(0))
    review = Review(detect_spots(scene.image, kind="puncta"))
    found = review.result.table
    labels, points = found["label"].to_numpy(), positions(found, review.result.layout)
    assert review.take_points(labels, points) == []
    assert review.take_points(labels[1:], points[1:]) == [labels[0]]
    assert row(review, labels[0])[["decision", "manual"]].tolist() == ["rejected", True]

    # A point that napari adds copies the features, and so the label, of another.
    added, *_ = review.take_points(np.append(labels[1:], labels[-1]), np.vstack([points[1:], points[0]]))
    assert added > labels.max() and row(review, added)["manual"]
    assert row(review, added)["amplitude"] == pytest.approx(found["amplitude"][0], rel=0.15)
    assert review.result.labels[tuple(points[0].round().astype(int))] == added

    labels, points = (
        review.result.table["label"].to_numpy(),
        positions(review.result.table, review.result.layout),
    )
    points[0] = 0.25, 47.5
    assert review.take_points(labels, points)[0] == labels[0]
    assert row(review, labels[0])[["y", "x"]].tolist() == pytest.approx([0.25, 47.5], abs=2)
    assert len(review.result.table) == len(found)

    points[0] = -5, 3
    with pytest.raises(ValueError, match="outside the image"):
        review.take_points(labels, points)


def test_a_point_added_beside_a_bright_one_stays_apart_from_it():
    y, x = np.ogrid[:64, :64]
    image = np.random.default_rng(0).normal(size=(64, 64))
    for column, peak in ((30, 40), (35, 1.5)):
        image += peak * np.exp(-((y - 30) ** 2 + (x - column) ** 2) / (2 * 1.4**2))
    review = Review(detect_spots(image, kind="puncta", spot_width=1.4, min_brightness=10))
    points = positions(review.result.table, review.result.layout)
    added, *_ = review.take_points(np.array([1, 1]), np.vstack([points, [30, 34]]))
    assert row(review, added)["x"] > 33 and row(review, added)["amplitude"] < 5
