"""Puncta on other people's images: F1 beside the peers, and whether the stated uncertainty holds there.

    uv run --group peers python benchmarks/other_puncta.py [--data DIR] [--seed N]

Each folder of DIR/labelled/puncta, and DIR/fish, is a set of NAME_img.tif with NAME_points.csv. Without
`--data`, simulated scenes stand in for them.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import metrics
import numpy as np
import pandas as pd
import peers
import puncta_scenes
import tifffile
from scipy import ndimage
from skimage import feature

from napari_ubn_spots import detect_spots
from napari_ubn_spots.compute.filters import blur
from napari_ubn_spots.field.intervals import Posterior
from napari_ubn_spots.puncta import pipeline


def labelled(data):
    for folder in [*sorted(data.glob("labelled/puncta/*")), data / "fish"]:
        paths = sorted(folder.glob("*_img.tif"))
        points = [
            pd.read_csv(str(path).replace("img.tif", "points.csv")).filter(["z", "y", "x"]) for path in paths
        ]
        yield folder.name, list(map(tifffile.imread, paths)), [table.to_numpy(float) for table in points]


def simulated(rng):
    for name in ("faint", "cell edges", "cell outlines", "texture"):
        scenes = [puncta_scenes.SCENES[name](rng) for _ in range(4)]
        yield name, [scene.image for scene in scenes], [scene.points for scene in scenes]


def pooled_f1(found, truths, radius):
    sizes = [len(points) + len(truth) for points, truth in zip(found, truths, strict=True)]
    each = [metrics.point_f1(points, truth, radius) for points, truth in zip(found, truths, strict=True)]
    return np.average(each, weights=sizes)


def centres(results):
    return [result.table.filter(["z", "y", "x"]).to_numpy(float) for result in results]


def tuned_log(images, truths, radius):
    """A Laplacian of Gaussian at the one width and threshold that suit the set's truth best."""
    scores = []
    for width in (0.7, 1, 1.4, 2, 2.8):
        responses = [-ndimage.gaussian_laplace(image.astype(float), width) for image in images]
        peaks = [feature.peak_local_max(response, exclude_border=False) for response in responses]
        heights = [response[tuple(at.T)] for response, at in zip(responses, peaks, strict=True)]
        ranked = np.sort(np.concatenate(heights))[::-1]
        counts = (np.linspace(0.4, 1.6, 13) * sum(map(len, truths))).astype(int)
        for least in ranked[counts.clip(0, len(ranked) - 1)]:
            found = [at[height >= least] for at, height in zip(peaks, heights, strict=True)]
            scores.append(pooled_f1(found, truths, radius))
    return max(scores)


def blurred_background(frame, candidates, calibration, settings, progress):
    """In the field's place: a Gaussian blur as wide as its smoothing, with no edges and one interval."""
    values, width = pipeline.without_sources(frame, candidates).values, calibration.smoothing
    sd = np.full_like(values, frame.independent_sd / (2 * width))
    return Posterior(blur(values, (width, width, width)), sd, np.zeros_like(values), np.zeros_like(values))


def score(name, images, truths):
    radius = 1 if name == "dense" else 3  # there, any grid would match most spots within 3 pixels
    results = [detect_spots(image, kind="puncta") for image in images]
    with patch.object(pipeline, "fit_background", blurred_background):
        without_field = [detect_spots(image, kind="puncta") for image in images]
    big_fish = [peers.big_fish(image.astype(np.float32), (1.4,) * image.ndim) for image in images]
    summary, counts = (
        pd.concat(result.summary for result in results),
        np.array([len(truth) for truth in truths]),
    )
    f1 = pooled_f1(centres(results), truths, radius)
    return {
        "images": len(images),
        "F1": f1,
        "with a blur": pooled_f1(centres(without_field), truths, radius),
        "tuned LoG": tuned_log(images, truths, radius),
        "Big-FISH": pooled_f1(big_fish, truths, radius),
        "expected false": summary["expected_false"].sum(),
        "false": summary["count"].sum() - f1 * (summary["count"].sum() + counts.sum()) / 2,
        "counts covered": np.mean((summary["count_lower"] <= counts) & (counts <= summary["count_upper"])),
        "interval / count": np.median(
            (summary["count_upper"] - summary["count_lower"]) / np.maximum(counts, 10)
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sets = labelled(options.data) if options.data else simulated(np.random.default_rng(options.seed))
    print(pd.DataFrame({name: score(name, *cases) for name, *cases in sets}).T.round(3).to_string())


if __name__ == "__main__":
    main()
