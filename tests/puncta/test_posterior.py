import metrics
import numpy as np
import pandas as pd
import puncta_intervals
import puncta_scenes as made
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ubn_spots import detect_spots
from napari_ubn_spots.compute.parallel import single_thread
from napari_ubn_spots.compute.progress import Progress
from napari_ubn_spots.detect.frame import detect_frame
from napari_ubn_spots.image.frame import Pixels, prepare_frame
from napari_ubn_spots.puncta.measure import measure_points
from napari_ubn_spots.puncta.model import bell


@pytest.fixture(scope="module")
def scene():
    return made.scatter(np.random.default_rng(1), (256, 256), 100, peak=8, spread=0.3)


@pytest.fixture(scope="module")
def result(scene):
    return detect_spots(scene.image, kind="puncta")


@pytest.mark.parametrize("name", ["clear", "bright", "pairs 3 widths apart", "3D, coarse z"])
def test_intervals_cover(name):
    rng = np.random.default_rng(2)
    shares = puncta_intervals.summarise([puncta_intervals.score(made.SCENES[name](rng)) for _ in range(2)])
    assert all(0.9 <= shares[column] < 0.995 for column in ("position", "amplitude", "intensity"))
    assert min(shares["pixels in spots"], shares["other pixels"]) >= 0.9


def test_the_expected_number_of_false_spots_is_near_the_true_one():
    rng = np.random.default_rng(2)
    means = puncta_intervals.summarise([puncta_intervals.score(made.SCENES["faint"](rng)) for _ in range(8)])
    assert means["false"] > 3
    assert means["expected false"] == pytest.approx(means["false"], rel=0.4)


def test_the_images_hold_background_and_spots(scene, result):
    inside, noise = result.labels > 0, metrics.rmse(scene.image, scene.signal)
    assert metrics.rmse(result.median[inside], scene.signal[inside]) < 0.7 * noise
    assert metrics.rmse(result.median[~inside], scene.signal[~inside]) < 0.3 * noise
    assert result.width[inside].mean() > 1.5 * result.width[~inside].mean()
    assert result.probability[inside].mean() > 0.8 > 0.02 > result.probability[~inside].mean()


def test_the_table_has_the_local_background(scene, result):
    rows, points = made.match(result.table, scene)
    beneath = scene.signal - made.render(scene.image.shape, scene.points, scene.amplitudes, scene.widths)
    truth = beneath[tuple(np.rint(scene.points[points]).astype(int).T)]
    assert np.median(np.abs(result.table["background"].to_numpy()[rows] - truth)) < 3


@given(
    st.integers(0, 1000), st.integers(0, 60), st.floats(0.6, 2.5), st.sampled_from([(48, 40), (5, 24, 24)])
)
def test_every_candidate_has_its_own_pixels_and_ordered_intervals(seed, count, width, shape):
    scene = made.scatter(np.random.default_rng(seed), shape, count, 10, width, background=30, spread=1)
    result = detect_spots(scene.image, kind="puncta", polarity="both" if seed % 2 else "bright")
    table = result.candidate_table
    centres = np.rint(made.positions(table, scene)).astype(int)
    assert np.array_equal(result.candidates[tuple(centres.T)], table["label"])
    assert np.array_equal(np.bincount(result.candidates.ravel())[1:], table["size"])
    for name in ("y", "x", "amplitude", "net_intensity"):
        assert ((table[f"{name}_lower"] < table[name]) & (table[name] < table[f"{name}_upper"])).all()
    bounds = np.stack([result.lower, result.lower80, result.median, result.upper80, result.upper])
    assert (np.diff(bounds, axis=0) >= 0).all()
    assert ((result.probability >= 0) & (result.probability <= 1)).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_units_do_not_matter(scene, result, scale, offset):
    other = detect_spots(scene.image * float(scale) + offset, kind="puncta")
    assert metrics.iou(other.labels > 0, result.labels > 0) > 0.99
    assert other.table["net_intensity"].sum() / scale == pytest.approx(
        result.table["net_intensity"].sum(), 1e-3
    )


@pytest.mark.parametrize("width", [1.4, 6.0])
def test_one_bright_object_changes_no_other_spot(scene, result, width):
    light = made.render(scene.image.shape, np.array([[128.3, 128]]), [2e4], np.full((1, 2), width))
    other = detect_spots(scene.image + made.GAIN * np.random.default_rng(0).poisson(light), kind="puncta")
    far = np.hypot(*np.indices(light.shape) - 128) > 35
    assert metrics.iou((other.labels > 0) & far, (result.labels > 0) & far) >= 0.98


def test_a_crop_gets_the_frames_own_result(scene, result):
    (calibration,) = result.calibrations.values()
    crop = detect_frame(Pixels(scene.image[None, 40:200, 64:]), calibration, result.settings, Progress())
    assert np.array_equal(crop.candidates[0, 32:-32, 32:] > 0, result.candidates[72:168, 96:] > 0)
    assert crop.images["median"][0, 32:-32, 32:] == pytest.approx(result.median[72:168, 96:], abs=3)


def test_threads_do_not_change_the_result():
    image = made.scatter(np.random.default_rng(3), (1281, 901), 9000, background=50).image
    shared = detect_spots(image, kind="puncta")
    with single_thread():
        alone = detect_spots(image, kind="puncta")
    pd.testing.assert_frame_equal(shared.candidate_table, alone.candidate_table, check_exact=True)
    assert np.array_equal(shared.upper, alone.upper)


def test_placed_points_settle_on_light_or_stay(result):
    scene = made.scatter(
        np.random.default_rng(4), (64, 64), [[20.4, 20.7], [44.2, 40.6]], [12, -8], background=90
    )
    (calibration,) = result.calibrations.values()
    frame = prepare_frame(Pixels(scene.image[None]), calibration.noise)
    points = np.array([[0, 10.0, 50], [0, 45, 40], [0, 21, 20]])
    table = pd.DataFrame(measure_points(frame, None, points, calibration, 0.95))
    expected = np.array([[10, 50], [44.2, 40.6], [20.4, 20.7]])
    assert table[["y", "x"]].to_numpy() == pytest.approx(expected, abs=0.3)
    assert table["amplitude"].to_numpy() == pytest.approx([0, *scene.amplitudes[::-1]], abs=30)
    assert table["amplitude_lower"][0] < 0 < table["amplitude_upper"][0]


def test_the_fast_bell_is_a_gaussian():
    squares = np.linspace(0, 200, 401, dtype=np.float32)
    assert [bell(square) for square in squares] == pytest.approx(np.exp(-squares / 2), abs=2e-5)
