"""What the commands share: a flag for each setting, and a progress bar."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

from ..compute.progress import Progress
from ..settings import Record

_AUTOMATIC = "auto"


def add_setting_flags(parser: argparse.ArgumentParser, record: type[Record], title: str = "settings") -> None:
    group = parser.add_argument_group(
        title, f"Those without a default, or set to {_AUTOMATIC}, come from the data."
    )
    for name, field in record.typed_fields().items():
        flag = f"--{name.replace('_', '-')}"
        if field.annotation is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=field.description)
            continue
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else None
        several = any(get_origin(option) is tuple for option in get_args(field.annotation))
        default = "" if field.default is None else f" Default: {field.default}."
        group.add_argument(
            flag,
            choices=choices,
            nargs="+" if several else None,
            metavar=None if choices else name.upper() if str in get_args(field.annotation) else "N",
            help=f"{field.description}{default}".replace("%", "%%"),
        )


def given_settings(arguments: argparse.Namespace, record: type[Record]) -> dict[str, Any]:
    """The settings that have a flag on the command line, as text for `Record.replace` to check."""
    flags: dict[str, Any] = {}
    for name in record.typed_fields():
        if (value := getattr(arguments, name)) is not None:
            values = ",".join(value).split(",") if isinstance(value, list) else value
            flags[name] = None if values in (_AUTOMATIC, [_AUTOMATIC]) else values
    return flags


@contextmanager
def progress_bar(**options: Any) -> Iterator[Progress]:
    """A `Progress` that shows on standard error. `options` are tqdm's, such as `disable`."""
    from tqdm import tqdm

    with tqdm(
        total=1.0,
        bar_format="{percentage:3.0f}% |{bar}| {elapsed} so far, {remaining} left{postfix}",
        mininterval=0.1 if sys.stderr.isatty() else 10,
        miniters=0,
        smoothing=0,
        **options,
    ) as bar:

        def show(fraction: float, message: str) -> None:
            bar.set_postfix_str(message, refresh=False)
            bar.update(max(min(fraction, 1) - bar.n, 0))

        yield Progress(show)
        show(1, "Done")
