import metrics
import numpy as np
import puncta_scenes as made
import pytest
import scenes
from scipy import ndimage

from napari_ubn_spots import detect_spots


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def find(image, **settings):
    return detect_spots(image, kind="puncta", **settings)


def f1(result, scene, points=None):
    return metrics.point_f1(made.positions(result.table, scene), scene.points if points is None else points)


def calibration(result):
    return next(iter(result.calibrations.values()))


def spaced(rng, side=192, pitch=24):
    return made.pairs(rng, 0, side, pitch)[: (side // pitch) ** 2]


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("faint", 0.88),
        ("mixed brightness", 0.93),
        ("mixed widths", 0.95),
        ("half a photon", 0.94),
        ("pairs 3 widths apart", 0.99),
        ("cell edges", 0.82),
        ("cell outlines", 0.85),
        ("blobs", 0.9),
        ("texture", 0.93),
        ("3D, coarse z", 0.96),
        ("Airy rings", 0.96),
        ("halos", 0.95),
    ],
)
def test_spots_are_found_without_settings(rng, name, least):
    scene = (made.SCENES | made.OTHER_OPTICS)[name](rng)
    assert f1(find(scene.image), scene) >= least


@pytest.mark.parametrize("width", [(0.8, 0.8), (1.4, 1.6), (3.0, 3.0), (2.5, 1.2, 1.2)])
def test_the_width_is_estimated_for_each_axis(rng, width):
    scene = made.scatter(rng, (256, 256) if len(width) == 2 else (32, 96, 96), 40, peak=10, width=width)
    result = find(scene.image)
    assert calibration(result).spot_width[-len(width) :] == pytest.approx(width, rel=0.08)
    assert result.summary["spot_width_x"].item() == calibration(result).spot_width[2]


def test_one_wide_spot_is_enough_to_learn_from(rng):
    scene = made.scatter(rng, (96, 96), [[41.3, 52.1]], peak=30, width=3, background=50)
    assert made.positions(find(scene.image).table, scene) == pytest.approx(scene.points, abs=0.2)


def test_given_settings_are_kept(rng):
    scene = made.scatter(rng, (128, 128), 20, background=50)
    result = find(scene.image, spot_width=1.5, noise=15, smoothing=4, edge_cost=3)
    chosen = calibration(result)
    assert (chosen.spot_width, chosen.noise.sd, chosen.smoothing, chosen.edge_cost) == (
        (0, 1.5, 1.5),
        15,
        4,
        3,
    )
    assert f1(result, scene) > 0.9


@pytest.mark.parametrize("width", [0.1, 500])
def test_an_absurd_width_is_refused(width):
    with pytest.raises(ValueError, match="spot_width"):
        find(np.zeros((32, 32)), spot_width=width)


def test_dark_spots_have_negative_amplitudes(rng):
    scene = made.scatter(rng, (192, 192), spaced(rng), peak=np.tile([8, -6], 32), background=200)
    assert f1(find(scene.image), scene, scene.points[::2]) > 0.97
    assert f1(find(scene.image, polarity="dark"), scene, scene.points[1::2]) > 0.97
    table = find(scene.image, polarity="both").table
    rows, points = made.match(table, scene)
    assert len(rows) == 64 >= len(table) - 1
    assert table["amplitude"].to_numpy()[rows] == pytest.approx(scene.amplitudes[points], rel=0.35)


BLANKS = scenes.blanks(np.random.default_rng(3), (256, 384))


@pytest.mark.parametrize("name", BLANKS)
def test_a_blank_has_no_spots(name):
    table = find(BLANKS[name]).table
    assert len(table) <= 1
    assert {"y", "x_lower", "amplitude_upper", "net_intensity", "background", "saturated"} <= set(table)


@pytest.mark.parametrize(("shape", "photons"), [((384, 384), 0.2), ((24, 128, 128), 0.15)])
def test_single_photons_that_resampling_has_spread_are_not_spots(rng, shape, photons):
    pulses = 70 * rng.gamma(3 * rng.poisson(photons, shape))
    image = ndimage.gaussian_filter(pulses, 0.7) + rng.normal(20, 1, shape)
    assert len(find(image).table) <= 3


@pytest.mark.parametrize("contrast", [20, 150, 1000])
@pytest.mark.parametrize("structure", [made.cells, made.outlines])
def test_edges_and_outlines_make_no_rows_of_spots(rng, structure, contrast):
    assert len(find(made.scatter(rng, points=0, background=50 + contrast * structure(rng)).image).table) <= 3


