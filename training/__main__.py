"""Fit the scorers from simulated images and, with --data, from real labelled ones."""

import argparse
import os
from importlib import import_module
from pathlib import Path

KINDS = ("puncta", "regions")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("--kind", choices=KINDS, help="fit the scorers of one kind only")
    parser.add_argument("--data", type=Path, help="a folder with the labelled sets nuclei/ and synapses/")
    parser.add_argument("--output", type=Path, help="where the weights go; by default into the package")
    parser.add_argument("--share", type=float, default=1.0, help="the share of the usual number of images")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"  # each worker has one core

    from napari_ubn_spots.scoring.scorer import WEIGHTS

    from .fitting import Run

    run = Run(options.output or WEIGHTS, options.data, options.share, options.seed, options.workers)
    run.output.mkdir(parents=True, exist_ok=True)
    for kind in [options.kind] if options.kind else KINDS:
        import_module(f"training.{kind}").train(run)


if __name__ == "__main__":
    main()
