"""The `ubn-spots` command.

Each module of `commands` has `add_arguments(parser)` and `run(arguments) -> int`, and its docstring is
its help. They import heavy libraries inside `run`, so that `--help` is instant.
"""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from . import commands
from .compute.errors import EXPECTED
from .compute.progress import Cancelled


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ubn-spots", description="Bayesian spot detection and outlier regression for microscopy."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        if found.name.startswith("_"):
            continue
        module = import_module(f"{commands.__name__}.{found.name}")
        text = module.__doc__ or ""
        subparser = subparsers.add_parser(
            found.name.replace("_", "-"), help=text.splitlines()[0], description=text
        )
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except EXPECTED as error:
        print(f"ubn-spots: {error}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, Cancelled):
        print("ubn-spots: stopped", file=sys.stderr)
        return 130
