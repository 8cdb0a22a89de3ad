"""`track_spots`: from the result of a movie to its tracks."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from ...compute.arrays import Array
from ...compute.progress import Progress
from ...image.layout import Layout
from ...result import ACCEPTED, SpotResult
from ..track_settings import TrackSettings
from .edits import apply_edits, recorded_edits
from .linking import Linker
from .spots import Spots
from .tracks import Tracks

_SUREST = 1e-4  # tables round probabilities to this
_UNTRACKABLE = (
    "Spots are hardly nearer to those of the next frame than to each other, so most links are guesses. "
    "Either they move too far between frames, or they are too faint to be found in most."
)


def track_spots(
    result: SpotResult,
    settings: TrackSettings | None = None,
    *,
    progress: Progress | None = None,
    **changes: Any,
) -> Tracks:
    """Link the spots of a movie into tracks, with no search radius to set.

    A faint candidate that continues a track is kept, and a doubtful spot that no other frame shows is not.
    Decisions on spots are respected, and so are cuts and joins of earlier tracks. Channels are tracked alone.

    Parameters
    ----------
    result
        Of either kind, in 2D or 3D, with a time axis.
    settings, **changes
        A `TrackSettings`, and any of its fields by name, such as `max_gap=0`.
    progress
        Receives the progress, and can cancel the work.

    Returns
    -------
    Tracks
        `table` has a row for each spot, `tracks` one for each track, and `drift` one for each frame.

    Examples
    --------
    >>> from napari_ubn_spots import detect_spots
    >>> movie = np.random.default_rng(0).normal(size=(6, 40, 60))
    >>> for t in range(6):
    ...     movie[t, 15:25, 10 + 2 * t : 20 + 2 * t] += 8
    >>> track_spots(detect_spots(movie, axes="TYX")).tracks[["length", "speed"]].round(1)
       length  speed
    0       6    2.0
    """
    settings, layout = (settings or TrackSettings()).replace(**changes), result.layout
    require_movie(layout)
    table, possible = result.candidate_table, result.possible
    evidence = _log_odds(table["probability"]) - _log_odds(result.settings.min_probability)
    evidence[(table["decision"] == ACCEPTED).to_numpy()] = -logit(_SUREST)
    track, probability = np.zeros(len(table), np.int64), np.full(len(table), np.nan)
    notes, channel = [], table["c"].to_numpy() if "c" in table else np.zeros(len(table), int)
    channels = np.unique(channel[possible & (evidence >= 0)])
    for done, one in enumerate(channels):
        rows = np.flatnonzero(possible & (channel == one))
        rows = rows[np.lexsort([table[axis].to_numpy()[rows] for axis in "yt"])]
        part = (progress or Progress()).part(done / len(channels), (done + 1) / len(channels))
        spots = Spots.of(table.iloc[rows], layout, result.settings.level)
        links = Linker(spots, evidence[rows], table["net_intensity"].to_numpy(float)[rows], settings).link(
            part
        )
        kept = links.track > 0
        track[rows[kept]] = track.max() + 1 + pd.factorize(links.track[kept])[0]
        probability[rows] = links.probability.round(4)
        notes += [] if links.trackable else [_UNTRACKABLE]
    if not track.any():
        notes.append("No spot is sure enough to start a track.")
    table = table.assign(
        track_id=track, link_probability=probability, drift_removed=int(settings.drift == "remove")
    )
    cuts, joins = recorded_edits(table[possible])
    return Tracks(
        result.replace(candidate_table=apply_edits(table, cuts, joins)), tuple(dict.fromkeys(notes))
    )


def require_movie(layout: Layout) -> None:
    if layout.length("T") < 2:
        hint = (
            f" If its {layout.length('Z')} planes are frames, detect again with T in place of Z in the axes."
        )
        raise ValueError(
            f"tracks need a movie, and this image has one frame (axes {layout.axes})."
            + (hint if layout.length("Z") > 1 else "")
        )


def _log_odds(probability: Any) -> Array:
    return np.array(logit(np.clip(probability, _SUREST, 1 - _SUREST)))
