"""Compare the conditions of a batch that `ubn-spots detect` has finished.

Prints each condition's mean, its ratio to the control and its share of positive cells, with credible
intervals. Writes a figure, tables and a methods paragraph to OUT/comparison, and shows them on OUT's page.
"""

import argparse
from pathlib import Path

from ..analysis.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=Path, metavar="OUT", help="The batch's output folder.")
    for name in ("conditions", "control"):
        add(f"--{name}", help=f"{Recipe.model_fields[name].description} Default: as in the batch.")
    add("--table", choices=["cells", "images", "tracks"], help="Default: cells, if the batch has them.")
    add("--value", metavar="COL", help="The column to compare. Default: the counts and any colocalisation.")
    add("--channel", type=int, metavar="N", help="Default: each channel in turn.")
    add("--replicate", metavar="COL", help="The column that names independent repeats, such as file.")
    add("--positive", type=float, metavar="N", help="The least value of a positive cell. Default: 1 spot.")
    add("--keep-edge", action="store_true", help="Use the cells that the image's edge cuts as well.")
    add(
        "--level", type=float, metavar="P", help="The probability of each interval. Default: as in the batch."
    )


def run(arguments: argparse.Namespace) -> int:
    from ..batch.comparison import compare_batch
    from ..batch.outputs import COMPARISON

    found = compare_batch(**{name: value for name, value in vars(arguments).items() if name != "run"})
    print(*found, sep="\n\n")
    print(f"\nSee {arguments.output / 'index.html'}. The figures are in {arguments.output / COMPARISON}")
    return 0
