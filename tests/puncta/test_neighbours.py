import metrics
import numpy as np
import puncta_scenes as made
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from napari_ubn_spots import detect_spots
from napari_ubn_spots.puncta.model import new_sources
from napari_ubn_spots.puncta.neighbours import FAR, neighbours


@given(st.integers(0, 1000), st.integers(1, 80), st.floats(0.6, 5), st.sampled_from([1, 30]))
def test_neighbours_are_those_of_a_full_search(seed, count, width, depth):
    places = np.random.default_rng(seed).uniform(-0.49, np.array([depth, 70, 90]) - 0.51, (count, 3))
    sources = new_sources(places, np.ones(count), np.full(3, width), 0.1)
    every = cdist(places, places) / width
    every[(every == 0) | (every >= FAR)] = np.inf
    rows, distances = neighbours(sources, sources, 3)
    assert distances[:, :count] == pytest.approx(np.sort(every)[:, :3])
    found = np.isfinite(distances)
    assert np.take_along_axis(every, rows, 1)[found] == pytest.approx(distances[found])


def test_two_spots_under_one_peak_are_parted():
    rng = np.random.default_rng(5)
    singles, pairs = made.pairs(rng, 0, 240)[:70], made.pairs(rng, 2.4, 240)
    pairs = pairs[pairs[:, 0] > 170]
    scene = made.scatter(rng, (240, 240), np.vstack([singles, pairs]), peak=40, background=50)
    found = made.positions(detect_spots(scene.image, kind="puncta").table, scene)
    assert metrics.point_f1(found[found[:, 0] > 170], pairs, 0.7) > 0.9
    assert metrics.point_f1(found[found[:, 0] < 170], singles, 0.7) == 1


def test_foci_of_all_shapes_are_not_parted():
    rng = np.random.default_rng(5)
    points = made.pairs(rng, 0, 240)[:100]
    light = made.render((240, 240), points, np.full(100, 300), 1.8 * rng.lognormal(0, 0.2, (100, 2)))
    table = detect_spots(rng.poisson(50 + light), kind="puncta").table
    assert metrics.point_f1(table[["y", "x"]].to_numpy(), points, 1) > 0.95
