"""Find the spots in image files, folders and OME-Zarr stores.

Writes spots.csv, summary.csv, a page of overlays, and for each image a result that opens in napari.
With --nuclei, --colocalise, --track or --conditions it also writes their tables and figure.
After an interruption, the same command goes on where it stopped.
"""

import argparse
import atexit
import gc
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ..analysis.recipe import Recipe
from ..analysis.track_settings import TrackSettings
from ._terminal import add_setting_flags, given_settings, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="An image, or a folder with its subfolders.")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="The folder to write to.")
    add(
        "--settings",
        type=Path,
        metavar="FILE",
        help="A settings file or recipe from a widget. Flags override it.",
    )
    add(
        "--cells",
        metavar="MASKS",
        help="Count spots in cells: a folder of label images named like the images, "
        "or a pattern such as '{stem}_cells.tif'.",
    )
    add("--mask", metavar="MASKS", help="Look only where these are not 0. Named as --cells, or one for all.")
    add(
        "--learn",
        choices=("once", "each"),
        help="Calibrate once on a sample of all images, or on each. Default: once with --conditions.",
    )
    add(
        "--export",
        choices=("labels", "rois"),
        nargs="+",
        default=(),
        help="Also write label TIFFs or ImageJ ROIs.",
    )
    add("--unit", help="The unit of --spacing, such as um.")
    add("-q", "--quiet", action="store_true", help="Show no progress bar.")

    add_setting_flags(parser, Recipe)
    add_setting_flags(parser, TrackSettings, "settings of --track")

    add = parser.add_argument_group("resources").add_argument
    add("--workers", type=_count, metavar="N", help="The number of cores to use. Default: all.")
    add("--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster.")
    add("--memory", metavar="SIZE", help="Fit in chunks what needs more memory than this, such as 8GB.")
    add("--chunks", type=_count, nargs="+", metavar="N", help="Fit every image in chunks of this size.")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _settings(arguments: argparse.Namespace) -> Recipe:
    from ..files.settings import load_settings

    flags = given_settings(arguments, Recipe)
    if "u" in flags or "edge_cost" in flags:  # either flag overrides both in the file
        flags = {"u": None, "edge_cost": None} | flags
    settings = (load_settings(arguments.settings, Recipe) if arguments.settings else Recipe()).overridden(
        **flags
    )
    if tracking := given_settings(arguments, TrackSettings):
        if not settings.track:
            raise ValueError(
                f"--{next(iter(tracking)).replace('_', '-')} is a setting of --track, which is not given"
            )
        settings = settings.replace(tracking=settings.tracking.replace(**tracking))
    if arguments.unit and not settings.spacing:
        raise ValueError("--unit is the unit of --spacing, which is not given")
    return settings


def _cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    from distributed import Client

    client: AbstractContextManager[Any] = Client(address, timeout=10)
    return client


def run(arguments: argparse.Namespace) -> int:
    settings = _settings(arguments)
    if arguments.workers and "numba" not in sys.modules:
        os.environ["NUMBA_NUM_THREADS"] = str(arguments.workers)
    # The cores are shared out among images and chunks, so numerical libraries must not each take them all.
    # They read these when they are first imported.
    if "numpy" not in sys.modules:
        for library in ("OMP", "OPENBLAS", "MKL"):
            os.environ.setdefault(f"{library}_NUM_THREADS", "1")

    atexit.register(gc.freeze)  # or Python spends most of a second on tidying memory that it gives back
    from dask.utils import parse_bytes
    from tqdm import tqdm

    from ..batch import run_batch

    with _cluster(arguments.scheduler), progress_bar(disable=arguments.quiet) as progress:
        outcome = run_batch(
            settings,
            arguments.inputs,
            arguments.output,
            cells=arguments.cells,
            mask=arguments.mask,
            learn_once=arguments.learn and arguments.learn == "once",
            exports=arguments.export,
            unit=arguments.unit,
            chunks=arguments.chunks,
            memory=arguments.memory and parse_bytes(arguments.memory),
            processes=True,
            progress=progress,
            tell=partial(tqdm.write, file=sys.stderr),
        )
    print(outcome)
    if outcome.failed:
        print(f"ubn-spots: failed: {', '.join(outcome.failed)}", file=sys.stderr)
    return 1 if outcome.failed else 0
