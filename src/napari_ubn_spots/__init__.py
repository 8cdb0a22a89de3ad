"""Bayesian spot detection and outlier regression for microscopy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .detect import detect_spots as detect_spots
    from .progress import Cancelled as Cancelled
    from .progress import Progress as Progress
    from .result import SpotResult as SpotResult
    from .settings import NoiseModel as NoiseModel
    from .settings import Settings as Settings

# Imported on first use, so that napari's plugin discovery and `--help` stay quick.
_MODULE_OF = {
    "Cancelled": "progress",
    "NoiseModel": "settings",
    "OutlierFit": "outliers",
    "Progress": "progress",
    "Settings": "settings",
    "SpotResult": "result",
    "check_robustness": "review.robustness",
    "detect_spots": "detect",
    "fit_outliers": "outliers",
    "load_result": "files.results",
    "read_image": "files.images",
    "save_result": "files.results",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
