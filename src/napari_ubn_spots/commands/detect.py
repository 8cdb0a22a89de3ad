"""Find the spots in image files, folders and OME-Zarr stores.

Writes spots.csv, summary.csv, a page of overlays, and for each image a result that opens in napari.
After an interruption, the same command goes on where it stopped.
"""

import argparse
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ..settings import Settings
from ._terminal import add_setting_flags, given_settings, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="An image, or a folder with its subfolders.")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="The folder to write to.")
    add("--settings", type=Path, metavar="FILE", help="A settings file from the widget. Flags override it.")
    add(
        "--cells",
        metavar="MASKS",
        help="Count spots in cells: a folder of label images named like the images, "
        "or a pattern such as '{stem}_cells.tif'.",
    )
    add("--unit", help="The unit of --spacing, such as um.")
    add("-q", "--quiet", action="store_true", help="Show no progress bar.")

    add_setting_flags(parser, Settings)

    add = parser.add_argument_group("resources").add_argument
    add("--workers", type=_count, metavar="N", help="The number of cores to use. Default: all.")
    add("--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster.")
    add("--memory", metavar="SIZE", help="Fit in chunks what needs more memory than this, such as 8GB.")
    add("--chunks", type=_count, nargs="+", metavar="N", help="Fit every image in chunks of this size.")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _settings(arguments: argparse.Namespace) -> Settings:
    from ..files.settings import load_settings

    flags = given_settings(arguments, Settings)
    if "u" in flags or "edge_cost" in flags:  # either flag overrides both in the file
        flags = {"u": None, "edge_cost": None} | flags
    settings = (load_settings(arguments.settings) if arguments.settings else Settings()).replace(**flags)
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

    from dask.utils import parse_bytes
    from tqdm import tqdm

    from ..batch.experiment import run_batch
    from ..batch.image_tasks import Batch
    from ..batch.outputs import Outputs
    from ..files.stored import short_unit

    batch = Batch(
        settings,
        Outputs(arguments.output.resolve()),
        short_unit(arguments.unit),
        arguments.chunks and tuple(arguments.chunks),
        arguments.memory and parse_bytes(arguments.memory),
    )
    tell = partial(tqdm.write, file=sys.stderr)
    with _cluster(arguments.scheduler), progress_bar(disable=arguments.quiet) as progress:
        reports = run_batch(batch, arguments.inputs, arguments.cells, progress, tell)
    failed = [report.item.name for report in reports if report.status == "failed"]
    spots = sum(len(report.spots) for report in reports if report.spots is not None)
    page = arguments.output / "index.html"
    print(f"{spots:,} spots in {len(reports) - len(failed)} of {len(reports)} images. See {page}")
    if failed:
        print(f"ubn-spots: failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0
