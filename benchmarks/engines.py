"""The three engines side by side: error, outlines, intervals and CPU time.

    uv run python benchmarks/engines.py [--seed N] [--literal]

It needs CmdStan. `--literal` instead times the Stan engine against `literal.stan` on the article's
300 x 600 example, which takes about five minutes.
"""

import argparse
import os
from pathlib import Path

import cmdstanpy
import metrics
import numpy as np
import scenes

from napari_ubn_spots import Progress, detect_spots
from napari_ubn_spots.cmdstan import executable, find_installation


def timed(job, *arguments, **settings):
    """The job's outcome, and its CPU seconds with those of child processes."""
    before = sum(os.times()[:4])
    return job(*arguments, **settings), sum(os.times()[:4]) - before


def report(name, scene, engine):
    result, seconds = timed(detect_spots, scene.image, engine=engine)
    covered = np.mean((result.lower <= scene.signal) & (scene.signal <= result.upper))
    figures = [
        metrics.rmse(result.median, scene.signal),
        metrics.iou(result.labels > 0, scene.labels > 0),
        covered,
        np.median(result.width),
    ]
    print(
        f"| {name} | {engine} |", *(f"{figure:.3f} |" for figure in figures), f"{seconds:.2f} |", flush=True
    )


def report_literal(name, scene):
    cmdstanpy.set_cmdstan_path(str(find_installation().root))
    model = cmdstanpy.CmdStanModel(exe_file=executable("literal", Progress(), Path(__file__).parent))
    data = {"I": scene.image.shape[0], "J": scene.image.shape[1], "Y": scene.image, "U": 0.1}
    fit, seconds = timed(model.variational, data, seed=1, draws=100, require_converged=False)
    error = metrics.rmse(np.median(fit.stan_variable("mu"), axis=0), scene.signal)
    print(f"| {name} | literal.stan | {error:.3f} | | | | {seconds:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--literal", action="store_true")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    engines = ["builtin", "stan", "article"]
    for engine in engines:  # compiling is not timed
        detect_spots(scenes.square(3, rng).image, engine=engine)
    print("| Scene | Engine | RMSE | IoU | Coverage | Width | CPU s |")
    if arguments.literal:
        scene = scenes.shapes(3, rng)
        for engine in engines[:2]:
            report("300 x 600, contrast 3", scene, engine)
        report_literal("300 x 600, contrast 3", scene)
        return
    for shape, contrast, pitch in [
        ((96, 96), 3, 32),
        ((96, 96), 1.5, 32),
        ((96, 96), 20, 32),
        ((16, 32, 32), 3, 16),
    ]:
        scene = scenes.ellipsoids(shape, contrast, rng, pitch)
        for engine in engines:
            report(f"{' x '.join(map(str, shape))}, contrast {contrast}", scene, engine)


if __name__ == "__main__":
    main()
