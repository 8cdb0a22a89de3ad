"""Arrays as users have them: each gives the plain array's spots, or an error that names the cause."""

import dask.array as da
import metrics
import numpy as np
import pytest
import scenes
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import ndimage

from napari_ubn_spots import detect_spots

SCENE = scenes.ellipsoids((96, 128), 5, np.random.default_rng(0))
COUNTS = (SCENE.image * 10 + 100).round()
SPOTS = 12


@pytest.fixture(scope="module")
def plain():
    return detect_spots(COUNTS)


def same_mask(result, reference):
    return metrics.iou(np.squeeze(result.labels) > 0, reference.labels > 0) >= 0.98


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def as_xarray(array):
    import xarray

    return xarray.DataArray(array, dims=("y", "x"))


FORMS = {
    **{name: lambda a, name=name: a.astype(name) for name in ["u1", ">u2", "i4", "u8", "f2", ">f4", "g"]},
    "read-only": read_only,
    "strided": lambda a: a.repeat(2, 1)[:, ::2],
    "Fortran order": np.asfortranarray,
    "dask": lambda a: da.from_array(a, chunks=40),
    "zarr": zarr.array,
    "xarray": as_xarray,
    "list": np.ndarray.tolist,
    "tiny units": lambda a: a * 1e-40,
    "large offset": lambda a: a + 1e12,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_type_gives_the_same_spots_and_is_not_changed(form, plain):
    image = FORMS[form](COUNTS)
    before = np.array(image)
    result = detect_spots(image)
    assert same_mask(result, plain) and len(result.table) == SPOTS
    assert np.all(result.width > 0)
    np.testing.assert_array_equal(np.array(image), before)


@pytest.mark.parametrize("values", [bool, np.uint8, float])
def test_a_mask_without_noise_is_found_exactly(values):
    np.testing.assert_array_equal(
        detect_spots((SCENE.labels > 0).astype(values)).labels > 0, SCENE.labels > 0
    )


def test_axes_of_length_one_are_ignored_and_kept(plain):
    result = detect_spots(COUNTS[None, :, None, :, None])
    assert result.median.shape == result.labels.shape == (1, 96, 1, 128, 1)
    assert list(result.table.columns) == list(plain.table.columns) and same_mask(result, plain)


@pytest.mark.parametrize("axes", ["TCYX", "CYXT", "XTYC"])
def test_frames_and_channels_are_fitted_alone_in_any_order(axes, plain):
    blank = np.random.default_rng(1).normal(5000, 300, COUNTS.shape)
    stack = np.array([[COUNTS, blank], [COUNTS * 7, COUNTS[::-1]]])
    order = ["TCYX".index(axis) for axis in axes]
    result = detect_spots(stack.transpose(order), axes=axes)
    labels = result.labels.transpose(np.argsort(order))
    assert result.summary["count"].tolist() == [SPOTS, 0, SPOTS, SPOTS]
    assert metrics.iou(labels[1, 0] > 0, plain.labels > 0) >= 0.98
    assert list(result.table.columns[:5]) == ["label", "t", "c", "y", "x"]
    assert result.table["label"].tolist() == list(range(1, 3 * SPOTS + 1))
    where = result.table[["t", "c", "y", "x"]].round().astype(int).to_numpy()
    np.testing.assert_array_equal(labels[tuple(where.T)], result.table["label"])
    assert result.summary.groupby("c")["smoothing"].nunique().eq(1).all()


@pytest.mark.parametrize("colours", [3, 4])
def test_rgb_is_read_by_luminance_or_by_the_channel_picked(colours, plain):
    image = np.full((*COUNTS.shape, colours), 255, np.uint8)
    image[..., 1] = COUNTS
    assert detect_spots(image).labels.shape == COUNTS.shape
    assert same_mask(detect_spots(image), plain) and same_mask(detect_spots(image, channel=1), plain)
    assert detect_spots(image, channel=0).table.empty


def test_deep_voxels_weight_the_links_and_the_measurements():
    z, y, x = np.ogrid[:16, :48, :72]
    balls = [np.sqrt((3 * (z - 8)) ** 2 + (y - 24) ** 2 + (x - centre) ** 2) < 12 for centre in (25, 46)]
    image = 3.0 * (balls[0] | balls[1]) + np.random.default_rng(0).normal(size=balls[0].shape)
    result = detect_spots(image, spacing=(0.6, 0.2, 0.2))
    assert result.table["physical_size"].tolist() == pytest.approx([4 / 3 * np.pi * 2.4**3] * 2, rel=0.08)
    assert result.table["z_physical"].tolist() == pytest.approx([4.8] * 2, abs=0.1)
    turned = detect_spots(image.transpose(1, 2, 0), axes="YXZ", spacing=(0.2, 0.2, 0.6))
    np.testing.assert_array_equal(turned.labels.transpose(2, 0, 1), result.labels)


@pytest.mark.parametrize("filler", [np.nan, np.inf, -np.inf, 0])
def test_missing_data_makes_no_spots_and_leaves_the_noise_alone(filler, plain):
    result = detect_spots(np.pad(COUNTS, ((30, 0), (0, 41)), constant_values=filler))
    assert len(result.table) == SPOTS
    assert metrics.iou(result.labels[30:, :-41] > 0, plain.labels > 0) >= 0.98
    assert np.isnan(result.median[:30]).all() and not result.probability[:30].any()
    assert result.summary["noise_sd"][0] == pytest.approx(10, rel=0.07)


def test_the_slanted_border_of_a_rotation_is_padding():
    image = ndimage.rotate(np.random.default_rng(0).normal(500, 20, (200, 200)), 12, order=1)
    result = detect_spots(image)
    assert result.table.empty and np.isnan(result.median[0, 0])


def test_a_mask_excludes_pixels(plain):
    mask = np.broadcast_to(np.arange(128) < 64, COUNTS.shape)
    result = detect_spots(np.stack([COUNTS] * 2), axes="TYX", mask=mask)
    assert metrics.iou(result.labels[1] > 0, (plain.labels > 0) & mask) >= 0.98


@pytest.mark.parametrize("subtracted", [100, 110, 125])
def test_a_background_clipped_to_zero_is_data(subtracted):
    result = detect_spots(np.maximum(COUNTS - subtracted, 0).astype(np.uint8))
    assert metrics.object_f1(result.labels, SCENE.labels) == 1
    assert np.isfinite(result.median).all()


def test_objects_cut_out_on_zeros_are_spots():
    assert metrics.object_f1(detect_spots(COUNTS * (SCENE.labels > 0)).labels, SCENE.labels) == 1


def test_hot_pixels_and_a_bright_edge_row_make_no_spots_and_hide_none(plain):
    image = COUNTS.copy()
    image.flat[np.random.default_rng(0).choice(image.size, 25)] = 60000
    image[0] += 400
    image[:, -1] += 60
    result = detect_spots(image)
    assert len(result.table) == SPOTS and same_mask(result, plain)


def test_saturated_spots_are_one_each_and_marked():
    brightness = np.where(np.arange(SPOTS + 1) % 2, 3000, 60) * (np.arange(SPOTS + 1) > 0)
    photons = ndimage.gaussian_filter(brightness[SCENE.labels].astype(float), 1.2) + 20
    result = detect_spots(np.minimum(np.random.default_rng(0).poisson(photons), 1023).astype(np.uint16))
    truth = SCENE.labels[tuple(result.table[["y", "x"]].round().astype(int).to_numpy().T)]
    assert sorted(truth) == list(range(1, SPOTS + 1))
    np.testing.assert_array_equal(result.table["saturated"], truth % 2 == 1)


BLANKS = scenes.blanks(np.random.default_rng(0), (256, 384)) | {"all NaN": np.full((20, 20), np.nan)}


@pytest.mark.parametrize("name", BLANKS)
def test_a_blank_has_no_spots_and_the_usual_columns(name, plain):
    result = detect_spots(BLANKS[name])
    assert result.table.empty and not result.labels.any()
    assert set(plain.table.columns) <= {"perimeter", *result.table.columns}  # a stack has a surface
    assert result.summary["count"].tolist() == [0]


@pytest.mark.parametrize("contrast", [1.5, 4])
@pytest.mark.parametrize(("radius", "brightness"), [(6, 1e4), (22, 300)])
def test_one_very_bright_object_changes_no_other_spot(contrast, radius, brightness):
    image = scenes.ellipsoids((160, 192), contrast, np.random.default_rng(0)).image
    distance = np.hypot(*np.ogrid[-64:96, -96:96])
    away = distance > radius + 22
    before, after = detect_spots(image), detect_spots(image + brightness * (distance < radius))
    assert after.labels[64, 96]
    assert metrics.iou((before.labels > 0) & away, (after.labels > 0) & away) >= 0.98


def test_spots_cut_by_the_edge_are_found_and_marked():
    result = detect_spots(COUNTS[16:])
    assert len(result.table) == SPOTS
    np.testing.assert_array_equal(result.table["touches_edge"], result.table["y"] < 16)


@given(
    arrays.arrays(
        float,
        arrays.array_shapes(min_dims=2, max_dims=3, max_side=7),
        elements=st.sampled_from([0, 1, -3.5, 250, 1e30, np.nan, np.inf]),
    ),
    st.sampled_from(["bright", "both"]),
)
def test_any_tiny_image_gives_a_consistent_result(image, polarity):
    result = detect_spots(image, polarity=polarity)
    known = np.isfinite(result.median)
    assert np.all(result.lower[known] <= result.median[known]) and np.all(result.width[known] >= 0)
    assert np.all((result.probability >= 0) & (result.probability <= 1))
    assert set(np.unique(result.labels)) - {0} == set(result.table["label"])


@pytest.mark.parametrize(
    ("image", "settings", "cause"),
    [
        (np.zeros((0, 5)), {}, "no pixels"),
        (np.zeros(9), {}, "at least 2 axes"),
        (np.zeros((6, 6), complex), {}, "complex"),
        (np.full((6, 6), "a"), {}, "text"),
        (np.zeros((2, 5, 6, 6)), {}, "name them with axes"),
        (np.zeros((2, 6, 6)), {"axes": "YX"}, "names 2 axes"),
        (np.zeros((2, 6, 6)), {"axes": "YYX"}, "twice"),
        (np.zeros((2, 6, 6)), {"axes": "QYX"}, "use T, C, Z"),
        (np.zeros((6, 6)), {"spacing": (1, 1, 1)}, "spacing has 3 values"),
        (np.zeros((6, 6)), {"spacing": (1, 0)}, "spacing"),
        (np.zeros((6, 6)), {"channel": 1}, "channel=1"),
        (np.zeros((6, 6)), {"mask": np.ones((5, 6))}, "mask has shape"),
        (np.zeros((6, 6)), {"polarity": "light"}, "polarity='light'"),
        (np.zeros((6, 6)), {"treshold": 1}, "treshold"),
        (np.zeros((6, 6)), {"u": 0.1, "edge_cost": 2}, "not both"),
    ],
)
def test_bad_input_names_its_cause(image, settings, cause):
    with pytest.raises(ValueError, match=cause):
        detect_spots(image, **settings)
