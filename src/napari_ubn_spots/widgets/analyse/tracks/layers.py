"""The layers that show tracks, on the grid of their result."""

from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Layer

from ....analysis.tracks import Tracks
from ....compute.arrays import Array
from ....review.spots import positions
from ...common import placement
from ...detect.layers import Link, layer_name

_OWNER = "ubn_spots_tracks"
"""The key in a layer's metadata of its result's `Link` and its role."""
PATHS, CHOSEN = "tracks", "chosen track"
_TAIL = 30  # frames
_MOST_AXES = 4  # of napari's Tracks layer, with time first
_VECTOR_TAIL = 8


def points_of(link: Link, rows: pd.DataFrame) -> Array:
    """Where spots lie on the axes of the image's layer."""
    return link.grid.from_result(positions(rows, link.result.layout))


def spot_diameter(rows: pd.DataFrame) -> float:
    return float(max(1.5 * np.median(rows["size"].tolist() or [1]) ** (1 / (2 + ("z" in rows))), 7))


class TrackLayers:
    """They are found again by their metadata, so they outlast the dock."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer

    def _owned(self) -> dict[tuple[Link, str], Any]:
        layers = [layer for layer in self._viewer.layers if layer.source.parent is None]  # not duplicates
        return {layer.metadata[_OWNER]: layer for layer in layers if _OWNER in layer.metadata}

    def find(self, link: Link, role: str) -> Any:
        return self._owned().get((link, role))

    def keep_only(self, links: list[Link]) -> None:
        """Remove the tracks of results that have gone."""
        for (link, _), layer in self._owned().items():
            if link not in links:
                self._viewer.layers.remove(layer)

    def follow(self, link: Link) -> None:
        """Move a result's layers to where it lies now."""
        for (owner, _), layer in self._owned().items():
            if owner is link:
                placement.apply(_placement(link, layer.ndim), layer)

    def show_paths(self, link: Link, tracks: Tracks) -> None:
        rows = tracks.table[tracks.table["track_id"].duplicated(keep=False)]
        points, track, time = points_of(link, rows), rows["track_id"].to_numpy(), link.grid.axes.index("T")
        if len(link.grid.axes) - time > _MOST_AXES:
            tails = _tails(points, track, time, link.result.layout.length("T"))
            style = {"vector_style": "line", "edge_width": 0.5, "edge_color": "orange"}
            self._show(link, PATHS, tails, "vectors", style, points.shape[1])
        else:
            # napari would give neighbouring tracks, whose numbers are alike, nearly one colour.
            features = {"track_id": track, "hue": track * 0.382 % 1}
            style = {
                "tail_length": _TAIL,
                "color_by": "hue",
                "colormap": "hsv",
                "blending": "translucent_no_depth",
            }
            data = np.column_stack([track, points[:, time:]])
            self._show(link, PATHS, data, "tracks", style, points.shape[1] - time, features=features)

    def show_chosen(self, link: Link, rows: pd.DataFrame, link_ends: pd.DataFrame) -> None:
        """Box one track in each frame. A cross in the frame of a link's later end shows the earlier."""
        points, size = points_of(link, rows), np.full(len(rows), spot_diameter(rows) * 1.8)
        symbol = ["square"] * len(rows)
        if len(link_ends):
            earlier = link_ends.iloc[:1].assign(**link_ends.filter(["t", "z"]).iloc[1])
            points, size = np.vstack([points, points_of(link, earlier)]), np.append(size, size[0] / 4)
            symbol.append("cross")
        style = {"face_color": "transparent", "border_color": "white", "border_width": 0.05}
        layer = self._show(link, CHOSEN, points, "points", style, points.shape[1], size=size, symbol=symbol)
        if layer is not None:
            layer.selected_data, layer.editable = set(), False

    def forget_chosen(self, link: Link) -> None:
        if (layer := self.find(link, CHOSEN)) is not None:
            self._viewer.layers.remove(layer)

    def add_points(self, link: Link, rows: pd.DataFrame) -> Any:
        """One track as a Points layer of the user's own, with its spots' columns as features."""
        name = layer_name(link.result, f"track {rows['track_id'].iloc[0]}")
        options = {"features": rows.reset_index(drop=True), "size": spot_diameter(rows) / 2, "name": name}
        return self._viewer.add_points(points_of(link, rows), **options, **link.grid.placement)

    def _show(
        self, link: Link, role: str, data: Array, kind: str, style: dict[str, Any], ndim: int, **contents: Any
    ) -> Any:
        """`style` is for a new layer only, since the user may have changed it. No data, no layer."""
        layers, layer = self._viewer.layers, self.find(link, role)
        if not len(data):
            if layer is not None:
                layers.remove(layer)
            return None
        if layer is None:
            own = {"name": layer_name(link.result, role), "metadata": {_OWNER: (link, role)}}
            layer = Layer.create(data, style | contents | own | _placement(link, ndim), kind)
            active = layers.selection.active
            layers.append(layer)
            layers.selection.active = active
            return layer
        colour_by = getattr(layer, "color_by", None)
        if colour_by:
            layer.color_by = "track_id"  # the only feature that new data keep
        layer.data = data
        for name, value in contents.items():
            setattr(layer, name, value)
        if colour_by in contents.get("features", ()):
            layer.color_by = colour_by
        return layer


def _placement(link: Link, ndim: int) -> placement.Placement:
    """Of a layer that has only the image's last `ndim` axes."""
    whole = link.grid.placement
    if ndim == len(link.grid.axes):
        return whole
    affine = placement.to_world(whole).affine_matrix[-ndim - 1 :, -ndim - 1 :]
    return {"affine": affine.tolist(), **{name: whole[name][-ndim:] for name in ("units", "axis_labels")}}


def _tails(points: Array, track: Array, time: int, frames: int) -> Array:
    """Each link as a vector in the few frames that follow it, for images with too many axes for Tracks."""
    linked = np.flatnonzero(track[1:] == track[:-1])
    vectors = np.stack([points[linked + 1], points[linked] - points[linked + 1]], 1)
    vectors[:, 1, time] = 0
    tails = np.repeat(vectors, _VECTOR_TAIL, axis=0)
    tails[:, 0, time] += np.tile(np.arange(_VECTOR_TAIL), len(vectors))
    return tails[tails[:, 0, time] < frames]
