"""Tracking: links beside trackpy and laptrack, faint movies, the intervals of diffusion, and scaling.

    uv run --group peers python benchmarks/tracks.py [SECTION ...] [--seed N]

Times are CPU seconds.
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from track_scenes import as_result, film, link_f1, observed, particles, with_particles

from napari_ubn_spots import detect_spots, track_spots

SCENES = {
    "Sparse, step 1": {"count": 40, "step": 1},
    "Dense, step 2": {"count": 200, "step": 2},
    "Half bound, half free": {"count": 120, "step": np.tile([0.1, 3], 60)},
    "A third on motors": {"count": 120, "step": 0.5, "speed": np.tile([0, 0, 4], 40)},
    "Drift of 3.6 pixels a frame": {"count": 120, "step": 1, "drift": (3, -2)},
    "Blinking and bleaching": {"count": 120, "step": 1.5, "dark": 0.2, "life": 10},
    "3D": {"count": 100, "step": 1.5, "shape": (30, 100, 100)},
}
RADII = 2, 3, 4, 5, 6.5, 8, 10


def timed(job, *arguments):
    start = time.process_time()
    return job(*arguments), time.process_time() - start


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def with_trackpy(spots, axes, radius):
    import trackpy

    trackpy.quiet()
    linked = trackpy.link(spots[["t", *axes]], radius, axes, "t", memory=2, adaptive_stop=0.5)
    return spots.assign(track_id=linked["particle"])


def with_laptrack(spots, axes, radius):
    from laptrack import LapTrack

    tracker = LapTrack(cutoff=radius**2, gap_closing_cutoff=2 * radius**2, gap_closing_max_frame_count=3)
    return tracker.predict_dataframe(spots, axes, frame_col="t")[0]


def peers(rng):
    """On the same spots. Each peer gets the radius that scores best against the truth."""
    row(
        "Scene", "Link F1", "trackpy", "laptrack", "Seconds", "trackpy", "laptrack", "Wrong links", "Expected"
    )
    for name, scene in SCENES.items():
        truth = particles(rng, **scene)
        spots, axes = observed(truth, rng), [axis for axis in "zyx" if axis in truth]
        paths, seconds = timed(track_spots, as_result(spots, scene.get("shape", (256, 256))))
        best = []
        for peer in (with_trackpy, with_laptrack):
            runs = [timed(peer, spots, axes, radius) for radius in RADII]
            best.append(max((link_f1(table, truth), spent) for table, spent in runs))
        sure = paths.table["link_probability"]
        wrong = (paths.table["particle"].diff().ne(0) & sure.notna()).sum()
        scores, times = zip(*best, strict=True)
        row(name, link_f1(paths.table, truth), *scores, seconds, *times, wrong, round((1 - sure).sum()))


def faint(rng):
    """F1 of the spots, frame by frame and after tracking."""
    row("Peak in photons", "Each frame alone", "Best threshold", "Tracked")
    for peak in (8, 11, 15):
        truth = particles(rng, 25, 1, (160, 160), dark=0)
        result = detect_spots(film(truth, rng, peak, (160, 160)), kind="puncta", axes="TYX")

        def f1(table, truth=truth):
            return 2 * (with_particles(table, truth)["particle"] >= 0).sum() / (len(table) + len(truth))

        best = max(f1(result.select(least).table) for least in (0.05, 0.1, 0.2, 0.3, 0.5, 0.7))
        row(peak, f1(result.table), best, f1(track_spots(result).table))


def diffusion(rng):
    """How often the 95% interval holds the true coefficient, over tracks of five spots or more."""
    row("Step", "Position error", "Known to the detector", "Covered", "Median / truth")
    for step, error, stated in [(1, 0.15, True), (0.2, 0.3, True), (0.3, 0.3, False), (0, 0.2, True)]:
        truth = particles(rng, 200, step, (700, 700), drift=(0.3, -0.2), life=25)
        tracks = track_spots(as_result(observed(truth, rng, error, stated), (700, 700))).tracks
        tracks, true = tracks.query("length >= 5"), step**2 / 2
        covered = ((tracks["diffusion_lower"] <= true) & (true <= tracks["diffusion_upper"])).mean()
        row(step, error, stated, covered, tracks["diffusion"].median() / true if step else "")
    truth = particles(rng, 40, 0.5, (200, 200))
    tracks = track_spots(detect_spots(film(truth, rng, 40, (200, 200)), kind="puncta", axes="TYX")).tracks
    tracks = tracks.query("length >= 5")
    covered = ((tracks["diffusion_lower"] <= 0.125) & (tracks["diffusion_upper"] >= 0.125)).mean()
    row(0.5, "from a movie", True, covered, tracks["diffusion"].median() / 0.125)


def scaling(rng):
    row("Spots", "Frames", "Seconds", "Peak MB")
    for count, frames in [(1050, 100), (10500, 100), (105, 10_000)]:
        shape = (round(24 * count**0.5),) * 2
        spots = observed(particles(rng, count, 1, shape, frames), rng)
        result = as_result(spots, shape)
        tracemalloc.start()
        seconds = timed(lambda result=result: track_spots(result).tracks)[1]
        row(len(spots), frames, seconds, tracemalloc.get_traced_memory()[1] // 10**6)
        tracemalloc.stop()


def main():
    sections = {section.__name__: section for section in (peers, faint, diffusion, scaling)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--seed", type=int, default=11)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    rng = np.random.default_rng(0)
    track_spots(as_result(observed(particles(rng, 10, 1), rng))).tracks.describe()  # compiling is not timed
    for name in arguments.sections or sections:
        sections[name](np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
