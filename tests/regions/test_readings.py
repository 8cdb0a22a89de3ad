"""Regions on the images that mislead a threshold, and the other reading that each one keeps."""

import io

import metrics
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, spatial
from skimage import restoration

from napari_ubn_spots import detect_spots, load_result, save_result
from napari_ubn_spots.result.readings import other_reading

SHAPE = (240, 240)
Y, X = np.indices(SHAPE)
GRID = [(y, x) for y in (60, 120, 180) for x in (60, 120, 180)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def discs(centres, radius, shape=SHAPE, spacing=1):
    """Where discs overlap, a pixel is the nearer one's."""
    distance, nearest = spatial.KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1) * spacing)
    return (nearest + 1) * (distance < radius)


def soft(mask, sigma=1.0):
    return ndimage.gaussian_filter(mask * 1.0, sigma)


def expose(photons, rng):
    return 2.0 * rng.poisson(photons) + rng.normal(100, 3, SHAPE).round()


def f1(image, truth, **settings):
    return metrics.object_f1(detect_spots(image, **settings).labels, truth)


def test_a_valley_parts_nuclei_whose_neck_alone_would_not(rng):
    truth = discs([(y, x + side) for y, x in GRID for side in (-5, 6)], 13)
    seams, noise = np.isin(X, [60, 61, 120, 121, 180, 181]), rng.normal(size=SHAPE)
    assert f1(20 * soft((truth > 0) * (1 - 0.7 * seams)) + noise, truth) == 1
    assert len(detect_spots(20 * soft(truth > 0) + noise).table) < 18


def test_a_dark_seam_parts_nuclei_that_are_pressed_into_one_oval(rng):
    ovals = [np.hypot((Y - y) / 14, (X - x - 0.5) / 22) < 1 for y, x in GRID]
    truth = sum(
        oval * (2 * k + 1 + (x < X)) for k, (oval, (_, x)) in enumerate(zip(ovals, GRID, strict=True))
    )
    seams, noise = np.isin(X, [60, 61, 120, 121, 180, 181]), rng.normal(size=SHAPE)
    assert f1(20 * soft((truth > 0) * (1 - 0.7 * seams)) + noise, truth) == 1
    assert len(detect_spots(20 * soft(truth > 0) + noise).table) == 9


def test_dim_nuclei_with_bright_patches_come_out_whole(rng):
    truth, patches = discs(GRID, 20), soft(rng.normal(size=SHAPE), 3)
    light = (truth > 0) * (2 + 10 * (patches > 0.8 * patches.std()))
    assert f1(soft(light) + rng.normal(size=SHAPE), truth) == 1


def test_a_lit_field_does_not_hide_what_is_in_it(rng):
    truth, field = discs(GRID, 10), np.hypot(Y - 120, X - 120) < 112
    assert f1(expose(30 * soft(field, 2) + 30 * soft(truth > 0), rng), truth) == 1


def test_one_large_soft_object_is_found(rng):
    mask = np.hypot(Y - 115, X - 125) < 100
    assert metrics.iou(detect_spots(5 * soft(mask, 5) + rng.normal(size=SHAPE)).labels > 0, mask) > 0.9


def test_specks_among_nuclei_are_debris_but_alone_they_are_the_objects(rng):
    truth, specks = discs(GRID, 21), discs([(y + 30, x - 30) for y, x in GRID], 2.6)
    stain = np.exp(1.2 * soft(rng.normal(size=SHAPE), 2))
    noisy_specks = 12 * soft(specks > 0, 1.2) + rng.normal(size=SHAPE)
    assert f1(noisy_specks + 30 * soft((truth > 0) * stain, 1.2), truth) > 0.9
    assert len(detect_spots(noisy_specks).table) == 9


@pytest.mark.parametrize("depth_step", [1, 2.5])
def test_a_packed_volume_is_cut_into_its_nuclei(depth_step, rng):
    centres = np.indices((3, 4, 4)).reshape(3, -1).T * 15 + 8 + rng.uniform(-1.5, 1.5, (48, 3))
    truth = discs(centres, 8, (int(46 / depth_step), 62, 62), (depth_step, 1, 1))
    light = np.append(0, rng.uniform(6, 12, 48))[truth]
    image = soft(light, (1.5 / depth_step, 1, 1)) + rng.normal(size=truth.shape)
    assert f1(image, truth, spacing=(depth_step, 1, 1)) > 0.9


def test_flat_nuclei_are_found_in_the_light_that_they_spread_along_z(rng):
    centres = [(12 * 2.5, y, x) for y in (16, 44, 72) for x in (16, 44, 72)]
    truth = discs(centres, 10, (24, 88, 88), (2.5, 1, 1))
    light = soft(truth > 0, (3, 1, 1)) + soft(truth > 0, (8, 3, 3))
    assert f1(12 * light + rng.normal(size=truth.shape), truth) == 1


def test_small_bright_vesicles_in_a_dark_stack_are_found(rng):
    centres = [(rng.uniform(8, 24), y, x) for y in (15, 40, 65) for x in (15, 40, 65)]
    truth = discs(centres, 3, (16, 80, 80), (2, 1, 1))
    light = soft(np.append(0, rng.uniform(20, 80, 9))[truth], (0.8, 1, 1))
    assert f1(rng.poisson(0.3 + light), truth, spacing=(2, 1, 1)) == 1


def jpeg(image):
    file = io.BytesIO()
    Image.fromarray((image / 4).round().astype(np.uint8)).save(file, "JPEG", quality=70)
    return np.array(Image.open(file))


