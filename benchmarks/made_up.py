"""Results and tables with known contents, to try the analyses without fitting an image."""

import numpy as np
import pandas as pd

from napari_ubn_spots import NoiseModel, Settings, SpotResult
from napari_ubn_spots.image.layout import read_layout
from napari_ubn_spots.result import IMAGES
from napari_ubn_spots.result.parts import Fit, ReviewState, unreviewed
from napari_ubn_spots.settings import Calibration


def puncta_result(points, shape, *, error=0.1, probability=1.0, spacing=None, t=None):
    """Puncta 1.3 pixels wide at `points`, labelled from 1 in that order. The images are empty."""
    axes = "zyx"[-len(shape) :]
    table = pd.DataFrame(points, columns=list(axes)).assign(
        probability=probability, **unreviewed(len(points))
    )
    for axis in axes:
        table[f"{axis}_lower"], table[f"{axis}_upper"] = (
            table[axis] - 1.96 * error,
            table[axis] + 1.96 * error,
        )
    table["label"], width = np.arange(len(table)) + 1, (1.3 * (len(shape) == 3), 1.3, 1.3)
    if t is not None:
        table["t"], shape, axes = t, (t.max() + 1, *shape), "t" + axes
    settings = Settings(kind="puncta", axes=axes, spacing=spacing)
    layout, nothing = read_layout(shape, settings), np.broadcast_to(np.int32(0), shape)
    chosen = Calibration(noise=NoiseModel(sd=1), smoothing=1, edge_cost=1, spot_width=width)
    fit = Fit(
        **dict.fromkeys(IMAGES, nothing), calibrations=dict.fromkeys(layout.frames, chosen), layout=layout
    )
    return SpotResult(settings, fit, ReviewState(nothing, table))


def experiment(rng, ratio=1.5, mean=6.0, days=3, images=4, cells=30, day_sd=0.3, dish_sd=0.15, image_sd=0.2):
    """Overdispersed counts in cells. Each day has a dish of control cells and one of treated cells."""
    day, treated, image, _ = np.indices((days, 2, images, cells))
    effects = (
        rng.normal(0, day_sd, (days, 1, 1, 1))
        + rng.normal(0, dish_sd, (days, 2, 1, 1))
        + rng.normal(0, image_sd, (days, 2, images, 1))
    )
    counts = rng.poisson(mean * ratio**treated * np.exp(effects) * rng.gamma(3, 1 / 3, day.shape))
    columns = {
        "condition": np.array(["control", "treated"])[treated],
        "replicate": day,
        "file": (2 * day + treated) * images + image,
        "count": counts,
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
