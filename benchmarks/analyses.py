"""The analyses: their speed, how often their intervals cover, and the comparison beside statsmodels.

python benchmarks/analyses.py [speed] [pairs] [conditions] [statsmodels]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from made_up import experiment, puncta_result

from napari_ubn_spots import colocalise, compare_conditions


def seconds(job):
    """Of processor time, which a busy machine does not inflate."""
    start = time.process_time()
    job()
    return time.process_time() - start


def two_channels(rng, count, bound, side, crowd=None):
    """With `crowd`, both channels gather in the same clouds of that SD, which no mask shows."""
    if crowd is None:
        a, b = rng.uniform(0, side - 1, (2, count, 2))
    else:
        clouds = rng.uniform(2 * crowd, side - 2 * crowd, (count // 20, 2))
        a, b = (rng.choice(clouds, (2, count)) + rng.normal(0, crowd, (2, count, 2))).clip(0, side - 1)
    paired = rng.random(count) < bound
    b[paired] = a[paired] + (1.2, -0.7) + rng.normal(0, 0.4, (paired.sum(), 2))
    return [puncta_result(points, (side, side)) for points in (a, b)]


def speed(rng):
    colocalise(*two_channels(rng, 100, 0.5, 200))
    for count in (1000, 10_000, 100_000, 400_000):
        side, times = int((200 * count) ** 0.5), {}
        y, x = np.ogrid[:side, :side]
        cells = (y // 100 * 1000 + x // 100 + 1).astype(np.int32)
        for name, bound, within in [("half bound", 0.5, None), ("none", 0, None), ("in cells", 0.5, cells)]:
            a, b = two_channels(rng, count, bound, side)
            times[f"pairs, {name}"] = seconds(lambda a=a, b=b, within=within: colocalise(a, b, within=within))
        table = experiment(rng, days=5, images=count // 500, cells=50)
        times["conditions"] = seconds(lambda table=table: compare_conditions(table))
        yield {"spots or cells": count, **times}


def pairs(rng, repeats=40):
    for count, side, crowd in [
        (30, 150, None),
        (300, 300, None),
        (300, 120, None),
        (300, 600, 10),
        (300, 600, 5),
    ]:
        for bound in (0, 0.1, 0.6):
            fits = [colocalise(*two_channels(rng, count, bound, side, crowd)) for _ in range(repeats)]
            mean, lower, upper = np.array([(f.fraction, f.fraction_lower, f.fraction_upper) for f in fits]).T
            yield {
                "spots": count,
                "side": side,
                "clouds' SD": crowd,
                "bound": bound,
                "bias": mean.mean() - bound,
                "cover": np.mean((lower <= bound) & (bound <= upper)),
                "width": np.median(upper - lower),
            }


DESIGNS = {
    "3 days, 4 images a dish": {},
    "2 days": {"days": 2},
    "8 days, 1 image a dish": {"days": 8, "images": 1},
    "0.1 spots a cell": {"mean": 0.1},
    "dishes differ widely": {"dish_sd": 0.6},
    "dishes do not differ": {"dish_sd": 0},
}


def conditions(rng, repeats=100):
    for name, design in DESIGNS.items():
        fits = [
            compare_conditions(experiment(rng, 1.5, **design)).effects.loc["treated"] for _ in range(repeats)
        ]
        ratio, lower, upper = pd.DataFrame(fits)[["ratio", "ratio_lower", "ratio_upper"]].to_numpy().T
        yield {
            "design": name,
            "ratio (true: 1.5)": np.exp(np.log(ratio).mean()),
            "cover": np.mean((lower <= 1.5) & (upper >= 1.5)),
            "upper / lower": np.median(upper / lower),
        }


def statsmodels(rng, repeats=6):
    """A linear mixed model of images' log means is the same model where each image has many spots."""
    from scipy import stats
    from statsmodels.formula.api import mixedlm

    for _ in range(repeats):
        table = experiment(rng, days=16, cells=200, dish_sd=0.25)
        table = table[table["file"].isin(rng.choice(128, 96, replace=False))]
        images = table.groupby(["condition", "replicate", "file"], as_index=False)["count"].mean()
        images["log_mean"] = np.log(images["count"])
        with warnings.catch_warnings(action="ignore"):
            dishes = {"dish": "0 + C(condition)"}
            fit = mixedlm(
                "log_mean ~ condition", images, groups="replicate", re_formula="1", vc_formula=dishes
            ).fit()
        theirs = np.exp(fit.params.iloc[1] + fit.bse.iloc[1] * stats.t.ppf([0.5, 0.025, 0.975], 15))
        ours = compare_conditions(table).effects.loc["treated", ["ratio", "ratio_lower", "ratio_upper"]]
        yield dict(ours) | dict(zip(("statsmodels", "lower", "upper"), theirs, strict=True))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (speed, pairs, conditions, statsmodels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    for name in parser.parse_args().sections:
        rows = pd.DataFrame(sections[name](np.random.default_rng(0)))
        print(f"\n{name}\n{rows.round(3).to_string(index=False)}", flush=True)
