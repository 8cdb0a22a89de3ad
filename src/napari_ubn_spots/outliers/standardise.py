"""Taking the units out of the data, in ways that one wild value does not disturb."""

import numpy as np

from ..compute.arrays import Floats

_FARTHEST = 1e12  # robust SDs. Values are held within this, so that their squares stay finite


def standardise(values: Floats) -> tuple[Floats, float, float]:
    """`values` as robust SDs from their median, with that median and that SD, which is never 0."""
    center = float(np.median(values))
    deviations = np.abs(values[values != center] - center)
    scale = 1.4826 * float(np.median(deviations)) if len(deviations) else abs(center) or 1.0
    return np.clip((values - center) / scale, -_FARTHEST, _FARTHEST), center, scale


def standard_design(x: Floats, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """Rows of ones and of standardised, decorrelated predictors, and the way back for coefficients.

    Closely related predictors, such as a year and its square, need huge coefficients that cancel.
    The prior would shrink those unless the predictors are decorrelated.
    """
    for name, column in zip(names, x.T, strict=True):
        if np.ptp(column) <= 4 * np.spacing(np.abs(column).max()):
            raise ValueError(f"The predictor {name!r} is constant ({column[0]:g}), so it has no slope")
    design, unscale = _standard_columns(x)
    bounded = design / np.abs(design).max(axis=1, keepdims=True)  # or one wild row would hide all others
    triangle = np.asarray(np.linalg.qr(bounded, mode="r"))
    _require_independent(triangle, names)
    decorrelate = np.linalg.inv(triangle / triangle[0, 0])
    design, unscale_again = _standard_columns((design @ decorrelate)[:, 1:])
    return np.ascontiguousarray(design.T), unscale @ decorrelate @ unscale_again


def _standard_columns(x: Floats) -> tuple[Floats, Floats]:
    """Ones and the standardised columns of `x`, and the matrix that makes them from ones and `x`."""
    columns, centers, scales = (np.array(part) for part in zip(*map(standardise, x.T), strict=True))
    transform = np.diag([1, *(1 / scales)])
    transform[0, 1:] = -centers / scales
    return np.column_stack([np.ones(len(x)), *columns]), transform


def _require_independent(design: Floats, names: tuple[str, ...]) -> None:
    _, sizes, directions = np.linalg.svd(design)
    if sizes[-1] < 1e-6 * sizes[0]:
        involved = [
            repr(name) for name, part in zip(names, directions[-1, 1:], strict=True) if abs(part) > 1e-3
        ]
        raise ValueError(
            f"The predictors {', '.join(involved)} are collinear: one follows from the rest, so leave one out"
        )
