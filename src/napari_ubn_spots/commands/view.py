"""Open napari with the Detect spots widget.

Images get the axes and pixel size of their files, and saved results open for review. Without a file, it
opens a sample image.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="an image or a saved result")


def run(arguments: argparse.Namespace) -> int:
    from ..widgets.detect.launch import view

    view(arguments.files)
    return 0
