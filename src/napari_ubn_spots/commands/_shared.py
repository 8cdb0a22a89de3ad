"""Flags made from a record of settings, and a progress bar."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

from ..progress import Progress
from ..settings import Record

_AUTOMATIC = "auto"


def add_setting_flags(parser: argparse.ArgumentParser, record: type[Record]) -> None:
    """One flag for each field of `record`."""
    group = parser.add_argument_group(
        "settings", f"Those without a default, or set to {_AUTOMATIC}, come from the data."
    )
    for name, field in record.model_fields.items():
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else None
        options = get_args(field.annotation)
        default = "" if field.default is None else f" Default: {field.default}."
        group.add_argument(
            f"--{name.replace('_', '-')}",
            choices=choices,
            nargs="+" if tuple in map(get_origin, options) else None,
            metavar=None if choices or str in options else "N",
            help=f"{field.description}{default}".replace("%", "%%"),
        )


def given_settings(arguments: argparse.Namespace, record: type[Record]) -> dict[str, Any]:
    """The flags that were given, as text for `Record.replace` to convert and check."""
    given: dict[str, Any] = {}
    for name in record.model_fields:
        if (value := getattr(arguments, name)) is not None:
            values = ",".join(value).split(",") if isinstance(value, list) else value
            given[name] = None if values in (_AUTOMATIC, [_AUTOMATIC]) else values
    return given


@contextmanager
def progress_bar(quiet: bool = False) -> Iterator[Progress]:
    """A bar with the time left, on standard error. In a log file it is redrawn seldom."""
    from tqdm import tqdm

    with tqdm(
        total=1.0,
        bar_format="{percentage:3.0f}% |{bar}| {elapsed} so far, {remaining} left{postfix}",
        disable=quiet,
        mininterval=0.1 if sys.stderr.isatty() else 10,
        miniters=0,
        smoothing=0,
    ) as bar:

        def show(fraction: float, message: str) -> None:
            bar.set_postfix_str(message, refresh=False)
            bar.update(max(min(fraction, 1) - bar.n, 0))

        yield Progress(show)
        show(1, "Done")


def tell(text: str) -> None:
    """Print a remark without breaking the bar."""
    from tqdm import tqdm

    tqdm.write(text, sys.stderr)
