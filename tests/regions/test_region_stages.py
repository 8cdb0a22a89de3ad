"""The proposals, the shape columns and the training command of regions."""

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import expit
from skimage import measure
from skimage.morphology import convex_hull_image

from napari_ubn_spots import NoiseModel, detect_spots
from napari_ubn_spots.compute.runs import Runs
from napari_ubn_spots.image.frame import Pixels, prepare_frame
from napari_ubn_spots.regions.octaves import plain_octaves
from napari_ubn_spots.regions.overview import Overview
from napari_ubn_spots.regions.propose import Readings
from napari_ubn_spots.regions.reference import compare
from napari_ubn_spots.regions.score import Scorers
from napari_ubn_spots.regions.shape import measure_shapes
from napari_ubn_spots.regions.survey import background_of
from napari_ubn_spots.result.rows import join_rows
from napari_ubn_spots.scoring.scorer import Scorer
from napari_ubn_spots.settings import CountError
from training.fitting import Run
from training.regions import train
from training.regions.counting import Count, best_count_error
from training.regions.truth import match_readings


@given(st.tuples(st.integers(1, 9), st.integers(1, 50), st.integers(1, 50)), st.floats(1, 4))
def test_every_reading_is_a_set_of_present_pixels_with_finite_features(shape, depth_step):
    rng = np.random.default_rng(sum(shape))
    image = 60 * ndimage.gaussian_filter(rng.normal(size=shape), 2) + rng.normal(size=shape)
    pixels = Pixels(image, (depth_step, 1.0, 1.0), ndimage.gaussian_filter(rng.normal(size=shape), 3) > -0.05)
    frame = prepare_frame(pixels, NoiseModel(sd=1))
    overview = Overview.of(frame, 1)
    parts = [overview.coarse, overview.read(overview.octaves[0])]
    found = [readings for some, _ in parts for readings in some]
    features = compare(join_rows([one for _, one in parts]), background_of(frame, overview), frame.noise)
    assert all(np.isfinite(values).all() for values in features.values())
    for readings in found:
        for start, stop in readings.bounds:
            own = readings.pixels[start:stop]
            assert len(set(own)) == len(own) and readings.octave.present.take(own).all()


def test_shape_columns_agree_with_scikit_image():
    result = detect_spots(scenes.shapes(6, np.random.default_rng(0)).image)
    names = ["axis_major_length", "axis_minor_length", "eccentricity", "perimeter_crofton"]
    expected, table = measure.regionprops_table(result.labels, properties=names), result.table
    np.testing.assert_allclose(table[[*names[:3], "perimeter"]].T, list(expected.values()), atol=1e-4)
    regions = measure.regionprops(result.labels)
    hulls = [convex_hull_image(region.image, offset_coordinates=False).sum() for region in regions]
    np.testing.assert_allclose(table["solidity"], table["size"] / hulls, atol=0.02)
    assert table["solidity"].min() < 0.6


@pytest.mark.parametrize("depth_step", [1.0, 3.0])
def test_a_ball_has_its_axes_and_surface_in_any_voxels(depth_step):
    z, y, x = np.ogrid[-22:23, -22:23, -22:23]
    labels = (np.sqrt((depth_step * z) ** 2 + y**2 + x**2) < 20).astype(np.int32)
    shape = {
        name: values[1]
        for name, values in measure_shapes(labels, Runs(labels, 1), (depth_step, 1.0, 1.0)).items()
    }
    found = [shape[name] for name in ("axis_major_length", "axis_minor_length", "surface_area", "solidity")]
    assert found == pytest.approx([40, 40, 4 * np.pi * 400, 1], rel=0.03)


def test_training_gives_scorers_of_the_features_that_the_shipped_ones_read(tmp_path):
    train(Run(tmp_path, share=0.001))
    for name, shipped in vars(Scorers.shipped()).items():
        assert Scorer.load(tmp_path / f"regions_{name}.npz").names == shipped.names
    assert CountError.model_validate_json((tmp_path / "regions_count.json").read_text()).missed_share < 1


@pytest.mark.parametrize(("shared_sd", "missed", "hidden"), [(0, 0, 0), (0.8, 0, 1), (0, 0.1, 0)])
def test_the_count_error_is_recovered_from_counts_that_have_it(shared_sd, missed, hidden):
    rng, counts = np.random.default_rng(0), []
    for _ in range(300):
        odds = rng.normal(1, 1.5, 40)
        chance, right = expit(odds), rng.random(40) < expit(odds + rng.normal(0, shared_sd))
        count = right.sum() + rng.poisson(
            rng.exponential(missed) * right.sum() + hidden * chance @ (1 - chance)
        )
        counts.append(Count(chance, right, count, count))
    error = best_count_error(counts)
    assert error.shared_sd == pytest.approx(shared_sd, abs=0.25)
    # The two kinds of lost object can stand in for each other. The doubt here is 0.22 of the count.
    lost = error.missed_share + 0.22 * error.hidden_per_doubt
    assert lost == pytest.approx(missed + 0.22 * hidden, abs=0.07)


def test_a_reading_that_swallows_a_second_object_is_known_for_it():
    truth = np.zeros((1, 8, 8), np.int32)
    truth[0, :6], truth[0, 6:] = 1, 2
    octave = plain_octaves(prepare_frame(Pixels(truth), NoiseModel(sd=1)), 1)[0]
    readings = Readings(octave, np.arange(16, dtype=np.int32), np.array([[0, 12], [0, 16]]), None, None)
    assert np.array(match_readings(readings, truth)).tolist() == [[1, 0.75], [1, 2]]


@pytest.mark.parametrize("shape", [(200, 200), (640, 640), (32, 96, 96)])
def test_the_readings_that_the_calibration_hands_on_are_those_that_a_held_fit_makes(shape):
    image = scenes.ellipsoids(shape, 3, np.random.default_rng(0)).image
    result = detect_spots(image, polarity="both")
    held = detect_spots(image, result.chosen_settings())
    np.testing.assert_array_equal(held.candidates, result.candidates)
    assert (
        held.candidate_table.equals(result.candidate_table) and held.other_readings == result.other_readings
    )
