"""Open napari with the Detect spots widget.

Images get the axes and pixel size of their files, and saved results open for review. Without a file, it
opens a sample image.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="an image or a saved result")
    parser.add_argument(
        "--series",
        type=int,
        nargs="+",
        default=(),
        metavar="N",
        help="Which images of a file with several to open, counted from 0. Default: the first twelve.",
    )


def run(arguments: argparse.Namespace) -> int:
    from ..widgets.detect.launch import view

    view(arguments.files, arguments.series)
    return 0
