"""Regions on labelled images: accuracy, honesty, the tuned peer, and what the field adds.

    uv run --group peers python benchmarks/other_regions.py [--data DIR] [--training DIR [--refit]]

Each folder of DIR is a set of *_img.tif with *_mask.tif. Without --data, simulated images that no scorer
was fitted to stand in. --training adds the images that training holds out. The column "blur" puts a
Gaussian blur in the field's place. The shipped scorers expect the field, so --refit fits a smaller set of
scorers for each of the two, which takes some minutes.
"""

import argparse
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import peers
import tifffile

from napari_ubn_spots import detect_spots
from napari_ubn_spots.compute.filters import blur, in_pixels, noise_gain
from napari_ubn_spots.field.intervals import Posterior
from napari_ubn_spots.scoring import scorer

sys.path.append(str(Path(__file__).parents[1]))
from training.fitting import Run
from training.regions import train
from training.regions.images import example
from training.regions.real import labelled_images, read
from training.regions.truth import match_labels


def blurred_posterior(frame, *_):
    sigma = in_pixels(1.0, frame.steps)
    mean, sd = blur(frame.values, sigma), frame.independent_sd * noise_gain(sigma)
    return Posterior(mean, np.full_like(mean, sd), np.zeros_like(mean), np.zeros_like(mean), sd**2)


@contextmanager
def without_field():
    with ExitStack() as stack:
        for module in ("napari_ubn_spots.regions.pipeline", "training.regions.rows"):
            stack.enter_context(patch(f"{module}.marginals", blurred_posterior))
            stack.enter_context(patch(f"{module}.fit_field"))
        yield


@contextmanager
def refitted(training, share):
    with TemporaryDirectory() as folder, patch.object(scorer, "WEIGHTS", Path(folder)):
        train(Run(Path(folder), training, share))
        scorer.shipped_scorer.cache_clear()
        yield
    scorer.shipped_scorer.cache_clear()


def labelled_sets(data):
    return {
        folder.name: [
            (tifffile.imread(path), tifffile.imread(str(path).replace("_img.tif", "_mask.tif")))
            for path in sorted(folder.glob("*_img.tif"))
        ]
        for folder in sorted(data.iterdir())
        if any(folder.glob("*_mask.tif"))
    }


def simulated_sets(seed, count=100):
    sets = {}
    for number in range(count):
        pixels, labels, family = example((seed, 99, number), [])
        if labels.any() and pixels.mask is None and pixels.spacing[0] == 1:
            sets.setdefault(f"simulated {family}", []).append((pixels.raw.squeeze(), labels.squeeze()))
    return dict(sorted(sets.items()))


def judge(image, truth):
    """One image's counts, and the probability of each kept spot with whether it is right."""
    result = detect_spots(image)
    right = match_labels(result.labels, len(result.table), truth.astype(np.int32))[0] > 0.5
    count, summary = np.count_nonzero(np.unique(truth)), result.summary.iloc[0]
    row = {
        "F1": 2 * right.sum() / (len(right) + count),
        "objects": count,
        "false": (~right).sum(),
        "expected false": result.expected_false,
        "count covered": summary.count_lower <= count <= summary.count_upper,
        "width": (summary.count_upper - summary.count_lower) / max(count, 10),
    }
    return row, np.c_[result.table["probability"], right]


def score(cases):
    rows, spots = zip(*(judge(*case) for case in cases), strict=True)
    rows, spots = pd.DataFrame(rows), np.concatenate(spots)
    wrong = 1 - spots[np.argsort(spots[:, 0], kind="stable"), 1]
    return {
        "images": len(cases),
        **rows[["objects", "false", "expected false"]].sum().round().astype(int),
        **rows[["F1", "count covered"]].mean(),
        "width / count": rows["width"].median(),
        "false in least sure fifth": wrong[: len(wrong) // 5].sum() / max(wrong.sum(), 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--training", type=Path, help="the --data of python -m training")
    parser.add_argument("--refit", action="store_true")
    parser.add_argument("--share", type=float, default=0.2, help="of the usual training images, for --refit")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sets = labelled_sets(options.data) if options.data else simulated_sets(options.seed)
    if options.training:
        sets["held out"] = [
            (image[0], labels[0]) for image, labels in map(read, labelled_images(options.training)[1])
        ]
    table = pd.DataFrame.from_dict({name: score(cases) for name, cases in sets.items()}, "index")
    if not options.no_peer:
        table["tuned peer"] = [peers.tuned_threshold_f1(cases) for cases in sets.values()]
    with without_field():
        table["blur"] = [score(cases)["F1"] for cases in sets.values()]
    print(table.round(3).to_string(), flush=True)
    if options.refit:
        for name, model in {"field, refitted": nullcontext, "blur, refitted": without_field}.items():
            with model(), refitted(options.training, options.share):
                print(
                    name,
                    {key: round(float(score(cases)["F1"]), 3) for key, cases in sets.items()},
                    flush=True,
                )


if __name__ == "__main__":
    main()
