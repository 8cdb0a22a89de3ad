"""How often the 95% intervals of puncta cover the truth, and the expected against the true false spots."""

import argparse

import numpy as np
import pandas as pd
import puncta_scenes
from scipy.spatial import KDTree

from napari_ubn_spots import detect_spots

RESOLVED = 2.2
"""Spots nearer than this many widths come out as one, so coverage is measured on the others."""


def score(scene):
    """Sums over one scene's spots, and the share of their pixels whose interval covers the signal."""
    result = detect_spots(scene.image, kind="puncta")
    rows, points = puncta_scenes.match(result.table, scene)
    matched, widths = len(rows), scene.points / scene.widths.mean(0)
    resolved = KDTree(widths).query(widths[points], [2])[0][:, 0] > RESOLVED
    rows, points = rows[resolved], points[resolved]
    found, axes = result.table.iloc[rows], "zyx"[-scene.image.ndim :]

    def covered(name, truth):
        return ((found[f"{name}_lower"] <= truth[points]) & (truth[points] <= found[f"{name}_upper"])).sum()

    inside = (result.lower <= scene.signal) & (scene.signal <= result.upper)
    return {
        "true": len(scene.points),
        "matched": matched,
        "resolved": len(rows),
        "position": np.mean([covered(axis, truth) for axis, truth in zip(axes, scene.points.T, strict=True)]),
        "amplitude": covered("amplitude", scene.amplitudes),
        "intensity": covered("net_intensity", scene.intensities),
        "pixels in spots": inside[result.labels > 0].mean(),
        "other pixels": inside[result.labels == 0].mean(),
        "expected false": result.expected_false,
        "false": len(result.table) - matched,
    }


def summarise(scores):
    sums = pd.DataFrame(scores).sum()
    return {
        "F1": 2 * sums["matched"] / (sums["true"] + sums["matched"] + sums["false"]),
        **(sums[["position", "amplitude", "intensity"]] / sums["resolved"]),
        "merged": 1 - sums["resolved"] / sums["matched"],
        **(sums[["pixels in spots", "other pixels", "expected false", "false"]] / len(scores)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10, help="images of each scene")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    table = pd.DataFrame(
        {
            name: summarise([score(make(rng)) for _ in range(args.repeats)])
            for name, make in (puncta_scenes.SCENES | puncta_scenes.OTHER_OPTICS).items()
        }
    ).T
    table.loc[list(puncta_scenes.OTHER_OPTICS), ["amplitude", "intensity"]] = np.nan
    print("Shares of 95% intervals that cover, and false spots in each image")
    print(table.round(3).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
