"""Moving particles whose tracks are known: as tables of spots, as results, and as movies."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_ubn_spots import Settings, SpotResult
from napari_ubn_spots.image.layout import read_layout
from napari_ubn_spots.result.parts import IMAGES, Fit, ReviewState, unreviewed


def particles(rng, count, step, shape=(256, 256), frames=40, dark=0.05, drift=0.0, speed=0.0, life=np.inf):
    """The visible places of `count` Brownian particles, with `particle` and `net_intensity`.

    `step` and `speed` may differ by particle, and `drift` by frame. A particle that leaves the image, or
    bleaches after about `life` frames, is replaced by another.
    """
    dims = len(shape)
    heading = rng.normal(size=(count, dims))
    heading *= np.reshape(speed, (-1, 1)) / np.linalg.norm(heading, axis=1, keepdims=True)
    moves = rng.normal(size=(frames, count, dims)) * np.reshape(step, (-1, 1)) + heading
    moves += np.broadcast_to(drift, (frames, dims))[:, None]
    bleached = rng.random((frames, count)) < 1 / life
    moves[bleached] = rng.uniform(0, shape, (bleached.sum(), dims))
    laps, paths = np.divmod(rng.uniform(0, shape, (count, dims)) + moves.cumsum(0), np.subtract(shape, 1))
    t, slot = np.nonzero(rng.random((frames, count)) >= dark)
    identity = np.column_stack([slot, bleached.cumsum(0)[t, slot], laps[t, slot]])
    particle = np.unique(identity, axis=0, return_inverse=True)[1].ravel()
    intensity = np.exp(rng.normal(0, 0.25, particle.max() + 1))[particle]
    places = dict(zip("zyx"[-dims:], paths[t, slot].T, strict=True))
    return pd.DataFrame({"t": t, **places, "particle": particle, "net_intensity": intensity})


def observed(truth, rng, error=0.15, stated=True):
    """`truth` as a detector's table, with errors in position and intensity."""
    table = truth.assign(probability=0.999)
    table["net_intensity"] *= np.exp(rng.normal(0, 0.2, len(table)))
    for axis in table.columns.intersection(["z", "y", "x"]):
        table[axis] += rng.normal(0, error, len(table))
        if stated:
            table[f"{axis}_lower"], table[f"{axis}_upper"] = (table[axis] + z * error for z in (-1.96, 1.96))
    return table


def as_result(table, shape=(256, 256), frames=None, **settings):
    """A result with these candidates and blank images."""
    channels = (table["c"].max() + 1,) if "c" in table else ()
    whole = (frames or table["t"].max() + 1, *channels, *shape)
    settings = Settings(kind="puncta", axes="T" + "C" * len(channels) + "ZYX"[-len(shape) :], **settings)
    blank = np.broadcast_to(np.int32(0), whole)
    table = table.reset_index(drop=True).assign(label=np.arange(len(table)) + 1, **unreviewed(len(table)))
    fit = Fit(**dict.fromkeys(IMAGES, blank), calibrations={}, layout=read_layout(whole, settings))
    return SpotResult(settings, fit, ReviewState(blank, table))


def film(truth, rng, peak, shape=(256, 256), width=1.3, background=20):
    """A 2D movie of `truth` with photon noise. `peak` is a typical spot's height in photons."""
    photons = np.full((truth["t"].max() + 1, *shape), float(background))
    for t, spots in truth.groupby("t"):
        y, x = (
            np.exp(-((np.arange(side) - spots[[axis]].to_numpy()) ** 2) / (2 * width**2))
            for side, axis in zip(shape, "yx", strict=True)
        )
        photons[t] += (y.T * peak * spots["net_intensity"].to_numpy()) @ x
    return (2 * rng.poisson(photons) + rng.normal(100, 3, photons.shape)).round().astype(np.uint16)


def with_particles(table, truth, radius=2):
    """`table` with the `particle` that each spot shows, or a negative number of its own."""
    points = [rows[["t", "y", "x"]].to_numpy() * (10 * radius, 1, 1) for rows in (table, truth)]
    distance, nearest = KDTree(points[1]).query(points[0])
    order = np.argsort(distance)
    found = (distance < radius) & ~pd.Series(nearest[order], order).duplicated().sort_index().to_numpy()
    return table.assign(
        particle=np.where(found, truth["particle"].to_numpy()[nearest], -1 - np.arange(len(table)))
    )


def link_f1(table, truth):
    """F1 over the links between a track's successive spots. `table` has `track_id` and `particle`."""

    def links(rows, track):
        rows = rows.sort_values([track, "t"])
        ends = np.column_stack([rows[["particle", "t"]][:-1], rows[["particle", "t"]][1:]])
        return set(map(tuple, ends[np.diff(rows[track]) == 0]))

    ours, true = links(table, "track_id"), links(truth, "particle")
    return 2 * len(ours & true) / max(len(ours) + len(true), 1)
