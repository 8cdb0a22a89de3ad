"""What is measured on tracks, and how they are edited and saved."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from track_scenes import as_result, observed, particles

from napari_ubn_spots import compare_conditions, detect_spots, load_result, save_result, track_spots
from napari_ubn_spots.analysis.tracks import Tracks

WIDE = (500, 500)


@pytest.fixture(scope="module")
def discs():
    """Two discs that move 2 and 3 pixels a frame. Labels are looked up by disc and frame."""
    movie, (y, x) = np.random.default_rng(0).normal(size=(8, 70, 70)), np.ogrid[:70, :70]
    for t in range(8):
        movie[t] += 8 * (np.hypot(y - 18, x - 15 - 2 * t) < 6) + 12 * (np.hypot(y - 50, x - 15 - 3 * t) < 6)
    result = detect_spots(movie, axes="TYX", spacing=250, frame_interval=0.5).replace(unit="nm")
    paths = track_spots(result)
    return paths, paths.table["label"].to_numpy().reshape(2, 8).tolist()


def members(paths):
    return sorted(paths.table.groupby("track_id")["label"].agg(list))


def test_a_tracks_row_is_in_pixels_and_in_micrometres_and_seconds(discs):
    row = discs[0].tracks.iloc[1]
    wanted = {"length": 8, "duration": 7, "speed": 3, "net_displacement": 21, "mean_intensity": 12 * 109}
    wanted |= {"duration_physical": 3.5, "speed_physical": 1.5, "net_displacement_physical": 5.25}
    assert row[list(wanted)].to_dict() == pytest.approx(wanted, rel=0.05)
    assert row["diffusion_physical"] == pytest.approx(row["diffusion"] * 0.25**2 / 0.5)
    assert discs[0].msd(2)["msd"].tolist() == pytest.approx((3 * np.arange(1, 8)) ** 2, rel=0.05)


def test_without_a_scale_no_figure_claims_one():
    rng = np.random.default_rng(0)
    spots = observed(particles(rng, 5, 1, frames=6), rng)
    assert not track_spots(as_result(spots)).tracks.filter(like="physical").shape[1]
    timed = track_spots(as_result(spots, frame_interval=2)).tracks
    assert list(timed.filter(like="physical")) == ["duration_physical"]


@pytest.mark.parametrize(
    ("step", "error", "stated"), [(1, 0.1, True), (0.2, 0.3, True), (0.3, 0.3, False), (0, 0.2, True)]
)
def test_the_intervals_of_diffusion_cover_whatever_the_position_error(step, error, stated):
    rng, true = np.random.default_rng(3), step**2 / 2
    spots = observed(particles(rng, 120, step, WIDE, frames=30, dark=0.1, life=30), rng, error, stated)
    tracks = track_spots(as_result(spots, WIDE)).tracks
    assert tracks["diffusion"].isna().equals(tracks["length"] < 3)
    assert tracks.dropna().eval("diffusion_lower <= @true <= diffusion_upper").mean() >= 0.9
    long = tracks.query("length >= 20")
    assert long["diffusion"].mean() == pytest.approx(true, rel=0.15, abs=0.002)
    assert (long["diffusion_upper"] - long["diffusion_lower"]).median() < 2.5 * true + 0.01


def test_motion_during_the_exposure_does_not_lower_diffusion():
    rng = np.random.default_rng(0)
    fine = particles(rng, 60, 8**-0.5, WIDE, frames=8 * 30, dark=0)
    blurred = fine.assign(t=fine["t"] // 8).groupby(["t", "particle"], as_index=False).mean()
    tracks = track_spots(as_result(observed(blurred, rng, 0.05), WIDE)).tracks
    assert tracks.query("length > 20")["diffusion"].mean() == pytest.approx(0.5, rel=0.1)


def test_deep_voxels_count_for_their_depth():
    rng = np.random.default_rng(0)
    spots = observed(particles(rng, 30, 1, (120, 120, 120), frames=25), rng, 0.05, stated=False)
    result = as_result(spots.assign(z=spots["z"] / 4), (30, 120, 120), spacing=(0.4, 0.1, 0.1))
    assert track_spots(result).tracks.query("length > 10")["diffusion"].mean() == pytest.approx(0.5, rel=0.12)


def test_tracks_are_compared_between_conditions():
    rng, tables = np.random.default_rng(0), []
    for number, (condition, step) in enumerate([("control", 0.5), ("drug", 1)] * 3):
        tracks = track_spots(as_result(observed(particles(rng, 25, step, frames=20), rng))).tracks
        tables.append(tracks.assign(file=f"{number}.tif", condition=condition))
    drug = compare_conditions(pd.concat(tables), value="diffusion").effects.loc["drug"]
    assert 2 < drug["ratio_lower"] < 4 < drug["ratio_upper"] < 8


def test_cuts_and_joins_are_saved_and_outlast_new_tracking(discs, tmp_path):
    paths, (upper, lower) = discs
    edited = paths.cut(upper[6]).join(lower[4], upper[3])
    wanted = sorted([upper[:4] + lower[4:], upper[4:6], upper[6:], lower[:4]])
    assert members(edited) == wanted and members(paths) == sorted([upper, lower])
    save_result(edited.result, tmp_path / "movie.ubnspots")
    loaded = load_result(tmp_path / "movie.ubnspots")
    pd.testing.assert_frame_equal(Tracks(loaded).tracks, edited.tracks)
    assert members(track_spots(loaded)) == wanted
    assert members(track_spots(paths.cut(upper[6]).join(upper[5], upper[6]).result)) == members(paths)


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 15)), max_size=6))
def test_any_edits_keep_every_spot_and_are_made_again_by_new_tracking(discs, edits):
    paths, labels = discs[0], np.ravel(discs[1]).tolist()
    for first, second in edits:
        if first % 8 != second % 8:
            paths = paths.join(labels[first], labels[second])
        elif paths.previous(labels[first]):
            paths = paths.cut(labels[first])
    assert len(paths.table) == 16
    assert members(track_spots(paths.result)) == members(paths)


def test_a_spot_that_is_rejected_later_leaves_a_gap(discs):
    paths, (upper, lower) = discs
    table = paths.result.candidate_table
    decided = table.assign(decision=table["decision"].mask(table["label"] == upper[3], "rejected"))
    assert members(Tracks(paths.result.replace(candidate_table=decided))) == sorted(
        [upper[:3] + upper[4:], lower]
    )


def test_impossible_edits_name_the_cause(discs):
    paths, (upper, lower) = discs
    for edit, message in [
        (lambda: paths.cut(upper[0]), "starts its track"),
        (lambda: paths.join(upper[2], lower[2]), "same frame"),
        (lambda: paths.cut(10_000), "in no track"),
        (lambda: paths.msd(99), "no track 99"),
        (lambda: Tracks(detect_spots(np.zeros((8, 8)))), "no tracks"),
    ]:
        with pytest.raises(ValueError, match=message):
            edit()
