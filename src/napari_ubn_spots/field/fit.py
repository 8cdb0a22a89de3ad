"""Fitting the field of a frame with any engine."""

from dataclasses import replace

import numpy as np

from ..compute.progress import Progress
from ..image.frame import Frame
from ..settings import Calibration, Settings
from .builtin import fit_builtin
from .model import Field as Field
from .model import build_model

STAN_PIXELS = 2**22
"""The largest frame that the Stan engine takes. Beyond it, a fit needs many gigabytes and minutes."""


def fit_field(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> Field:
    """The mean-field posterior of the frame's noise-free values, on their standardised scale."""
    model = build_model(frame, calibration.smoothing, calibration.edge_cost)
    if settings.engine == "builtin":
        field = fit_builtin(model, progress)
    elif model.values.size > STAN_PIXELS:
        raise ValueError(
            f"the Stan engine takes frames of up to {STAN_PIXELS:,} pixels, and this has "
            f"{model.values.size:,}: use the builtin engine, or crop the image"
        )
    else:
        from .stan import fit_article, fit_stan  # cmdstanpy is slow to import

        if settings.engine == "stan":
            field = fit_stan(model, settings.seed, progress)
        else:
            field = fit_article(model, settings.u, settings.seed, progress)
    scale = np.float32(frame.independent_sd)
    return (
        field if scale == 1 else replace(field, mean=field.mean * scale, variance=field.variance * scale**2)
    )
