"""The proposals, the shape columns and the training command of regions."""

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure
from skimage.morphology import convex_hull_image

from napari_ubn_spots import NoiseModel, detect_spots
from napari_ubn_spots.compute.runs import Runs
from napari_ubn_spots.image.frame import Pixels, prepare_frame
from napari_ubn_spots.regions.reference import survey
from napari_ubn_spots.regions.score import Scorers
from napari_ubn_spots.regions.shape import measure_shapes
from napari_ubn_spots.scoring.scorer import Scorer
from training.fitting import Run
from training.regions import train


@given(st.tuples(st.integers(1, 9), st.integers(1, 50), st.integers(1, 50)), st.floats(1, 4))
def test_every_reading_is_a_set_of_present_pixels_with_finite_features(shape, depth_step):
    rng = np.random.default_rng(sum(shape))
    image = 60 * ndimage.gaussian_filter(rng.normal(size=shape), 2) + rng.normal(size=shape)
    pixels = Pixels(image, (depth_step, 1.0, 1.0), ndimage.gaussian_filter(rng.normal(size=shape), 3) > -0.05)
    found, features = survey(prepare_frame(pixels, NoiseModel(sd=1)), 1)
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
