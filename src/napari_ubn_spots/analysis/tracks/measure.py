"""The figures of tracks. Each function takes spots in order of track and then time."""

import numpy as np
import pandas as pd

from ...compute.arrays import Array
from ...files.stored import MICROMETRES, short_unit
from ...result import SpotResult
from .diffusion import fit_diffusion
from .spots import Spots, successive

_UNITS = {"duration": (0, 1), "net_displacement": (1, 0), "speed": (1, -1)} | {
    f"diffusion{end}": (2, -1) for end in ("", "_lower", "_upper")
}
"""The powers of length and time in each figure."""


def pixel_size(result: SpotResult) -> tuple[float, str] | None:
    """The width of a pixel and its unit, which is µm for any known length."""
    width, unit = result.layout.spacing[2], short_unit(result.unit)
    if unit in MICROMETRES:
        return width * MICROMETRES[unit], "µm"
    return None if width == 1 else (width, "units")


def measure_tracks(table: pd.DataFrame, spots: Spots, absorbed: Array, level: float) -> pd.DataFrame:
    """A row for each track of one channel. `spots` are the rows of `table`, less any drift."""
    track = table["track_id"].to_numpy()
    ids, first, owner, length = np.unique(track, True, True, True)
    last, (source, target) = first + length - 1, successive(track, spots.t)
    duration = spots.t[last] - spots.t[first]

    def total(values: Array) -> Array:
        return np.bincount(owner[target], values, len(ids))

    path = total(np.linalg.norm(spots.position[target] - spots.position[source], axis=1))
    left = 1 - total(absorbed[spots.t[target]]) / np.maximum(length - 1, 1)
    diffusion = fit_diffusion(spots, track, level) / left[:, None]
    groups = table.groupby("track_id")
    shown = [name for name in ("c", "cell", "z", "y", "x") if name in table]
    return pd.DataFrame(
        {
            "track_id": ids,
            "length": length,
            "duration": duration,
            "speed": path / np.where(duration > 0, duration, np.nan),
            "net_displacement": np.linalg.norm(spots.position[last] - spots.position[first], axis=1),
            "diffusion": diffusion[:, 0],
            "diffusion_lower": diffusion[:, 1],
            "diffusion_upper": diffusion[:, 2],
            "mean_intensity": groups["net_intensity"].mean().to_numpy(),
            "weakest_link": groups["link_probability"].min().to_numpy(),
            "start": spots.t[first],
            **{name: table[name].to_numpy()[first] for name in shown},
        }
    )


def physical_figures(tracks: pd.DataFrame, result: SpotResult) -> dict[str, Array]:
    """The figures in µm and seconds, each if the result has the scales that it needs."""
    width, seconds = (pixel_size(result) or (None,))[0], result.layout.frame_interval
    return {
        f"{name}_physical": tracks[name].to_numpy() * (width or 1) ** length * (seconds or 1) ** time
        for name, (length, time) in _UNITS.items()
        if (width or not length) and (seconds or not time)
    }


def squared_displacements(t: Array, position: Array, lags: int) -> pd.DataFrame:
    """The mean squared displacement of one track at each lag that it has, up to `lags` frames."""
    path = np.full((t[-1] - t[0] + 1, position.shape[1]), np.nan)
    path[t - t[0]] = position
    rows = []
    for lag in range(1, min(lags, len(path) - 1) + 1):
        squares = np.square(path[lag:] - path[:-lag]).sum(1)
        if pairs := int(np.isfinite(squares).sum()):
            rows.append((lag, np.nanmean(squares), pairs))
    return pd.DataFrame(rows, columns=["lag", "msd", "pairs"])
