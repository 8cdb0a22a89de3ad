"""Install CmdStan for the Stan engine, and compile the models.

An existing installation is used as it is. Otherwise conda-forge's build, which brings its own compiler,
is installed where micromamba, mamba or conda exists, and cmdstanpy's installer is used where none does.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-compile", action="store_true", help="leave each model to be compiled on its first use"
    )


def run(arguments: argparse.Namespace) -> int:
    from ..cmdstan import executable, install
    from ..cmdstan.compile import PROGRAMS
    from ..compute.progress import Progress

    progress = Progress(lambda _, message: print(message, flush=True))
    print(f"Using {install(progress, print)}")
    if not arguments.no_compile:
        for program in sorted(PROGRAMS.glob("*.stan")):
            executable(program.stem, progress)
            print(f"{program.name} is ready")
    return 0
