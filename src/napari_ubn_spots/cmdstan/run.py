"""Running a compiled Stan program."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cmdstanpy

from ..compute.progress import Progress
from .compile import executable
from .installation import find_installation
from .process import run_process


def run_model(
    name: str,
    data: Mapping[str, Any],
    arguments: Sequence[str],
    folder: Path,
    progress: Progress,
    on_line: Callable[[str], None],
    seed: int,
    inits: Mapping[str, Any] | None = None,
) -> Path:
    """Run `stan/<name>.stan` on `data`, and return the CSV file that it wrote in `folder`.

    `arguments` are CmdStan's own, such as `["variational", "iter=2000", "output", "refresh=10"]`.
    Each line that it prints goes to `on_line`. cmdstanpy's methods can neither report nor be stopped,
    so the process is run here, and ends as soon as `progress` is cancelled or `on_line` raises.
    """
    program = executable(name, progress)
    cmdstanpy.write_stan_json(str(folder / "data.json"), data)
    command = [str(program), "random", f"seed={seed % 2**32}", "data", "file=data.json"]
    if inits is not None:
        cmdstanpy.write_stan_json(str(folder / "inits.json"), inits)
        command.append("init=inits.json")
    command += arguments
    environment = find_installation().run_environment()
    run_process(command, f"Stan could not fit {name}.stan", progress, on_line, folder, environment)
    return folder / "output.csv"


def cmdstanpy_model(name: str, progress: Progress | None = None) -> cmdstanpy.CmdStanModel:
    """`stan/<name>.stan` as a cmdstanpy model, for `log_prob` and Stan's other methods."""
    program = executable(name, progress or Progress())
    cmdstanpy.set_cmdstan_path(str(find_installation().root))
    return cmdstanpy.CmdStanModel(exe_file=program)
