"""Accuracy on default settings, beside the peers and against each target.

    uv run --group peers python benchmarks/accuracy.py [SECTION ...] [--seed N] [--data DIR]

Rows on real images need `--data`; docs/accuracy.md says what that folder holds.
"""

import argparse
import operator
import sys
from pathlib import Path
from typing import NamedTuple

import geometries
import metrics
import numpy as np
import pandas as pd
import peers
import scenes
from scipy import ndimage
from skimage import io

from napari_ubn_spots import detect_spots

RELATIONS = {">=": operator.ge, "<=": operator.le}


class Row(NamedTuple):
    name: str
    value: float
    relation: str
    target: float
    note: str = ""


def coordinates(result):
    return result.table[["z", "y", "x"][-result.labels.ndim :]].to_numpy(float)


def mean_iou(make_scene, count, **settings):
    cases = [make_scene() for _ in range(count)]
    return np.mean([metrics.iou(detect_spots(c.image, **settings).labels > 0, c.labels > 0) for c in cases])


def published(rng, data):
    for contrast, target in [(3, 0.96), (2.3, 0.92)]:
        score = mean_iou(lambda c=contrast: scenes.square(c, rng), 20)
        yield Row(f"30 x 30 square, contrast {contrast}: IoU", score, ">=", target)
    yield Row("300 x 600 shapes, contrast 3: IoU", mean_iou(lambda: scenes.shapes(3, rng), 2), ">=", 0.985)
    scene = scenes.shapes(3, rng)
    error = metrics.rmse(detect_spots(scene.image).median, scene.signal)
    yield Row("300 x 600 shapes, contrast 3: RMSE of the median", error, "<=", 0.15)
    volume = mean_iou(lambda: scenes.ellipsoids((32, 64, 64), 3, rng), 2)
    yield Row("3D ellipsoids, contrast 3: IoU", volume, ">=", 0.96)


def stan(rng, data):
    square = mean_iou(lambda: scenes.square(3, rng), 5, engine="stan")
    yield Row("Stan engine, 30 x 30 square: IoU", square, ">=", 0.93)
    volume = mean_iou(lambda: scenes.ellipsoids((16, 32, 32), 3, rng, pitch=16), 1, engine="stan")
    yield Row("Stan engine, 3D ellipsoids: IoU", volume, ">=", 0.88)
    counts = (scenes.ellipsoids((64, 64), 3, rng).image * 50 + 1000).astype(np.uint16)
    masks = [detect_spots(counts, engine=engine).labels > 0 for engine in ("stan", "builtin")]
    yield Row("the two engines on camera counts: IoU between them", metrics.iou(*masks), ">=", 0.93)


def invariance(rng, data):
    image = scenes.ellipsoids((128, 160), 3, rng).image
    reference = detect_spots(image).labels > 0
    movie = np.stack([-image, image, image[::-1]])
    forms = {
        "times 1e-6": lambda: detect_spots(image * 1e-6).labels,
        "big-endian counts": lambda: detect_spots((image * 200 + 30000).astype(">u2")).labels,
        "transposed": lambda: detect_spots(image.T).labels.T,
        "singleton axes": lambda: detect_spots(image[None, None]).labels[0, 0],
        "dark on bright": lambda: detect_spots(-image, polarity="dark").labels,
        "one frame of three": lambda: detect_spots(movie, axes="TYX").labels[1],
    }
    for name, labels in forms.items():
        yield Row(f"{name}: IoU with the plain result", metrics.iou(labels() > 0, reference), ">=", 0.98)


def faint(rng, data):
    yield Row(
        "30 x 30 square, contrast 1.15: IoU", mean_iou(lambda: scenes.square(1.15, rng), 30), ">=", 0.72
    )
    cases = {f"shapes, contrast {c}": scenes.shapes(c, rng) for c in (3, 1.5, 1)}
    cases["3D ellipsoids, contrast 1"] = scenes.ellipsoids((32, 96, 96), 1, rng)
    for name, scene in cases.items():
        result = detect_spots(scene.image)
        wrong = ((result.labels > 0) != (scene.labels > 0)).sum()
        yield Row(
            f"{name}: wrong pixels / tuned graph cut's",
            wrong / peers.tuned_graph_cut_errors(scene),
            "<=",
            1.1,
        )
        error = metrics.rmse(result.median, scene.signal)
        yield Row(
            f"{name}: RMSE / tuned TV's",
            error / peers.tuned_tv_rmse(scene),
            "<=",
            0.7 if scene.image.ndim == 2 else 0.9,
        )


def intervals(rng, data):
    cases = {f"2D, contrast {c}": scenes.ellipsoids((320, 320), c, rng) for c in (3, 1.5)}
    cases["3D, contrast 2"] = scenes.ellipsoids((64, 128, 128), 2, rng)
    cases["camera"] = scenes.camera((384, 384), rng)
    for name, scene in cases.items():
        result, inside = detect_spots(scene.image), scene.labels > 0
        covered = (result.lower <= scene.signal) & (scene.signal <= result.upper)
        rim = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
        for place, pixels in [("background", ~inside), ("spots", inside), ("rims", rim)]:
            yield Row(f"{name}: 95% intervals that cover, {place}", covered[pixels].mean(), ">=", 0.9)
        noise = np.std(scene.image - scene.signal)
        yield Row(
            f"{name}: median width / noise SD",
            np.median(result.width) / noise,
            "<=",
            1.2 if name == "camera" else 0.6,
        )
        if name != "camera":
            p, hit = result.probability[rim], inside[rim]
            gap = np.abs(np.bincount(np.minimum(p * 10, 9).astype(int), p - hit)).sum() / len(p)
            yield Row(f"{name}: calibration error of probability on rims", gap, "<=", 0.05)


