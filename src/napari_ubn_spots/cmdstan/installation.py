"""Where CmdStan is, and how to get it."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cmdstanpy.utils.cmdstan import cxx_toolchain_path, make_command

from ..compute.progress import Progress
from .process import exclusive, run_process

OLDEST_VERSION = (2, 37)  # the oldest that cmdstanpy supports
_OLDEST = ".".join(map(str, OLDEST_VERSION))
WINDOWS = os.name == "nt"
_IN_CONDA_PREFIX = Path("Library/bin/cmdstan" if WINDOWS else "bin/cmdstan")
_STANC = Path("bin/stanc.exe" if WINDOWS else "bin/stanc")
_GET_COMPILER = (
    "Install them (Debian or Ubuntu: `sudo apt install g++ make`; macOS: `xcode-select --install`; "
    "Windows: `python -m cmdstanpy.install_cxx_toolchain`), "
    "or install micromamba and run `ubn-spots install-stan`, "
    "which then brings its own."
)


class CmdStanMissing(RuntimeError):
    """CmdStan, or a tool that it needs, is not installed. The message says how to get it."""


@dataclass(frozen=True)
class Installation:
    """A built CmdStan, with `root` the folder that holds its makefile."""

    root: Path
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"CmdStan {'.'.join(map(str, self.version))} in {self.root}"

    @property
    def conda_prefix(self) -> Path | None:
        """The conda environment that it is part of, if any."""
        prefix = Path(*self.root.parts[: -len(_IN_CONDA_PREFIX.parts)])
        return prefix if prefix / _IN_CONDA_PREFIX == self.root and (prefix / "conda-meta").is_dir() else None

    def make_command(self) -> list[str]:
        """The command that runs `make` with this installation's compiler."""
        prefix = self.conda_prefix
        if prefix is None:
            return [_system_make()]
        make = os.environ.get("MAKE", "make")  # conda-forge's has this name on Windows too
        if prefix == Path(os.environ.get("CONDA_PREFIX", os.devnull)).resolve():
            return [make]
        # conda-forge's build links only with the compiler and flags that activation sets.
        manager = _conda_manager()
        if manager is None:
            raise CmdStanMissing(
                f"{self} compiles models only inside its conda environment. Activate {prefix}, "
                "or put micromamba, mamba or conda on the PATH."
            )
        return [manager, "run", "--prefix", str(prefix), make]

    def run_environment(self) -> dict[str, str]:
        """The variables that a compiled model needs: Windows finds its libraries through PATH."""
        folders = [self.root / "stan/lib/stan_math/lib/tbb", self.root.parent] if WINDOWS else []
        return {"PATH": os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])}


def find_installation() -> Installation:
    """The CmdStan that `CMDSTAN` names, or else the newest in this Python's prefix or `~/.cmdstan`."""
    if named := os.environ.get("CMDSTAN"):
        found = _inspect(Path(named))
        if found is None or found.version < OLDEST_VERSION:
            raise ValueError(
                f"The variable CMDSTAN names {named}, which is not a built CmdStan {_OLDEST} or newer. "
                "Correct it, or unset it and run `ubn-spots install-stan`."
            )
        return found
    newest = max(filter(None, map(_inspect, _usual_places())), key=lambda found: found.version, default=None)
    if newest is None or newest.version < OLDEST_VERSION:
        problem = "none is installed" if newest is None else f"there is only {newest}"
        raise CmdStanMissing(
            f"The Stan engine needs CmdStan {_OLDEST} or newer, and {problem}. Run `ubn-spots install-stan`, "
            "or set the variable CMDSTAN to an installation. The builtin engine works without it."
        )
    return newest


def install(progress: Progress, on_line: Callable[[str], None] | None = None) -> Installation:
    """Install CmdStan under `~/.cmdstan`, unless there is a usable one already."""
    try:
        return find_installation()
    except CmdStanMissing:
        pass
    prefix = _own_prefix()
    with exclusive(prefix, progress, "Waiting for another installation of CmdStan"):
        try:
            return find_installation()
        except CmdStanMissing:
            progress.step(0.0, "Installing CmdStan")
        command = _install_command(prefix)
        shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted attempt left
        try:
            run_process(command, "CmdStan could not be installed", progress, on_line)
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
    return find_installation()


def _install_command(prefix: Path) -> list[str]:
    if manager := _conda_manager():
        channel = ["--override-channels", "--channel", "conda-forge"]
        # No `>=` here: on Windows conda may be a batch file, which would take it for a redirection.
        return [manager, "create", "--yes", "--prefix", str(prefix), *channel, "cmdstan"]
    cores = str(min(os.cpu_count() or 1, 4))  # each compiler takes over a gigabyte
    installer = [sys.executable, "-u", "-m", "cmdstanpy.install_cmdstan", "--cores", cores]
    if WINDOWS:
        return [*installer, "--compiler"]  # which finds RTools, or else gets it
    _system_make()
    return installer


def _own_prefix() -> Path:
    # Beside cmdstanpy's installations. make cannot work in macOS's "Application Support", with its space.
    return Path.home() / ".cmdstan" / "ubn-spots-conda"


def _usual_places() -> Iterator[Path]:
    yield Path(sys.prefix) / _IN_CONDA_PREFIX
    yield _own_prefix() / _IN_CONDA_PREFIX
    yield from sorted(_own_prefix().parent.glob("cmdstan-*"))


def _inspect(root: Path) -> Installation | None:
    if not ((root / "makefile").is_file() and (root / _STANC).is_file()):
        return None
    version = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", (root / "makefile").read_text("utf-8"))
    return Installation(root.resolve(), tuple(map(int, version.groups()))) if version else None


def _conda_manager() -> str | None:
    # Their shell set-up exports these variables, and may leave the program itself off the PATH.
    names = ["micromamba", os.environ.get("MAMBA_EXE"), "mamba", "conda", os.environ.get("CONDA_EXE")]
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


def _system_make() -> str:
    """The name of `make`, once it and a C++ compiler are known to be on the PATH."""
    if WINDOWS:
        with suppress(ValueError):  # there is no RTools, but there may be another compiler
            cxx_toolchain_path()  # RTools' installer leaves it off the PATH, so each process adds it
    make = make_command()
    tools = {
        "make": [make],
        "a C++ compiler": [*os.environ.get("CXX", "").split()[:1], "g++", "clang++"],
    }
    missing = [tool for tool, names in tools.items() if not any(map(shutil.which, names))]
    if missing:
        raise CmdStanMissing(f"CmdStan needs {' and '.join(missing)}, not found on the PATH. {_GET_COMPILER}")
    return make