def test_hot_pixels_are_not_spots_and_hide_none(rng):
    scene = made.scatter(rng, (192, 192), spaced(rng), peak=8)
    scene.image.flat[rng.choice(scene.image.size, 100)] += rng.integers(150, 3000, 100).astype(np.uint16)
    assert f1(find(scene.image), scene) > 0.98


def test_correlated_noise_makes_no_spots(rng):
    scene = made.scatter(rng, (192, 192), spaced(rng))
    assert f1(find(ndimage.gaussian_filter(scene.image.astype(float), 0.8)), scene) > 0.98


@pytest.mark.parametrize("peak", [6, 50, 200])
def test_a_dense_field_does_not_hide_itself(rng, peak):
    scene = made.scatter(rng, (192, 192), 192**2 // 60, peak=peak, width=1.2, background=50)
    result = find(scene.image)
    assert f1(result, scene) > 0.86
    if peak < 100:
        assert calibration(result).noise.sd < 1.3 * np.std(scene.image - scene.signal)


@pytest.mark.parametrize("side", [192, 1080], ids=["in the sample", "missed by the sample"])
@pytest.mark.parametrize("peak", [150, 3000])
def test_a_saturated_spot_is_one_spot(rng, peak, side):
    points = np.concatenate([[[24.3, 23.8]], spaced(rng, side, 48) + np.array([24, 0])])[: -side // 48]
    peaks = np.r_[peak, np.full(len(points) - 1, 10)]
    scene = made.scatter(rng, (side, side), points, peak=peaks, background=50)
    table = find(np.minimum(scene.image, 1023)).table
    near = table[np.hypot(table["y"] - 24.3, table["x"] - 23.8) < 12]
    assert near["saturated"].tolist() == [True] == table["saturated"][table["saturated"]].tolist()
    assert made.positions(near, scene)[0] == pytest.approx(points[0], abs=0.15)
    assert near["amplitude"].item() == pytest.approx(scene.amplitudes[0], rel=0.4)


def test_spots_at_the_border_or_at_missing_data_are_marked(rng):
    cut = [[0.2, 24], [96, 191], [191, 0.5], [120, 120]]
    scene = made.scatter(rng, (192, 192), np.concatenate([cut, spaced(rng)]), peak=15)
    image = scene.image.astype(float)
    image[116:124, 122:126] = np.nan
    result = find(image)
    rows, points = made.match(result.table, scene, radius=1)
    assert len(rows) == len(scene.points)
    assert sorted(points[result.table["touches_edge"].to_numpy()[rows]]) == [0, 1, 2, 3]
    assert np.array_equal(np.isnan(result.median), np.isnan(image))
    assert not result.candidates[np.isnan(image)].any()


def test_a_mask_acts_like_missing_data(rng):
    scene = made.scatter(rng, (192, 192), spaced(rng), peak=8)
    mask = np.indices(scene.image.shape)[1] < 96
    assert f1(find(scene.image, mask=mask), scene, scene.points[scene.points[:, 1] < 96]) > 0.98


@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (1, 50), (2, 20, 20), (3, 5, 5)])
def test_a_tiny_image_has_a_result(rng, shape):
    result = find(rng.normal(size=shape))
    assert len(result.table) == 0
    assert (result.lower <= result.upper).all()


def test_the_stan_engine_fits_the_field_beneath_the_same_spots(rng):
    scene = made.scatter(rng, (48, 48), spaced(rng, 48), peak=10, background=50)
    stan, builtin = find(scene.image, engine="stan"), find(scene.image)
    assert made.positions(stan.table, scene) == pytest.approx(made.positions(builtin.table, scene), abs=0.05)
    assert not np.array_equal(stan.median, builtin.median)
    assert metrics.rmse(stan.median, scene.signal) < 0.4 * metrics.rmse(scene.image, scene.signal)


def test_saturation_is_seen_where_the_sample_of_the_noise_has_none():
    y, x = np.ogrid[:700, :700]
    spot = 3000 * np.exp(-((y - 690) ** 2 + (x - 690) ** 2) / (2 * 1.6**2))
    image = np.random.default_rng(0).poisson(100 + spot).clip(max=1023).astype(np.uint16)
    result = detect_spots(image, kind="puncta")
    assert next(iter(result.calibrations.values())).saturation != 1023
    brightest = result.table.loc[result.table["amplitude"].idxmax()]
    assert brightest["saturated"] and brightest["amplitude"] == pytest.approx(3000, rel=0.2)