def blanks(rng, data, kind="regions"):
    for name, image in scenes.blanks(rng).items():
        yield Row(f"{name}: false {kind}", len(detect_spots(image, kind=kind).table), "<=", 1)


def compare_f1(name, cases, floor, **settings):
    score = np.mean([metrics.object_f1(detect_spots(i, **settings).labels, t) for i, t in cases])
    peer = peers.tuned_threshold_f1(cases)
    return Row(f"{name}: object F1", score, ">=", max(floor, peer), f"tuned threshold {peer:.3f}")


def real(rng, data):
    def load(folder):
        paths = sorted((data / folder).glob("*_img.tif"))
        return [(io.imread(p), io.imread(str(p).replace("_img", "_mask"))) for p in paths]

    def drown(image, truth, contrast):
        step = np.median(image[truth > 0]) - np.median(image[truth == 0])
        return image + rng.normal(0, step / contrast, image.shape)

    yield compare_f1("dim beside bright", [scenes.camera((384, 384), rng)[::2] for _ in range(3)], 0.97)
    if data is None:
        return
    nuclei = load("nuclei_2d")
    yield compare_f1("real nuclei", nuclei, 0.88)
    for contrast, floor in [(2, 0.85), (1, 0.79)]:
        noisy = [(drown(image, truth, contrast), truth) for image, truth in nuclei]
        yield compare_f1(f"real nuclei, noise added to contrast {contrast}", noisy, floor)
    yield compare_f1("real 3D nuclei", load("nuclei_3d"), 0.7, spacing=(0.284, 0.127, 0.127))


def texture(rng, data):
    for path in sorted((data / "confocal_pairs").glob("*_noisy.tif")) if data else []:
        noisy, clean = io.imread(path), io.imread(str(path).replace("noisy", "clean")).astype(float)
        blurs = (ndimage.gaussian_filter(noisy.astype(float), s) for s in (0.7, 1, 1.5))
        ratio = metrics.rmse(detect_spots(noisy).median, clean) / min(metrics.rmse(b, clean) for b in blurs)
        yield Row(f"{path.stem}: RMSE / tuned Gaussian blur's", ratio, "<=", 1.15)


def puncta(rng, data):
    def compare(name, image, truth, sigma, floor):
        score = metrics.point_f1(coordinates(detect_spots(image, kind="puncta")), truth)
        tuned, automatic = (
            peers.tuned_log_f1(image, truth, sigma),
            metrics.point_f1(peers.big_fish(image, sigma), truth),
        )
        return Row(
            f"{name}: F1",
            score,
            ">=",
            max(floor, tuned - 0.01),
            f"tuned LoG {tuned:.3f}, Big-FISH {automatic:.3f}",
        )

    flat, deep = (1.4, 1.4), (2.0, 1.3, 1.3)
    for shape, peak, sigma in [
        ((512, 512), 4, flat),
        ((512, 512), 2.5, flat),
        ((512, 512), 2, (2.2, 2.2)),
        ((48, 160, 160), 1.7, deep),
    ]:
        yield compare(
            f"{len(shape)}D, width {sigma[-1]}, peak {peak}",
            *scenes.puncta(shape, peak, sigma, rng),
            sigma,
            0.9,
        )
    peak, scene = 8, scenes.puncta((512, 512), 8, flat, rng)
    limit = scenes.position_bound(peak, flat[0])
    error = metrics.position_error(coordinates(detect_spots(scene.image, kind="puncta")), scene.points)
    yield Row("position error / Cramer-Rao bound", error / limit, "<=", 1.25)
    if data:
        truth = pd.read_csv(data / "fish/fish_points.csv")[["y", "x"]].to_numpy()
        yield compare(
            "real FISH with autofluorescence", io.imread(data / "fish/fish_img.tif"), truth, flat, 0.86
        )
    yield from blanks(rng, data, "puncta")


def geometry(rng, data):
    for make in geometries.GEOMETRIES:
        yield compare_f1(make.__name__.replace("_", " "), [make(rng)[::2] for _ in range(3)], 0.9)


SECTIONS = {
    f.__name__: f
    for f in (published, stan, invariance, faint, intervals, blanks, real, geometry, texture, puncta)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    short, total = [], 0
    for section in args.sections:
        print(f"\n{section}")
        for row in SECTIONS[section](np.random.default_rng(args.seed), args.data):
            met = RELATIONS[row.relation](row.value, row.target)
            line = f"{row.name} {row.value:.3f} ({row.relation} {row.target:.3g})"
            print(f"  {'ok   ' if met else 'SHORT'} {line}  {row.note}", flush=True)
            total += 1
            short += [] if met else [line]
    print(f"\n{total - len(short)} of {total} met", *short[:1], sep="; short: ")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
