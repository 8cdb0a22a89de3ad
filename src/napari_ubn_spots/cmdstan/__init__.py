"""Finding, installing, compiling and running CmdStan. Nothing here knows a model."""

from .compile import executable
from .installation import CmdStanMissing, Installation, find_installation, install
from .run import cmdstanpy_model, run_model

__all__ = [
    "CmdStanMissing",
    "Installation",
    "cmdstanpy_model",
    "executable",
    "find_installation",
    "install",
    "run_model",
]