PROCESSING = {
    "JPEG": jpeg,
    "few grey levels": lambda image: (soft(image, 2) / 8).round(),
    "median": lambda image: ndimage.median_filter(image, 5),
    "top hat": lambda image: ndimage.white_tophat(image, 41),
    "rolling ball": lambda image: (image - restoration.rolling_ball(image, radius=25)).round(),
    "tile seams": lambda image: image + 5 * (X > 93) + 4 * (Y > 151),
}


@pytest.mark.parametrize("name", PROCESSING)
def test_processing_makes_no_regions_and_hides_none(name, rng):
    truth, process = discs(GRID, 11), PROCESSING[name]
    blank, image = (expose(30 + height * soft(truth > 0), rng) for height in (0, 30))
    assert detect_spots(process(blank)).table.empty
    assert f1(process(image), truth) == 1


@pytest.mark.parametrize("seed", [5, 43])
def test_noise_that_the_survey_takes_for_an_object_sets_no_standard(seed):
    """Of a hundred such blanks, these have the most convincing peaks."""
    noise = np.random.default_rng(seed).normal(160, 11, (330, 390))
    assert detect_spots(ndimage.zoom(noise, 3, order=1, mode="nearest", grid_mode=True).round()).table.empty


def test_the_reference_is_the_typical_object_or_else_the_noise(rng):
    noise = rng.normal(100, 4, SHAPE)
    result = detect_spots(noise + 40 * (discs(GRID, 15) > 0))
    ((typical,), (blank,)) = (
        [one.learned for one in r.calibrations.values()] for r in (result, detect_spots(noise))
    )
    assert (typical.radius, typical.brightness) == pytest.approx((15, 40), rel=0.2)
    np.testing.assert_allclose(result.table[["relative_size", "relative_brightness"]], 1, atol=0.3)
    assert blank.support < 0.5 < 10 < typical.support and blank.brightness < 5


def test_a_frame_without_objects_does_not_set_the_background_of_those_with_some(rng):
    image = 3 * (discs(GRID, 9) > 0) + rng.normal(size=SHAPE)
    movie = np.stack([10 * soft(X > 60, 30) + rng.normal(size=SHAPE), image])
    alone, second = detect_spots(image), detect_spots(movie, axes="TYX")
    assert second.calibrations[1, 0].learned.background == pytest.approx(
        alone.calibrations[0, 0].learned.background, abs=0.3
    )
    assert metrics.iou(second.labels[1] > 0, alone.labels > 0) > 0.98


@pytest.fixture(scope="module")
def pairs():
    """Pairs of discs, from nearly one to clearly two."""
    gaps = np.linspace(4, 12, 9)
    centres = [(y, x + side * gap) for (y, x), gap in zip(GRID, gaps, strict=True) for side in (-1, 1)]
    truth = discs(centres, 13)
    return detect_spots(8 * soft(truth > 0) + np.random.default_rng(0).normal(size=SHAPE)), truth


def test_a_doubtful_pair_is_less_sure_and_offers_its_other_reading(pairs):
    result, truth = pairs
    table = result.table.set_index("label")
    others = {label: other for label in table.index if (other := other_reading(result, label))}
    assert {"split", "merge"} <= {other.kind for other in others.values()}
    assert table["probability"].min() < 0.95 < table["probability"].max()
    for label, other in others.items():
        assert (
            0
            <= other.probability
            == table["other_probability"][label]
            <= 1.0001 - table["probability"][label]
        )
        pixels, replaced = np.concatenate(other.pieces), np.isin(result.labels, other.replaces)
        assert len(set(pixels)) == len(pixels) and set(result.labels.take(pixels)) <= {0, *other.replaces}
        if other.kind != "outline":
            assert replaced.take(pixels).sum() == replaced.sum() > 0.9 * len(pixels)
        if other.kind == "split":
            assert len({np.bincount(truth.take(piece)).argmax() for piece in other.pieces}) == 2


def described(result):
    """Each kept spot's other reading, by where the spot is."""
    rows = result.table.sort_values(["y", "x"])
    others = {
        (round(y / 5), round(x / 5)): other_reading(result, label)
        for label, y, x in rows[["label", "y", "x"]].itertuples(False)
    }
    return {at: (other.kind, sorted(map(len, other.pieces))) for at, other in others.items() if other}


def test_other_readings_survive_saving_and_chunks(pairs, tmp_path):
    result, _ = pairs
    save_result(result, tmp_path / "a.ubnspots")
    assert described(load_result(tmp_path / "a.ubnspots")) == described(result) != {}
    chunked = detect_spots(result.image, chunks=128, output=tmp_path / "a.ome.zarr")
    assert described(chunked) == described(result)
    assert described(result.replace(other_readings={})) == {}


def test_an_other_reading_lies_in_its_own_frame(pairs):
    result, _ = pairs
    label = next(label for label in result.table["label"] if other_reading(result, label))
    movie = detect_spots(np.stack([result.image.T] * 2, -1), result.chosen_settings(), axes="XYT")
    y, x = np.argwhere(result.labels == label).mean(0).astype(int)
    pixels = np.concatenate(other_reading(movie, movie.labels[x, y, 1]).pieces)
    xs, ys, ts = np.unravel_index(pixels, movie.labels.shape)
    assert set(ts) == {1} and set(ys * SHAPE[1] + xs) == set(
        np.concatenate(other_reading(result, label).pieces)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("height", "width"), [(20, 10), (16, 8), (30, 10), (20, 40)])
def test_a_flat_bar_is_one_object(height, width, seed):
    image = np.random.default_rng(seed).normal(size=(70, 60))
    image[10 : 10 + height, 10 : 10 + width] += 8
    assert detect_spots(image).table["size"].tolist() == pytest.approx([height * width], abs=4)
