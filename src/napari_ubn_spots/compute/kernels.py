"""Compiling inner loops.

Kernels are serial and release the GIL, and `parallel` spreads them over threads. numba's own
`parallel=True` would abort the process when two napari or dask workers entered it at once.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from .parallel import single_thread

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},  # all but assuming no NaN or infinity
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # no kernel is passed to another, and it compiles a tenth sooner
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cached on disk and without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, as in a container: compile in each session
        compiled.enable_caching()
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A function that only kernels call. Without a way in from Python, it compiles sooner."""
    return register_jitable(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A piece of a kernel's innermost loop, which must be inlined for that loop to vectorise."""
    return register_jitable(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _NotOnDisk(Exception):
    pass


class _Refusal(event.Listener):
    """Stops the thread that made it from compiling a kernel that could be kept on disk."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, event: Any) -> None:
        if threading.get_ident() == self._thread and event.data["dispatcher"].stats.cache_path:
            raise _NotOnDisk

    def on_end(self, event: Any) -> None:
        pass


def runs_from_disk(job: Callable[[], object]) -> bool:
    """Run `job`, but give up, and return False, at the first kernel that is not yet in the disk cache."""
    with suppress(_NotOnDisk), single_thread(), event.install_listener("numba:compile", _Refusal()):
        job()
        return True
    return False
