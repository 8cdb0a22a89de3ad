"""Bayesian spot detection and outlier regression for microscopy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .analysis.cells import measure_cells as measure_cells
    from .analysis.colocalisation import colocalise as colocalise
    from .analysis.conditions import compare_conditions as compare_conditions
    from .analysis.tracks import track_spots as track_spots
    from .compute.progress import Cancelled as Cancelled
    from .compute.progress import Progress as Progress
    from .detect.array import detect_spots as detect_spots
    from .detect.array import learn_settings as learn_settings
    from .files.images import read_image as read_image
    from .files.results import load_result as load_result
    from .files.results import save_result as save_result
    from .outliers.fit import OutlierWarning as OutlierWarning
    from .outliers.fit import fit_outliers as fit_outliers
    from .outliers.result import OutlierFit as OutlierFit
    from .result import SpotResult as SpotResult
    from .review.robustness import check_robustness as check_robustness
    from .review.teacher import Teacher as Teacher
    from .settings import Lesson as Lesson
    from .settings import NoiseModel as NoiseModel
    from .settings import Settings as Settings

# Imported on first use, so that napari's plugin discovery and `--help` stay quick.
_MODULE_OF = {
    "Cancelled": "compute.progress",
    "Lesson": "settings",
    "NoiseModel": "settings",
    "OutlierFit": "outliers.result",
    "OutlierWarning": "outliers.fit",
    "Progress": "compute.progress",
    "Settings": "settings",
    "SpotResult": "result",
    "Teacher": "review.teacher",
    "check_robustness": "review.robustness",
    "colocalise": "analysis.colocalisation",
    "compare_conditions": "analysis.conditions",
    "measure_cells": "analysis.cells",
    "track_spots": "analysis.tracks",
    "detect_spots": "detect.array",
    "fit_outliers": "outliers.fit",
    "learn_settings": "detect.array",
    "load_result": "files.results",
    "read_image": "files.images",
    "save_result": "files.results",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
