"""Links, on tables of spots whose tracks are known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from track_scenes import as_result, film, link_f1, observed, particles, with_particles

from napari_ubn_spots import Cancelled, Progress, detect_spots, track_spots
from napari_ubn_spots.analysis.tracks import matching


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def follow(truth, rng, shape=(256, 256), **settings):
    return track_spots(as_result(observed(truth, rng), shape), **settings)


def spots_at(*rows):
    """From rows of t, y, x, probability and, if it is not 1, intensity."""
    return pd.DataFrame(
        [(*row, 1.0)[:5] for row in rows], columns=["t", "y", "x", "probability", "net_intensity"]
    )


def walker(y, frames=12, probability=0.999):
    return [(t, y + 0.4 * (t % 3), 30 + 0.5 * (t % 2), probability) for t in range(frames)]


@pytest.mark.parametrize(
    "scene",
    [
        {"count": 40, "step": 0.1},
        {"count": 20, "step": 5},
        {"count": 60, "step": np.tile([0.1, 3], 30)},
        {"count": 80, "step": 0.3, "speed": 5},
        {"count": 40, "step": 1, "dark": 0.25},
        {"count": 40, "step": 1.5, "shape": (40, 100, 100)},
        {"count": 1, "step": 8},
    ],
    ids=["slow", "fast", "mixed", "directed", "blinking", "3D", "alone"],
)
def test_the_defaults_link_any_kind_of_motion(rng, scene):
    truth = particles(rng, frames=25, **scene)
    assert link_f1(follow(truth, rng, scene.get("shape", (256, 256))).table, truth) > 0.96


def test_links_are_wrong_about_as_often_as_they_say(rng):
    table = follow(particles(rng, 150, 3, frames=20), rng).table
    sure = table["link_probability"].dropna()
    wrong = table["particle"].diff().ne(0)[sure.index]
    assert wrong.sum() > 50 and (1 - sure).sum() == pytest.approx(wrong.sum(), rel=0.3)
    assert wrong[sure > 0.99].mean() < 0.01 and wrong[sure < 0.7].mean() > 0.25


@pytest.mark.parametrize("kind", ["steady", "flow", "jump", "shaking"])
def test_drift_is_reported_and_removed(rng, kind):
    drift = np.zeros((25, 2)) + {"steady": (0.8, -0.5), "flow": (14, 3)}.get(kind, 0)
    drift[12] += (kind == "jump") * np.array([25, -18])
    drift += (kind == "shaking") * rng.normal(0, 2, drift.shape)
    truth = particles(rng, 100, 0.5, frames=25, drift=drift)
    paths = follow(truth, rng)
    assert link_f1(paths.table, truth) > 0.97
    np.testing.assert_allclose(paths.drift[["y", "x"]], drift.cumsum(0) - drift[0], atol=0.9)
    assert paths.tracks.query("length > 8")["diffusion"].mean() == pytest.approx(0.125, rel=0.15)


def test_drift_can_be_kept_in_the_figures(rng):
    truth = particles(rng, 30, 0.1, frames=15, drift=(0, 2))
    removed, kept = (follow(truth, rng, drift=choice) for choice in ("remove", "keep"))
    assert removed.tracks["speed"].median() < 0.4
    assert kept.tracks["speed"].median() == pytest.approx(2, abs=0.1)
    assert kept.drift["x"].iloc[-1] == pytest.approx(28, abs=0.5)


@pytest.mark.parametrize("count", [1, 2, 40])
def test_particles_own_runs_are_not_taken_for_drift(rng, count):
    paths = follow(particles(rng, count, 0.2, frames=20, speed=3, dark=0), rng)
    assert paths.tracks["speed"].median() == pytest.approx(3, rel=0.1)


def test_time_keeps_a_faint_spot_in_a_track_and_drops_a_doubtful_one_alone():
    rows = [*walker(20), *walker(60), *walker(100, probability=0.1), (4, 150, 150, 0.8), (7, 200, 90, 0.99)]
    rows[5] = (*rows[5][:3], 0.05)
    table = track_spots(as_result(spots_at(*rows))).table
    assert table.groupby("track_id")["y"].agg(["min", "size"]).to_numpy().tolist() == [
        [20, 12],
        [60, 12],
        [200, 1],
    ]


@pytest.mark.parametrize("peak", [10, 14])
def test_tracking_finds_more_of_a_faint_movies_spots(rng, peak):
    truth = particles(rng, 12, 0.8, (96, 96), frames=25, dark=0)
    result = detect_spots(film(truth, rng, peak, (96, 96)), kind="puncta", axes="TYX")
    alone, tracked = (
        2 * (with_particles(table, truth)["particle"] >= 0).sum() / (len(table) + len(truth))
        for table in (result.table, track_spots(result).table)
    )
    assert tracked > alone + 0.03


def test_decisions_and_limits_are_respected():
    result = as_result(spots_at(*walker(20), *walker(60), (4, 150, 150, 0.01)))
    result.candidate_table.loc[[3, 24], "decision"] = ["rejected", "accepted"]
    paths = track_spots(result)
    assert paths.tracks["length"].tolist() == [11, 12, 1] and 4 not in paths.table["label"].to_numpy()


def test_brightness_tells_apart_two_spots_that_meet(rng):
    truth = particles(rng, 60, 3, (100, 100), frames=15)
    varied = truth.assign(net_intensity=truth["net_intensity"] ** 8)
    scores = [
        link_f1(follow(one, rng, (100, 100)).table, truth)
        for one in (truth.assign(net_intensity=1.0), varied)
    ]
    assert scores[1] > scores[0] + 0.05


def test_a_vague_position_may_stray_further():
    table = spots_at(*walker(20), *walker(60), *walker(100))
    table.loc[5, "x"] += 2.5
    sure = []
    for error in (0.05, 2):
        half = np.where(table.index == 5, 2 * error, 0.1)
        paths = track_spots(as_result(table.assign(x_lower=table["x"] - half, x_upper=table["x"] + half)))
        sure.append(paths.table.set_index("label")["link_probability"].fillna(0)[6])
    assert sure[1] > 0.95 and sure[1] > sure[0]


def test_settings_override_what_is_learned(rng):
    truth = particles(rng, 20, 2, frames=20, dark=0.2)
    table = follow(truth, rng, max_gap=0, max_step=3).table
    moves = table.groupby("track_id")[["t", "y", "x"]].diff().dropna()
    assert (moves["t"] == 1).all() and 2.5 < np.hypot(moves["y"], moves["x"]).max() < 3.5
    assert len(follow(truth, rng, step=0.05).tracks) > len(follow(truth, rng).tracks)
    with pytest.raises(ValueError, match="max_gap"):
        follow(truth, rng, max_gap=-1)


def test_channels_are_tracked_alone():
    table = pd.concat([spots_at(*walker(20)).assign(c=0), spots_at(*walker(20.2)[3:]).assign(c=1)])
    paths = track_spots(as_result(table))
    assert paths.tracks[["track_id", "c", "length"]].to_numpy().tolist() == [[1, 0, 12], [2, 1, 9]]
    assert paths.drift.groupby("c")["count"].sum().tolist() == [12, 9]


def test_unrelated_frames_get_a_warning_and_few_links(rng):
    paths = follow(particles(rng, 80, 1, frames=15, life=1), rng)
    assert "guesses" in paths.notes[0] and paths.tracks["length"].mean() < 1.2


def test_empty_frames_are_bridged(rng):
    truth = particles(rng, 20, 1, frames=20, dark=0).query("t not in (0, 8, 9)")
    paths = follow(truth, rng)
    assert link_f1(paths.table, truth) > 0.99
    assert paths.drift["count"][[0, 8, 9, 10]].tolist() == [0, 0, 0, 20]


@pytest.mark.parametrize("kind", ["regions", "puncta"])
def test_a_blank_movie_has_empty_tables_and_says_why(rng, kind):
    paths = track_spots(detect_spots(rng.normal(size=(5, 32, 32)), kind=kind, axes="TYX"))
    assert paths.table.empty and paths.tracks.empty and "diffusion" in paths.tracks and len(paths.drift) == 5
    assert "No spot" in paths.notes[0]


@pytest.mark.parametrize(("shape", "message"), [((32, 32), "one frame"), ((6, 32, 32), "T in place of Z")])
def test_an_image_without_time_is_refused(rng, shape, message):
    with pytest.raises(ValueError, match=message):
        track_spots(detect_spots(rng.normal(size=shape)))


def test_progress_rises_and_can_be_cancelled(rng):
    result, seen = as_result(observed(particles(rng, 20, 1), rng)), []
    track_spots(result, progress=Progress(lambda fraction, _: seen.append(fraction)))
    assert len(seen) > 1 and seen == sorted(seen)
    progress = Progress(lambda *_: progress.cancel())
    with pytest.raises(Cancelled):
        track_spots(result, progress=progress)


@given(st.lists(st.tuples(*(st.integers(0, top) for top in (4, 3, 3)), st.sampled_from([0, 0.3, 0.6, 1]))))
def test_any_spots_give_tracks_that_hold_every_sure_one_and_one_a_frame(rows):
    result = as_result(spots_at((0, 1, 1, 1.0), *rows), (8, 8), frames=5)
    paths = track_spots(result)
    assert not paths.result.candidate_table.query("track_id > 0").duplicated(["track_id", "t"]).any()
    assert set(result.select(0.99).table["label"]) <= set(paths.table["label"])
    assert paths.tracks["length"].sum() == len(paths.table) and np.isfinite(paths.drift.to_numpy()).all()


def every_pair(gain):
    return matching.Pairs(*np.indices(gain.shape).reshape(2, -1), gain.ravel(), len(gain))


@given(st.integers(0, 1000))
def test_the_matching_is_the_best_one(seed):
    gain = np.random.default_rng(seed).normal(0, 3, (6, 6))
    chosen = matching.best_matching(every_pair(gain), np.ones(36), Progress())
    positive = np.maximum(gain, 0)
    assert gain.ravel()[chosen].sum() == pytest.approx(positive[linear_sum_assignment(positive, True)].sum())


def test_a_tangle_that_is_too_large_is_still_matched(rng, monkeypatch):
    truth = particles(rng, 100, 3, (128, 128), frames=10)
    result = as_result(observed(truth, rng), (128, 128))
    whole = link_f1(track_spots(result).table, truth)
    monkeypatch.setattr(matching, "_LARGEST_TANGLE", 5)
    assert link_f1(track_spots(result).table, truth) == pytest.approx(whole, abs=0.05)


def test_the_certainty_of_a_swap_is_exact():
    gain = np.array([[9.0, 8.0], [8.5, 8.0]])
    matchings = [
        [],
        *([pair] for pair in itertools.product((0, 1), repeat=2)),
        [(0, 0), (1, 1)],
        [(0, 1), (1, 0)],
    ]
    odds = np.exp([sum(gain[pair] for pair in pairs) for pairs in matchings])
    exact = odds[[(0, 0) in pairs for pairs in matchings]].sum() / odds.sum()
    assert matching.certainty(every_pair(gain), np.eye(2, dtype=bool).ravel())[0] == pytest.approx(
        exact, abs=1e-3
    )
