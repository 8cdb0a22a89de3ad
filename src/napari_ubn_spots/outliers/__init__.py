"""Regression that gives every point its probability of being an outlier."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("fit_outliers", "OutlierFit"):
        raise AttributeError(name)
    from . import fit

    return getattr(fit, name)
