"""Whether the intervals of a region's size and contrast, and of the count, cover the truth."""

import argparse

import numpy as np
import scenes
from scipy import ndimage

from napari_ubn_spots import detect_spots


def covered(scene):
    """For each true spot that was found, whether its size and its contrast lie in their intervals."""
    result = detect_spots(scene.image)
    truth = np.arange(1, scene.labels.max() + 1)
    centres = np.round(ndimage.center_of_mass(scene.labels > 0, scene.labels, truth)).astype(int)
    found = result.labels[tuple(centres.T)]
    rows, truth = result.table.set_index("label").loc[found[found > 0]], truth[found > 0]
    ring = ndimage.grey_dilation(scene.labels, 15) * ~ndimage.binary_dilation(scene.labels, iterations=4)
    contrast = ndimage.mean(scene.signal, scene.labels, truth) - ndimage.mean(scene.signal, ring, truth)
    true = {"size": np.bincount(scene.labels.ravel())[truth], "contrast": contrast}
    hits = [rows[f"{name}_lower"].le(value) & rows[f"{name}_upper"].ge(value) for name, value in true.items()]
    widths = [(rows[f"{name}_upper"] - rows[f"{name}_lower"]) / value for name, value in true.items()]
    return np.transpose(hits + widths)


def doubtful_spots(rng):
    """Discs round the limit of detection: each candidate's probability, whether it is real, and whether
    the count's interval holds the number of real candidates."""
    labels = scenes.ellipsoids((384, 384), 1, rng, pitch=24).labels
    contrast = rng.uniform(0.5, 1.6, labels.max() + 1) * (rng.random(labels.max() + 1) < 0.3)
    contrast[0] = 0
    result = detect_spots(contrast[labels] + rng.normal(size=labels.shape))
    table = result.candidate_table
    real = ndimage.mean(contrast[labels] > 0, result.candidates, table["label"]) > 0.3
    count = result.summary.iloc[0]
    return table["probability"].to_numpy(), real, count.count_lower <= real.sum() <= count.count_upper


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    cases = {f"2D, contrast {c}": scenes.ellipsoids((640, 640), c, rng) for c in (1.5, 3, 10)}
    cases["3D, contrast 2"] = scenes.ellipsoids((96, 192, 192), 2, rng)
    cases["camera"] = scenes.camera((960, 960), rng)
    print("| scene | spots | size covered | contrast covered | width / size | width / contrast |")
    for name, scene in cases.items():
        rows = covered(scene)
        figures = [*rows[:, :2].mean(0), *np.median(rows[:, 2:], 0)]
        print(f"| {name} | {len(rows)} |", *(f"{figure:.0%} |" for figure in figures))
    probabilities, reals, counts = zip(*(doubtful_spots(rng) for _ in range(60)), strict=True)
    probability, real = np.concatenate(probabilities), np.concatenate(reals)
    print("\n| probability | candidates | mean probability | real |")
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1)]:
        band = (probability > low) & (probability <= high)
        print(
            f"| {low} to {high} | {band.sum()} | {probability[band].mean():.2f} | {real[band].mean():.2f} |"
        )
    print(f"\nThe count's interval held the number of real candidates in {np.mean(counts):.0%} of images.")


if __name__ == "__main__":
    main()
