"""What twenty answers add, on labelled images. The labels answer in the user's place.

    python benchmarks/teaching.py DIR [--wrong 2]

Each folder of DIR/labelled/regions and DIR/labelled/puncta is a set of NAME_img.tif, with NAME_mask.tif or
NAME_points.csv. One teacher ranges over each set. `--wrong` turns that many answers round.
"""

import argparse
from pathlib import Path

import metrics
import numpy as np
import pandas as pd
import tifffile
from scipy.spatial import KDTree

from napari_ubn_spots import Teacher, detect_spots

ANSWERS = 20


def judge_regions(result, path):
    """The labels of the real candidates, and the F1 of a result."""
    truth = tifffile.imread(str(path).replace("_img", "_mask"))
    pairs, overlap = np.unique([result.candidates.ravel(), truth.ravel()], axis=1, return_counts=True)
    sizes = [np.bincount(side, overlap)[side] for side in pairs]
    real = pairs[0][(3 * overlap > sum(sizes)) & pairs.all(axis=0)]
    return real, lambda taught: (metrics.object_f1(taught.labels, truth), 1)


def judge_puncta(result, path):
    """The same, with a weight that pools the images' spots."""
    truth = pd.read_csv(str(path).replace("img.tif", "points.csv")).filter(["z", "y", "x"])
    radius, table = 1 if path.parent.name == "dense" else 3, result.candidate_table
    gaps, rows = KDTree(table[truth.columns]).query(truth)
    return table["label"].to_numpy()[rows[gaps <= radius]], lambda taught: (
        metrics.point_f1(taught.table[truth.columns].to_numpy(), truth.to_numpy(), radius),
        len(taught.table) + len(truth),
    )


def teach(folder, wrong):
    kind, paths = folder.parent.name, sorted(folder.glob("*_img.tif"))
    results = [detect_spots(tifffile.imread(path), kind=kind) for path in paths]
    judge = judge_regions if kind == "regions" else judge_puncta
    real, scorers = zip(*map(judge, results, paths), strict=True)
    teacher, slips = Teacher(results), np.random.default_rng(0).choice(ANSWERS, wrong, replace=False)
    for number in range(ANSWERS):
        if question := teacher.ask():
            teacher.answer(*question, (question[1] in real[question[0]]) != (number in slips))
    for each in (results, teacher.results):
        scores, weights = zip(*(f1(result) for f1, result in zip(scorers, each, strict=True)), strict=True)
        yield np.average(scores, weights=weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--wrong", type=int, default=0)
    parser.add_argument("--kind", nargs="+", default=["regions", "puncta"])
    arguments = parser.parse_args()
    for kind in arguments.kind:
        for folder in sorted((arguments.data / "labelled" / kind).iterdir()):
            before, after = teach(folder, arguments.wrong)
            print(f"{kind:8} {folder.name:14} F1 {before:.3f}, taught {after:.3f}", flush=True)


if __name__ == "__main__":
    main()
