"""The noise model and the array helpers, against known answers and scipy."""

import numpy as np
import pandas as pd
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_ubn_spots import NoiseModel, Settings, detect_spots
from napari_ubn_spots.compute.coarse import Coarse
from napari_ubn_spots.compute.filters import blur, local_maximum
from napari_ubn_spots.compute.labels import depth_in_box
from napari_ubn_spots.compute.resampling import fill_gaps, halve, interpolate
from napari_ubn_spots.compute.runs import Runs
from napari_ubn_spots.image.frame import Pixels
from napari_ubn_spots.image.noise import noise_sd, restore, standardise
from napari_ubn_spots.image.noise_estimate import estimate_noise
from napari_ubn_spots.image.sample import SAMPLE_PIXELS, sample_patches
from napari_ubn_spots.result.parts import unreviewed
from napari_ubn_spots.result.rows import as_data_frame

shapes = st.tuples(st.integers(1, 9), st.integers(1, 20), st.integers(1, 70))


def random(shape):
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def noise_of(image):
    return estimate_noise(sample_patches(Pixels(image[None])), Settings())


def test_noise_that_grows_with_the_signal_is_recovered():
    scene = scenes.camera((384, 384), np.random.default_rng(0))
    signal = np.array([140, 300, 500])
    np.testing.assert_allclose(
        noise_sd(signal, noise_of(scene.image)), np.sqrt(2 * (signal - 100) + 9), rtol=0.08
    )


def test_scattered_gaps_or_a_drawn_in_disc_leave_the_noise_model_alone():
    rng = np.random.default_rng(0)
    image = scenes.camera((384, 384), rng).image.astype(float)
    disc, signal = np.hypot(*np.ogrid[-100:284, -100:284]) < 20, np.array([140, 300])
    for changed in (np.where(rng.random(image.shape) < 0.1, np.nan, image), np.where(disc, 2e4, image)):
        np.testing.assert_allclose(
            noise_sd(signal, noise_of(changed)), noise_sd(signal, noise_of(image)), rtol=0.1
        )


def test_resampled_noise_is_known_to_be_correlated():
    white = np.random.default_rng(0).normal(size=(400, 400))
    resampled = noise_of(ndimage.shift(white, (0.5, 0.5), order=1, mode="reflect"))
    assert noise_of(white).correlation == 1
    assert (resampled.sd, resampled.correlation) == pytest.approx((0.5, 4), rel=0.15)


@pytest.mark.parametrize("photons", [0.05, 0.5, 2, 10, 1000])
def test_the_mean_of_standardised_photon_counts_restores_without_bias(photons):
    counts = np.random.default_rng(0).poisson(photons, 200_000)
    noise = NoiseModel(sd=0.6, level=0.36, gain=1)
    values = standardise(counts, noise)
    assert restore(values.mean(keepdims=True), noise)[0] == pytest.approx(
        photons, abs=0.06 * np.sqrt(photons)
    )
    assert values.std() < 1.05


@given(st.tuples(st.integers(1, 300), st.integers(1, 5000), st.integers(1, 5000)))
def test_the_sample_is_bounded(shape):
    patches = sample_patches(Pixels(np.broadcast_to(np.uint8(0), shape)))
    assert len({patch.raw.shape for patch in patches}) == 1
    assert 0 < sum(patch.raw.size for patch in patches) <= SAMPLE_PIXELS


@given(shapes, st.tuples(*[st.floats(0, 4)] * 3))
def test_blur_is_gaussian(shape, sigma):
    np.testing.assert_allclose(
        blur(random(shape), sigma), ndimage.gaussian_filter(random(shape), sigma), atol=0.01
    )


@given(shapes, st.integers(2, 5))
def test_a_smooth_image_may_be_blurred_from_fewer_pixels(shape, every):
    smooth, sigma = blur(random(shape), (0, every, every)), (0, 1.25 * every, 1.25 * every)
    np.testing.assert_allclose(blur(smooth, sigma, every=every), blur(smooth, sigma), atol=0.002)


@given(shapes, st.tuples(*[st.integers(0, 3)] * 3))
def test_local_maximum_is_scipys(shape, reach):
    expected = ndimage.maximum_filter(random(shape), 2 * np.array(reach) + 1, mode="nearest")
    np.testing.assert_array_equal(local_maximum(random(shape), reach), expected)


@given(shapes, st.floats(1, 4))
def test_depth_is_the_euclidean_distance(shape, deep):
    mask = random(shape) < 0.97
    mask.flat[0] = False
    expected = ndimage.distance_transform_edt(mask, (deep, 1, 1))
    np.testing.assert_allclose(
        depth_in_box(mask.astype(np.float32), (deep, 1.0, 1.0), 128.0), expected, rtol=1e-5
    )


@given(shapes)
def test_runs_measure_each_label_as_scipy_does(shape):
    labels, values = (random(shape) * 2.5).astype(np.int32), random(shape)[::-1].copy()
    runs, used = Runs(labels, 2), np.unique(labels[labels > 0])
    np.testing.assert_allclose(runs.sum(values)[1:], ndimage.sum_labels(values, labels, [1, 2]), rtol=1e-6)
    high = [(values[labels == label] > 0.9).any() for label in (1, 2)]
    np.testing.assert_array_equal(runs.any_positive(values - np.float32(0.9))[1:], high)
    for label in used:
        np.testing.assert_allclose(np.array(runs.centres)[:, label], np.argwhere(labels == label).mean(0))
    coarse = Coarse.of(np.ones(shape, bool), (3.0, 1.0, 1.0))
    np.testing.assert_array_equal(
        runs.cover(np.arange(3) == 2, coarse), halve(labels == 2, coarse.factors) > 0
    )


def test_a_ramp_survives_halving_and_a_gap():
    ramp = np.indices((4, 40, 48)).sum(0).astype(np.float32)
    np.testing.assert_allclose(interpolate(halve(ramp), ramp.shape), ramp)
    known = np.ones(ramp.shape, bool)
    known[:, 12:26, 15:30] = False
    np.testing.assert_allclose(fill_gaps(np.where(known, ramp, np.nan), known), ramp, atol=2.5)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_table_built_from_blocks_is_the_one_that_pandas_builds(rows):
    numbers = np.arange(rows)
    table = {"a": numbers / 2, "b": numbers, "c": numbers / 4, "d": numbers > 0} | unreviewed(rows)
    pd.testing.assert_frame_equal(as_data_frame(table), pd.DataFrame(table))
    as_data_frame(table).columns.name = "changed"
    assert as_data_frame(table).columns.name is None


def test_changing_the_table_leaves_the_candidates_alone():
    result = detect_spots(8 * (np.hypot(*np.ogrid[-20:20, -20:20]) < 9) + random((40, 40)))
    table = result.table
    table.loc[0, "size"] = -1
    assert result.candidate_table["size"][0] > 200
