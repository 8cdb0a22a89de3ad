"""What is in an image but not of the specimen has no effect on its spots."""

import metrics
import numpy as np
import pytest
import scenes

from napari_ubn_spots import detect_spots, learn_settings
from napari_ubn_spots.image.frame import Pixels, prepare_frame
from napari_ubn_spots.image.noise_estimate import _fit_line, estimate_noise
from napari_ubn_spots.image.sample import sample_patches
from napari_ubn_spots.review.session import Review
from napari_ubn_spots.settings import Settings

SHAPE = (192, 224)
Y, X = np.indices(SHAPE)


def specimen(seed=0, shape=SHAPE):
    return 200 + 10 * scenes.ellipsoids(shape, 5, np.random.default_rng(seed)).image


def prepared(image):
    pixels = Pixels(image[None])
    return prepare_frame(pixels, estimate_noise(sample_patches(pixels), Settings()))


@pytest.mark.parametrize("marker", [1e10, 1e12, -3.4e38, -9999])
@pytest.mark.parametrize("where", [np.s_[2, 3], np.s_[:, :64]], ids=["a pixel", "an area"])
def test_a_marker_is_missing_data(marker, where):
    marked, holed = specimen().astype(np.float32), specimen().astype(np.float32)
    marked[where], holed[where] = marker, np.nan
    found, expected = detect_spots(marked), detect_spots(holed)
    assert len(found.table) >= 30
    assert np.array_equal(found.labels, expected.labels)
    assert np.array_equal(np.isnan(found.median), np.isnan(holed))
    assert found.table["contrast"].to_numpy() == pytest.approx(expected.table["contrast"].to_numpy())


def test_a_masked_array_is_missing_data():
    image = specimen().astype(np.uint16)
    found = detect_spots(np.ma.masked_array(np.where(X < 64, 65535, image), X < 64))
    assert np.array_equal(found.labels, detect_spots(np.where(X < 64, np.nan, image)).labels)
    assert len(found.table) == 30


def test_a_drawn_border_is_missing_data_and_a_saturated_object_is_not():
    present = prepared(np.pad(specimen(), 9, constant_values=255)).present[0]
    assert np.array_equal(present, np.pad(np.ones(SHAPE, bool), 9))
    assert prepared(np.where(np.hypot(Y, X) < 60, 400, specimen())).present.all()


@pytest.mark.parametrize("shape", [SHAPE, (640, 704)], ids=["whole", "sampled"])
@pytest.mark.parametrize("name", ["columns", "rows", "ripple"])
def test_a_sensors_pattern_is_removed(name, shape):
    (y, x), offsets = np.indices(shape), np.random.default_rng(1).normal(0, 7, max(shape))
    pattern = {"columns": offsets[x], "rows": offsets[y], "ripple": 10 * np.sin(0.5 * y - 0.3 * x)}[name]
    image = specimen(shape=shape)
    assert metrics.rmse(prepared(image + pattern).raw[0], image) < 0.35 * pattern.std()


@pytest.mark.parametrize(
    "added",
    [0 * X, 60 * (X % 24 < 5), 80 * ((X % 12 < 3) & (Y % 12 < 3))],
    ids=["plain", "fibres", "lattice"],
)
def test_a_regular_specimen_is_left_alone(added):
    assert np.array_equal(prepared(specimen() + added).raw[0], specimen() + added)


def test_nothing_under_the_mask_enters_a_measurement_even_after_an_edit():
    image, tables = specimen(), []
    for hidden in (image, np.full(SHAPE, 6e4)):
        given = np.where(X < 64, hidden, image)
        review = Review(detect_spots(given, mask=X >= 64))
        label = review.result.table.sort_values("x")["label"].iloc[0]
        mask = review.result.labels.copy()
        mask.flat[np.flatnonzero(mask == label)[0]] = 0
        assert review.take_mask(mask) == [label]
        tables.append(review.result.measure(given)[["contrast", "other_contrast"]].to_numpy())
    assert tables[1] == pytest.approx(tables[0])
    assert tables[1] == pytest.approx(50, rel=0.15)


@pytest.mark.parametrize("c", [None, 0])
def test_held_settings_keep_each_channel_its_own(c):
    image = np.stack([specimen(), np.random.default_rng(1).normal(5000, 300, SHAPE)])
    first = detect_spots(image, axes="CYX")
    again = detect_spots(image, Settings.model_validate_json(first.chosen_settings(c=c).model_dump_json()))
    assert again.calibrations == first.calibrations
    assert again.summary["count"].tolist() == [42, 0]


def test_held_settings_learn_nothing_from_the_next_image_and_can_be_overridden():
    first = detect_spots(specimen(), u=500, smoothing=1)
    held = first.chosen_settings()
    assert detect_spots(2 * specimen(1), held).calibrations == first.calibrations
    assert detect_spots(specimen(1), held, noise=4).calibrations[0, 0].noise.sd == 4


def test_one_calibration_is_learned_from_images_of_several_sizes():
    images = [specimen(0), specimen(1, (128, 256))]
    settings = learn_settings(images)
    first, second = (detect_spots(image, settings) for image in images)
    assert first.calibrations == second.calibrations
    assert (len(first.table), len(second.table)) == (42, 32)
    with pytest.raises(ValueError, match="all planes or all stacks"):
        learn_settings([specimen(), np.zeros((5, 32, 32))])


def test_a_cell_that_covers_the_image_has_the_images_count_interval():
    result = detect_spots(scenes.ellipsoids(SHAPE, 0.6, np.random.default_rng(0)).image)
    columns = ["count", "count_lower", "count_upper"]
    assert result.summary["count_lower"].item() < result.summary["count_upper"].item()
    assert result.count_in_cells(np.ones(SHAPE, int))[1][columns].equals(result.summary[columns])


@pytest.mark.parametrize(("pitch", "radius"), [(9, 3), (12, 4.5), (16, 5)])
def test_a_tight_lattice_is_no_pattern_of_the_sensor(pitch, radius):
    row = np.round(Y / (0.87 * pitch))
    across = (X + pitch / 2 * (row % 2)) % pitch - pitch / 2
    image = 5.0 * (np.hypot(Y - 0.87 * pitch * row, across) < radius) + np.random.default_rng(0).normal(
        size=SHAPE
    )
    assert np.array_equal(prepared(image).raw[0], image)


def test_the_noise_is_finite_when_most_blocks_of_a_drawing_hold_only_rounding():
    rng = np.random.default_rng(0)
    for _ in range(200):
        variances = np.where(np.arange(21) < 12, 1e-33, rng.uniform(3e-8, 1e-3, 21))
        heights = np.where(np.arange(21) < 12, rng.uniform(0, 0.5), rng.uniform(0, 0.5, 21))
        base, gain, _ = _fit_line(heights, variances, 1e-33, 0.0)
        assert 0 < base < 1 and 0 <= gain < 1


@pytest.mark.parametrize("wave", [(0.7, 0), (0.7, 0.02), (0.7, -0.02), (0, 0.9), (-0.4, 1.1), (2.0, 0.3)])
@pytest.mark.parametrize("shape", [(128, 128), (101, 163)])
def test_a_ripple_is_found_in_any_direction(wave, shape):
    y, x = np.indices(shape)
    image = np.random.default_rng(0).normal(100, 5, shape) + 5 * np.sin(wave[0] * y + wave[1] * x)
    found = np.array(estimate_noise([Pixels(image[None])], Settings()).ripple)
    assert found * np.sign(found @ wave) == pytest.approx(wave, abs=0.005)
