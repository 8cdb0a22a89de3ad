"""Puncta as they reach an analyst: processed, of mixed sizes, crowded, and among dim specks."""

import io

import metrics
import numpy as np
import puncta_scenes as made
import pytest
from PIL import Image
from scipy import ndimage

from napari_ubn_spots import detect_spots, load_result, save_result
from napari_ubn_spots.puncta import pipeline

SHAPE = (216, 216)


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def find(image, settings=None):
    return detect_spots(image, settings, kind="puncta")


def spaced(rng, pitch=24):
    return made.pairs(rng, 0, SHAPE[0], pitch)[: (SHAPE[0] // pitch) ** 2]


def exposed(rng, *groups, background=30.0):
    """Each group is some points, their height in photons and their width."""
    photons = background + np.zeros(SHAPE)
    for points, height, width in groups:
        photons += made.render(
            SHAPE, points, np.broadcast_to(height, len(points)), np.full(points.shape, width)
        )
    return (2 * rng.poisson(photons) + rng.normal(100, 3, SHAPE)).round().astype(np.uint16)


def centres(result):
    return result.table[["y", "x"]].to_numpy()


def jpeg(image):
    file = io.BytesIO()
    Image.fromarray((image / 4).astype(np.uint8)).save(file, "JPEG", quality=80)
    return np.array(Image.open(file))


PROCESSING = {
    "JPEG": jpeg,
    "enlarged": lambda image: image.repeat(2, 0).repeat(2, 1),
    "smoothed, with few grey levels": lambda image: (ndimage.gaussian_filter(image * 1.0, 1.7) / 6).round(),
    "median": lambda image: ndimage.median_filter(image, 3),
    "clipped": lambda image: (image - 175.0).clip(0),
    "striped": lambda image: image + np.random.default_rng(0).normal(0, 8, SHAPE[1]),
}


@pytest.mark.parametrize("name", PROCESSING)
def test_a_processed_image_gives_its_spots_and_its_blank_none(rng, name):
    points, process = spaced(rng), PROCESSING[name]
    image = process(exposed(rng, (points, 55, 1.6)))
    assert metrics.point_f1((centres(find(image)) + 0.5) * SHAPE[0] / len(image) - 0.5, points) > 0.95
    assert len(find(process(exposed(rng))).table) <= 2


def test_peaks_of_every_width_are_candidates_in_one_image(rng):
    points = spaced(rng, 54)
    widths = np.geomspace(0.7, 8, len(points))
    image = exposed(rng, *((point[None], 200, width) for point, width in zip(points, widths, strict=True)))
    table = find(image).candidate_table
    nearest = np.linalg.norm(table[["y", "x"]].to_numpy() - points[:, None], axis=2).argmin(1)
    assert table[["y", "x"]].to_numpy()[nearest] == pytest.approx(points, abs=0.5)
    assert table["x_width"].to_numpy()[nearest] == pytest.approx(widths, rel=0.2)


def test_large_bright_foci_are_kept_beside_small_ones(rng):
    points = spaced(rng)
    assert (
        metrics.point_f1(centres(find(exposed(rng, (points[8:], 70, 1.3), (points[:8], 300, 3.5)))), points)
        > 0.98
    )


def test_a_crowd_of_dim_specks_is_left_unmarked(rng):
    points, specks = spaced(rng), rng.uniform(0, SHAPE[0], (1200, 2))
    tissue = 100 * np.exp(0.2 * made.texture(rng, 5, SHAPE))
    image = exposed(rng, (points, 500, 1.3), (specks, rng.exponential(30, 1200), 1.3), background=tissue)
    assert metrics.point_f1(centres(find(image)), points) > 0.93


def test_cells_that_were_cut_out_have_no_spots_along_their_rim(rng):
    inside, points = made.cells(rng, SHAPE, 72, blur=0) > 0, spaced(rng)
    points = points[ndimage.binary_erosion(inside)[tuple(points.round().astype(int).T)]]
    assert metrics.point_f1(centres(find(inside * exposed(rng, (points, 80, 1.2)))), points) > 0.95


def test_a_background_that_peaks_in_depth_does_not_enter_the_spots(rng):
    points = np.column_stack([rng.uniform(7, 13, 16), made.pairs(rng, 0, 96)[:16]])
    layer = 30 + 200 * np.exp(-((np.arange(21) - 10) ** 2) / 40)[:, None, None]
    scene = made.scatter(rng, (21, 96, 96), points, peak=8, width=(1.4, 1.3, 1.3), background=layer)
    table = find(scene.image).table
    rows, matched = made.match(table, scene)
    assert len(rows) == len(table) == 16
    assert np.median(table["net_intensity"].to_numpy()[rows] / scene.intensities[matched]) == pytest.approx(
        1, abs=0.08
    )


@pytest.mark.parametrize(
    ("count", "radius", "crowded"), [(12, 36, False), (80, 36, False), (30, 3, False), (900, 36, True)]
)
def test_molecules_are_counted_by_their_light(rng, count, radius, crowded):
    cell, singles = np.hypot(*np.indices(SHAPE) - 108) < 42, spaced(rng)
    angles, distances = rng.uniform(0, 2 * np.pi, count), radius * np.sqrt(rng.random(count))
    inside = 108 + distances[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    points = np.vstack([singles[np.hypot(*singles.T - 108) > 50], inside])
    spots, cells = find(exposed(rng, (points, 100, 1.3))).count_in_cells(cell)
    row = cells.iloc[0]
    assert row["crowded"] == crowded
    assert row["molecules_lower"] <= count <= row["molecules_upper"]
    assert crowded or row["molecules_upper"] - row["molecules_lower"] < 0.5 * count
    assert spots["molecules"][spots["cell"] == 0].median() == pytest.approx(1, abs=0.05)


def test_the_counts_interval_allows_for_spots_that_are_too_close_to_part(rng):
    points = rng.uniform(0, SHAPE[0] - 1, (900, 2))
    row = find(exposed(rng, (points, 150, 1.3))).summary.iloc[0]
    assert row["count_lower"] <= row["count"] < 0.95 * len(points) < len(points) <= row["count_upper"]


def test_under_held_settings_a_crop_has_the_same_probabilities(rng):
    points = spaced(rng)
    image = exposed(rng, (points, np.where(points[:, 1] < 108, 25, 120), 1.4))
    whole = find(image)
    crop = find(image[:, :112], whole.chosen_settings())
    ours, theirs = (
        one.candidate_table.query("x < 60 and probability > 0.05").sort_values("y") for one in (crop, whole)
    )
    assert len(ours) > 10
    assert ours[["y", "x", "probability"]].to_numpy() == pytest.approx(
        theirs[["y", "x", "probability"]].to_numpy(), abs=0.02
    )


def test_the_posterior_enters_the_probabilities(rng, monkeypatch):
    image = made.scatter(rng, SHAPE, 60, peak=3, background=50 + 100 * made.cells(rng, SHAPE)).image
    before, fit = find(image).candidate_table.sort_values("y"), pipeline.fit_background

    def zero_field(*arguments):
        posterior = fit(*arguments)
        posterior.mean[...] = posterior.jump[...] = 0
        return posterior

    monkeypatch.setattr(pipeline, "fit_background", zero_field)
    after = find(image).candidate_table.sort_values("y")
    assert np.abs(before["probability"].to_numpy() - after["probability"].to_numpy()).max() > 0.05


def test_limits_on_brightness_need_no_refit_and_are_saved(rng, tmp_path):
    points = spaced(rng)
    result = find(exposed(rng, (points[:30], 100, 1.4), (points[30:], 200, 1.4)))
    save_result(result.select(max_brightness=300), tmp_path / "dim.ubnspots")
    assert metrics.point_f1(centres(load_result(tmp_path / "dim.ubnspots")), points[:30]) == 1
    assert metrics.point_f1(centres(result.select(min_brightness=300)), points[30:]) == 1
    with pytest.raises(ValueError, match="min_brightness"):
        result.select(min_brightness=5, max_brightness=4)
