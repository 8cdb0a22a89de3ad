"""The outlier regression's speed on both engines, and its honesty on simulated lines.

python benchmarks/outliers.py [speed] [scaling] [accuracy] [--repeats 300]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

from napari_ubn_spots import fit_outliers


def simulate(rng, count, slope, share):
    """Points about a line with SD 1, and which are outliers: uniform to 10 SDs beyond the line's ends."""
    x = rng.uniform(0, 100, count)
    outlier = rng.random(count) < share
    y = np.where(outlier, rng.uniform(-10, 100 * slope + 10, count), slope * x + rng.normal(size=count))
    return x, y, outlier


def trials(rng, repeats, count, slope, share):
    """Whether each slope's interval covers, and each point's probability and truth, a row for each fit."""
    covered, probabilities, truths = [], [], []
    for seed in range(repeats):
        x, y, outlier = simulate(rng, count, slope, share)
        with warnings.catch_warnings(action="ignore"):
            fit = fit_outliers(x, y, seed=seed)
        covered.append(fit.summary.loc["slope", "lower"] <= slope <= fit.summary.loc["slope", "upper"])
        probabilities.append(fit.outlier_probability)
        truths.append(outlier)
    return np.array(covered), np.array(probabilities), np.array(truths)


def calibration(probabilities, truths):
    """The mean probability and the share of true outliers, among points of like probability."""
    points = pd.DataFrame({"stated": probabilities.ravel(), "true": truths.ravel()})
    groups = points.groupby(pd.cut(points["stated"], [0, 0.05, 0.3, 0.7, 0.95, 1], include_lowest=True))
    return groups.mean().assign(points=groups.size())


def timed(count, engine, repeats):
    """The median seconds of the whole call, and the least effective sample size."""
    x, y, _ = simulate(np.random.default_rng(0), count, 1, 0.1)
    runs = []
    for seed in range(repeats):
        start = time.perf_counter()
        fit = fit_outliers(x, y, engine=engine, seed=seed)
        runs.append((time.perf_counter() - start, fit.summary["ess"].min()))
    return np.median(runs, axis=0)


def speed(_):
    print("points   engine   seconds   ESS   ESS a second")
    for count, repeats in ((100, 9), (10_000, 1)):
        rates = {}
        for engine in ("builtin", "stan"):
            timed(100, engine, 1)
            seconds, ess = timed(count, engine, repeats)
            rates[engine] = ess / seconds
            print(f"{count:6}   {engine:7} {seconds:8.3f} {ess:6.0f} {rates[engine]:10.0f}")
        print(f"{count:6}   builtin over stan: {rates['builtin'] / rates['stan']:.0f} times")


def scaling(_):
    timed(100, "builtin", 1)
    print("points   seconds   microseconds a point")
    for count in (1000, 10_000, 100_000):
        seconds, _ = timed(count, "builtin", 3)
        print(f"{count:6} {seconds:9.3f} {1e6 * seconds / count:9.0f}")


def accuracy(repeats):
    rng, contaminated = np.random.default_rng(0), []
    print("points  slope  share  coverage  false outliers a fit  outliers found")
    for count, share in ((15, 0), (100, 0), (100, 0.1), (100, 0.4)):
        for slope in (0, 1):
            covered, probabilities, truths = trials(rng, repeats, count, slope, share)
            false = (probabilities[~truths] > 0.5).sum() / repeats
            found = f"{(probabilities[truths] > 0.5).mean():.0%}" if share else ""
            print(f"{count:6} {slope:6} {share:6} {covered.mean():9.1%} {false:21.2f} {found:>15}")
            if share:
                contaminated.append((probabilities, truths))
    print(calibration(*np.concatenate(contaminated, axis=1)).round(3))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (speed, scaling, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--repeats", type=int, default=300, help="data sets for each row of accuracy")
    arguments = parser.parse_args()
    for name in arguments.sections:
        print(f"\n{name}")
        sections[name](arguments.repeats)
