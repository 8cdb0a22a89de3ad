"""Regions: the right spots, intervals that cover, and a table that says what the pixels say."""

import geometries
import metrics
import numpy as np
import pytest
import region_intervals
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial, stats
from skimage.measure import regionprops_table

from napari_ubn_spots import detect_spots
from napari_ubn_spots.scoring.count import count_intervals
from napari_ubn_spots.settings import CountError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def camera():
    scene = scenes.camera((288, 288), np.random.default_rng(0))
    return scene, detect_spots(scene.image, spacing=(0.5, 0.5))


@pytest.mark.parametrize("make", geometries.GEOMETRIES, ids=lambda make: make.__name__)
def test_objects_of_any_geometry_need_no_setting(make, rng):
    scene = make(rng)
    assert metrics.object_f1(detect_spots(scene.image).labels, scene.labels) > 0.9


@pytest.mark.parametrize(("pitch", "radius"), [(9, 3), (12, 4.5), (20, 8.2)])
def test_a_tight_lattice_of_spots_is_not_taken_for_background_or_noise(pitch, radius, rng):
    centres = [
        (y, x + row % 2 * pitch / 2)
        for row, y in enumerate(np.arange(0, 200, 0.866 * pitch))
        for x in range(0, 200, pitch)
    ]
    distance, nearest = spatial.KDTree(centres).query(np.indices((192, 192)).transpose(1, 2, 0))
    labels = (nearest + 1) * (distance < radius)
    assert (
        metrics.object_f1(detect_spots(5 * (labels > 0) + rng.normal(size=labels.shape)).labels, labels)
        > 0.85
    )


def test_filtered_noise_has_no_spots(rng):
    assert len(detect_spots(ndimage.uniform_filter(rng.normal(size=(384, 384)), 3)).table) <= 1


def test_dim_spots_survive_beside_bright_ones_under_uneven_light(camera):
    scene, result = camera
    assert metrics.object_f1(result.labels, scene.labels) >= 0.97


@pytest.mark.parametrize("contrast", [2.5, 20])
@pytest.mark.parametrize(("polarity", "wanted"), [("bright", [1]), ("dark", [-1]), ("both", [1, -1])])
def test_polarity_picks_its_own_spots_from_a_mixture(polarity, wanted, contrast, rng):
    scene = scenes.ellipsoids((160, 160), contrast, rng)
    signs = rng.choice([-1, 1], scene.labels.max() + 1)[scene.labels]
    result = detect_spots(scene.image + scene.signal * (signs - 1), polarity=polarity)
    assert metrics.object_f1(result.labels, scene.labels * np.isin(signs, wanted)) == 1
    assert set(np.sign(result.table["contrast"])) == set(wanted)


@pytest.mark.parametrize(
    ("make", "widest"),
    [
        (lambda rng: scenes.ellipsoids((256, 256), 1.5, rng), 0.6),
        (lambda rng: scenes.ellipsoids((32, 64, 64), 2, rng), 0.6),
        (lambda rng: scenes.camera((384, 384), rng), 1.2),
    ],
    ids=["2D", "3D", "camera"],
)
def test_intervals_cover_and_stay_narrow(make, widest, rng):
    scene = make(rng)
    result, inside = detect_spots(scene.image), scene.labels > 0
    covered = (result.lower <= scene.signal) & (scene.signal <= result.upper)
    rim = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    assert min(covered[pixels].mean() for pixels in (~inside, inside, rim)) >= 0.9
    assert np.median(result.width) <= widest * np.std(scene.image - scene.signal)


@pytest.mark.parametrize("contrast", [20, 1000])
def test_a_high_edge_does_not_disturb_the_levels_beside_it(contrast, rng):
    scene = scenes.ellipsoids((160, 160), contrast, rng)
    assert metrics.rmse(detect_spots(scene.image).median, scene.signal) < 0.1


def test_pixel_probability_is_calibrated_on_rims(rng):
    scene = scenes.ellipsoids((320, 320), 2, rng)
    inside = scene.labels > 0
    rim = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    probability = detect_spots(scene.image).probability[rim]
    gaps = np.bincount((probability * 9.99).astype(int), probability - inside[rim])
    assert np.abs(gaps).sum() / rim.sum() < 0.05


def test_size_and_contrast_intervals_cover(rng):
    assert region_intervals.covered(scenes.ellipsoids((384, 384), 2, rng))[:, :2].mean(0).min() >= 0.9


def test_the_level_sets_the_intervals(camera):
    scene, result = camera
    narrower = detect_spots(scene.image, spacing=(0.5, 0.5), level=0.8)
    np.testing.assert_allclose(narrower.lower, result.lower80, rtol=1e-6)
    assert np.all(narrower.width < result.width)
    assert np.all(narrower.table["contrast_upper"] < result.table["contrast_upper"])


def test_the_table_agrees_with_scikit_image(camera):
    scene, result = camera
    table = result.table
    expected = regionprops_table(result.labels, scene.image, ["label", "centroid", "area", "intensity_mean"])
    np.testing.assert_allclose(
        table[["label", "y", "x", "size", "mean_intensity"]].T, list(expected.values()), 1e-5
    )
    np.testing.assert_allclose(table["physical_size"], table["size"] / 4)
    np.testing.assert_allclose(
        table["net_intensity"], table["integrated_intensity"] - table["background"] * table["size"]
    )


def test_spots_can_be_measured_in_another_image(camera, rng):
    _, result = camera
    other = 1e6 + np.arange(288) + 40 * (result.labels % 2) + rng.normal(size=(288, 288))
    table = result.measure(other, "gfp")
    np.testing.assert_allclose(table["gfp_contrast"], 40 * (table["label"] % 2), atol=1.5)
    np.testing.assert_allclose(table["gfp_background"], 1e6 + table["x"], atol=1.5)


def test_selecting_shares_the_fit_and_keeps_labels(rng):
    result = detect_spots(scenes.ellipsoids((256, 256), 0.7, rng).image)
    strict, small = result.select(min_probability=0.9), result.select(max_size=250)
    assert strict.median is result.median
    assert 0 < len(strict.table) < len(result.table) < len(result.select(0).table)
    assert strict.table["probability"].min() >= 0.9 and small.table["size"].max() <= 250
    np.testing.assert_array_equal(small.labels, result.labels * np.isin(result.labels, small.table["label"]))


def test_chosen_settings_reproduce_a_fit_and_hold_for_other_images(camera, rng):
    scene, result = camera
    held = result.chosen_settings()
    np.testing.assert_array_equal(detect_spots(scene.image, held).median, result.median)
    other = detect_spots(scenes.camera((96, 96), rng).image, held)
    assert other.summary["noise_gain"][0] == result.summary["noise_gain"][0]


def test_smoothing_adapts_to_texture(rng):
    texture = ndimage.gaussian_filter(rng.normal(size=(256, 256)), 2)
    texture *= 2 / texture.std()
    image = texture + rng.normal(size=texture.shape)
    result = detect_spots(image)
    assert result.summary["smoothing"][0] < 2
    assert metrics.rmse(result.median, texture) < 0.55


@given(st.integers(1, 300), st.floats(0.02, 0.98), st.integers(0, 50))
def test_the_count_interval_is_binomial_for_equal_probabilities(count, probability, certain):
    chances = np.r_[np.full(count, probability), np.ones(certain)]
    interval = np.ravel(
        count_intervals(chances, np.zeros(len(chances), int), 1, CountError(shared_sd=0), 0.95)
    )
    assert interval == pytest.approx(np.add(stats.binom.interval(0.95, count, probability), certain))
