"""Colocalisation. Most tests put known positions into a result, so that only the pairing is tried."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import puncta_result

from napari_ubn_spots import colocalise, detect_spots, measure_cells
from napari_ubn_spots.analysis.binding import SHARES, log_likelihood, one_to_one
from napari_ubn_spots.analysis.figures import save_figure
from napari_ubn_spots.samples import two_colours_image

SHAPE = (600, 600)


def channels(rng, bound, count=500, low=10, high=590, shift=(0, 0), spread=0.3):
    a, b = rng.uniform(low, high, (2, count, len(shift)))
    paired = round(bound * count)
    b[:paired] = a[:paired] + shift + rng.normal(0, spread, (paired, len(shift)))
    return a, b


def pair(points, shape=SHAPE, **options):
    return colocalise(*(puncta_result(one, shape) for one in points), **options)


def test_from_pixels_to_the_share_the_shift_and_columns_for_each_cell(tmp_path):
    image, cells = two_colours_image(bound=0.4)
    found = measure_cells(image, axes="CYX", colocalise=(0, 1), cells=cells, spacing=0.1)
    pairs, first = found.pairs, found.cells.query("c == 0")
    assert pairs.fraction_lower < 0.4 < pairs.fraction_upper < pairs.fraction_lower + 0.2
    np.testing.assert_allclose(pairs.shift, (1, -0.5), atol=0.15)
    assert first["colocalised"].sum() == pytest.approx(64, abs=10)
    assert first.eval("colocalised_lower <= colocalised <= colocalised_upper <= count").all()
    assert found.spots["colocalised"].sum() == pytest.approx(first["colocalised"].sum())
    assert found.summary["colocalised_fraction"].tolist()[0] == pairs.fraction
    assert pairs.table.query("probability > 0.5")["distance"].median() == pytest.approx(0.04, abs=0.015)
    save_figure(pairs, tmp_path / "distances.svg")
    assert "by chance" in (tmp_path / "distances.svg").read_text()


def test_true_pairs_are_the_probable_ones_and_no_spot_has_two():
    pairs = pair(channels(np.random.default_rng(0), 0.5, shift=(2.5, -3)))
    likely = pairs.table.query("probability > 0.5")
    true = (likely["label_a"] == likely["label_b"]) & (likely["label_a"] <= 250)
    assert true.sum() >= 245 and (~true).sum() <= 5
    np.testing.assert_allclose(pairs.shift, (2.5, -3), atol=0.07)
    for name in ("label_a", "label_b"):
        assert pairs.table.groupby(name)["probability"].sum().max() <= 1.001


@pytest.mark.parametrize("with_cells", [True, False])
def test_shared_crowding_is_not_binding(with_cells):
    cells = np.zeros(SHAPE, int)
    cells[100:220, 100:220], cells[300:, 300:] = 1, 2
    points = channels(np.random.default_rng(1), 0, 400, 100, 219)
    pairs = pair(points, within=cells if with_cells else None)
    assert pairs.near > 600
    assert pairs.fraction_lower == 0 and pairs.fraction < 0.04
    assert pairs.distances["chance"].sum() == pytest.approx(pairs.distances["pairs"].sum(), rel=0.1)
    assert "chromatic shift" in str(pairs)


def test_clouds_that_both_channels_share_are_not_binding_even_without_cells():
    rng = np.random.default_rng(1)
    points = rng.choice(rng.uniform(30, 570, (30, 2)), (2, 600)) + rng.normal(0, 5, (2, 600, 2))
    assert pair(points).fraction_lower == 0


def test_a_few_partners_at_a_shift_that_hardly_shows_stay_inside_the_interval():
    uppers = []
    for rng in np.random.default_rng(1).spawn(24):
        a, b = rng.choice(rng.uniform(30, 570, (15, 2)), (2, 300)) + rng.normal(0, 5, (2, 300, 2))
        b[:27] = a[:27] + rng.normal((2.0, -1.5), 0.4, (27, 2))
        uppers.append(pair((a, b)).fraction_upper)
    assert np.mean(np.array(uppers) > 27 / 300) >= 0.9


def test_a_distance_in_the_wrong_unit_is_refused():
    with pytest.raises(ValueError, match="in the unit of the pixel size"):
        pair(channels(np.random.default_rng(1), 0.5), max_distance=300)


def test_intervals_cover():
    rng = np.random.default_rng(2)
    shares = rng.uniform(0.1, 0.9, 20)
    fits = [pair(channels(rng, rng.binomial(150, f) / 150, 150, 10, 190, (1, 1)), (200, 200)) for f in shares]
    assert sum(fit.fraction_lower < f < fit.fraction_upper for fit, f in zip(fits, shares, strict=True)) >= 17
    assert np.mean([fit.fraction for fit in fits] - shares) == pytest.approx(0, abs=0.025)


def test_a_given_shift_and_distance_are_used():
    points = channels(np.random.default_rng(3), 0.6, shift=(9, 0))
    assert pair(points, shift=(9, 0)).fraction == pytest.approx(0.6, abs=0.03)
    assert pair(points, shift=(0, 0)).fraction < 0.05
    loose = channels(np.random.default_rng(3), 0.6, spread=3)
    assert pair(loose, max_distance=12).fraction == pytest.approx(0.6, abs=0.08)
    assert pair(loose, max_distance=2).table["distance"].max() < 2.5


def test_each_spots_own_error_and_probability_count():
    a, b = channels(np.random.default_rng(4), 0.5, spread=0.1)
    b[:2] = a[:2] + np.array([1.5, 0])
    errors, real = np.full(500, 0.05), np.ones(500)
    errors[0], real[2] = 1.0, 0.5
    first = puncta_result(a, SHAPE, error=errors, probability=real)
    table = colocalise(first, puncta_result(b, SHAPE)).table.query("label_a == label_b")
    vague, sharp, doubtful, sure = table.set_index("label_a")["probability"].reindex(
        [1, 2, 3, 4], fill_value=0
    )
    assert vague > 0.9 > 0.5 > sharp
    assert doubtful < sure
    real[250:] = 0.5  # half of the spots without a partner are not there at all
    assert colocalise(puncta_result(a, SHAPE, probability=real), puncta_result(b, SHAPE)).fraction > 0.62


def test_stacks_are_paired_in_physical_units():
    rng, shape, spacing = np.random.default_rng(5), (30, 120, 120), (0.3, 0.1, 0.1)
    a, b = channels(rng, 0.5, 300, 4, np.subtract(shape, 5), (0.8, 0, 1), np.divide(0.04, spacing))
    pairs = colocalise(*(puncta_result(one, shape, spacing=spacing, error=0.02) for one in (a, b)))
    assert pairs.fraction == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(pairs.shift, (0.8, 0, 1), atol=0.1)
    assert pairs.table.query("probability > 0.5")["distance"].mean() == pytest.approx(0.04 * 1.6, rel=0.15)


def test_each_frame_has_its_own_share():
    rng = np.random.default_rng(6)
    a, b = np.concatenate([channels(rng, bound, 200) for bound in (0.1, 0.8)], axis=1)
    pairs = colocalise(*(puncta_result(one, SHAPE, t=np.arange(400) // 200) for one in (a, b)))
    np.testing.assert_allclose(pairs.frames["colocalised_fraction"], (0.1, 0.8), atol=0.03)
    assert pairs.cells["t"].tolist() == [0, 1]


def test_spots_on_regions_are_counted_against_the_area_that_these_cover():
    rng = np.random.default_rng(7)
    y, x = np.ogrid[:200, :200]
    discs = np.hypot(y % 40 - 20, x % 40 - 20) < 10
    regions = detect_spots(10 * discs + rng.normal(size=discs.shape))
    anywhere, on = rng.uniform(0, 199, (400, 2)), rng.choice(np.argwhere(discs), 400)
    by_chance = colocalise(puncta_result(anywhere, discs.shape), regions)
    assert by_chance.near_by_chance == pytest.approx(400 * discs.mean(), rel=0.05)
    assert by_chance.near > 50 and by_chance.fraction_lower == 0
    half = colocalise(puncta_result(np.r_[anywhere, on], discs.shape), regions)
    assert half.fraction_lower < 0.5 < half.fraction_upper < 0.56
    marked = puncta_result(regions.table[["y", "x"]].to_numpy()[:20] + 2, discs.shape)
    assert colocalise(regions, marked).fraction == pytest.approx(0.8, abs=0.08)


def test_a_channel_without_spots_is_named():
    some, none = channels(np.random.default_rng(8), 0)[0], np.empty((0, 2))
    assert np.isnan(pair((none, some)).fraction)
    assert str(pair((none, some))) == "The first channel has no spots."
    assert "no spots in the cells" in str(pair((some, some), within=np.zeros(SHAPE, int)))
    assert pair((some, none)).fraction_upper < 0.01
    assert "second channel has no spots" in str(pair((some, none)))


def test_channels_that_do_not_match_are_refused(found, scene):
    spots = found.results["c1"]
    with pytest.raises(ValueError, match="differ in shape"):
        colocalise(spots, puncta_result(np.ones((1, 2)), SHAPE))
    with pytest.raises(ValueError, match="differ in pixel size"):
        colocalise(spots, spots.with_spacing((2,), None))
    with pytest.raises(ValueError, match="shift must be 2 numbers"):
        colocalise(spots, spots, shift=(1, 2, 3))
    with pytest.raises(ValueError, match="several channels"):
        colocalise(detect_spots(scene[:, :50, :60], axes="CYX"), spots)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1e4), st.floats(0, 1)), min_size=1, max_size=20))
def test_the_interpolated_likelihood_is_the_exact_one(spots):
    ratio, real = np.array(spots).T
    exact = np.log1p(np.outer(real * (ratio - 1), SHARES)).sum(0)
    np.testing.assert_allclose(log_likelihood(ratio, real)[:980], exact[:980], atol=0.01 * len(spots))


def test_rivals_for_one_partner_share_it_exactly():
    probability = one_to_one(np.array([0, 1, 1]), np.array([0, 0, 1]), np.array([6.0, 2.0, 1.0]))
    np.testing.assert_allclose(probability, np.array([12, 2, 7]) / 16, atol=1e-3)
