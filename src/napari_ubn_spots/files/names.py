"""Names for what is added beside a user's own columns and files."""

from collections.abc import Callable
from itertools import chain, count


def free_name(wanted: str, is_taken: Callable[[str], bool]) -> str:
    """`wanted`, or else the first of `wanted_2`, `wanted_3` and so on that is not taken."""
    return next(name for name in chain([wanted], (f"{wanted}_{n}" for n in count(2))) if not is_taken(name))
