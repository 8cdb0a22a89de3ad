"""The layers that show a result."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from napari.utils.colormaps import CyclicLabelColormap
from skimage.color import hsv2rgb

from ...compute.arrays import Floats
from ...detect.kinds import kind_of
from ...image.lazy import is_lazy
from ...result import SpotResult
from ...review.session import Review
from ...review.spots import positions
from ...samples import LayerData
from ..common.placement import Grid, input_placement
from .rings import in_other_slices, ring_style
from .source import ORIGIN, Origin, Source

LINK, ROLE = "ubn_spots", "ubn_spots_role"
"""The keys in a layer's metadata of its `Link`, and of which part of the result it shows."""
INPUT, MEDIAN, WIDTH, SPOTS, POINTS = "input", "median", "interval width", "spots", "points"
RINGS, CENTRES = "rings", "centres"
PREVIEW, MARKER = "preview", "marker"
_SAMPLE = 2**16  # pixels from which contrast limits are taken
_LARGEST_PLANE = 2**26
_COLOURS = 34


@dataclass(eq=False)
class Link:
    """What the layers of one result share. It outlives the dock, so closing that loses nothing."""

    review: Review
    input_layer: "weakref.ref[Any] | None" = None
    source: Source | None = None
    owners: "dict[str, weakref.ref[Any]]" = field(default_factory=dict)
    """The layer in each role. napari copies metadata to duplicates, but those are the user's own."""
    saved_revision: int | None = 0
    """The review's `revision` when it was last saved."""
    first_colour: int = 0
    """Which colour the rings of its first channel have."""

    @property
    def result(self) -> SpotResult:
        return self.review.result

    @property
    def grid(self) -> Grid:
        return Grid(self.result.layout, input_placement(self.result))

    @property
    def image_layer(self) -> Any:
        """The input's layer, while it exists and this is its latest result."""
        return None if self.input_layer is None else self.input_layer()

    def amend(self, **fields: Any) -> None:
        """Change what is known about the result's input, such as its name or its placement."""
        if any(getattr(self.result, name) != value for name, value in fields.items()):
            self.review.result = self.result.replace(**fields)

    def __deepcopy__(self, memo: object) -> "Link":
        return self


def link_of(layer: Any) -> Link | None:
    link = layer.metadata.get(LINK)
    if not isinstance(link, Link) or layer.source.parent is not None:
        return None
    return link if link.owners.setdefault(layer.metadata[ROLE], weakref.ref(layer))() is layer else None


def role_of(layer: Any) -> str | None:
    return None if LINK in layer.metadata and link_of(layer) is None else layer.metadata.get(ROLE)


def users_layers(viewer: Any, *types: Any) -> list[tuple[str, Any]]:
    """Choices among the layers of some types, with a result's outlines but none of its other layers."""
    return [
        (layer.name, layer)
        for layer in viewer.layers
        if isinstance(layer, types) and (role_of(layer) in (None, INPUT) or _is_outlines(layer))
    ]


def _is_outlines(layer: Any) -> bool:
    link = link_of(layer)
    return link is not None and role_of(layer) == main_role(link.result) == SPOTS


def can_take(layer: Any, data: Any, ndim: int) -> bool:
    """A layer cannot change its number of axes, and a pyramid cannot be given other data."""
    return layer.ndim == ndim and not getattr(layer, "multiscale", False) and not isinstance(data, list)


def _levels(result: SpotResult, name: str) -> list[Any]:
    return [getattr(result, name), *result.pyramids.get(name, [])]


def _as_data(levels: list[Any], grid: Grid) -> Any:
    expanded = [grid.expand(level) for level in levels]
    return expanded if len(levels) > 1 else expanded[0]


def mask_data(link: Link) -> Any:
    """A new array for the Labels layer, on which the user may paint."""
    return _as_data([link.result.keep_in(level) for level in _levels(link.result, "candidates")], link.grid)


def label_colours() -> Any:
    """Bright colours only: napari's include greys, in which an outline is lost."""
    hues = np.arange(_COLOURS) * 0.382 % 1  # the golden angle keeps neighbouring labels apart
    colours = hsv2rgb(np.stack([hues, np.full(_COLOURS, 0.7), np.ones(_COLOURS)], axis=1))
    return CyclicLabelColormap(
        colors=np.vstack([np.zeros(4), np.pad(colours, [(0, 0), (0, 1)], constant_values=1)])
    )


def label_features(result: SpotResult) -> pd.DataFrame:
    """The table, with the column by which napari matches rows to labels."""
    return result.table.assign(index=result.table["label"])


def point_data(link: Link) -> Floats:
    return link.grid.from_result(positions(link.result.table, link.result.layout))


def main_role(result: SpotResult) -> str:
    """The role of the layer on which spots are clicked and corrected."""
    return SPOTS if kind_of(result.settings).point_width is None else POINTS


def contrast_limits(image: Any, top: float = 99.9) -> tuple[float, float]:
    """From a sample of pixels. A lazy image gives only its middle, so that little is read."""
    if not isinstance(image, np.ndarray):
        sides = [*[1] * (image.ndim - 3), 4, 1024, 1024][-image.ndim :]
        middle = zip(image.shape, sides, strict=True)
        image = np.asarray(image[tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n, side in middle)])
    sample = image.flat[np.random.default_rng(0).integers(image.size, size=_SAMPLE)].astype(float)
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, [0.1, top]) if finite.size else (0, 1)
    if high <= low:
        high = max(finite.max(), low + max(abs(low) * 1e-3, 1e-9))
    return float(low), float(high)


def result_layers(link: Link) -> dict[str, LayerData]:
    """The data of a result's layers by role, from the bottom up. The input stays in view under them."""
    result, grid = link.result, link.grid
    medians = _levels(result, "median")
    widths = [
        upper - lower for upper, lower in zip(_levels(result, "upper"), _levels(result, "lower"), strict=True)
    ]
    hidden = {"visible": False, "rgb": False}
    as_points = main_role(result) == POINTS
    layers: dict[str, LayerData] = {
        MEDIAN: (
            _as_data(medians, grid),
            {**hidden, "contrast_limits": contrast_limits(medians[-1])},
            "image",
        ),
        WIDTH: (
            _as_data(widths, grid),
            {**hidden, "colormap": "magma", "contrast_limits": contrast_limits(widths[-1], 99.5)},
            "image",
        ),
        SPOTS: (
            mask_data(link),
            {
                "features": label_features(result),
                "visible": not as_points,
                "opacity": 0.5,
                "colormap": label_colours(),
            },
            "labels",
        ),
    }
    if as_points:
        style = ring_style(result, link.first_colour) | {"ndim": len(grid.axes)}
        if "z" in result.layout.coordinates:
            thin = style | {"border_width": 0.04, "opacity": 0.7, "border_color": "white"}
            layers[RINGS] = (grid.from_result(in_other_slices(result)[1]), thin, "points")
        layers[POINTS] = (point_data(link), {"features": result.table.copy(), **style}, "points")
    return {role: (data, options | _own(link, role), kind) for role, (data, options, kind) in layers.items()}


def centres_layer(link: Link) -> LayerData:
    """A point at the centre of each spot, with the table as its features."""
    dimensions = 2 + ("z" in link.result.layout.coordinates)
    size = np.median(link.result.table["size"].tolist() or [1]) ** (1 / dimensions)
    options = {"features": link.result.table.copy(), "size": max(size / 3, 2), "ndim": len(link.grid.axes)}
    return point_data(link), options | _own(link, CENTRES), "points"


def _own(link: Link, role: str) -> dict[str, Any]:
    return link.grid.placement | {"name": layer_name(link.result, role), "metadata": {LINK: link, ROLE: role}}


def layer_name(result: SpotResult, role: str) -> str:
    return f"{result.name} {role}".strip()


def viewable(levels: list[Any], rgb: bool) -> Any:
    """An image layer's data. napari reads a lazy plane whole, so a huge one gets coarser levels."""
    levels, halve = list(levels), (..., slice(None, None, 2), slice(None, None, 2), *[slice(None)] * rgb)
    if is_lazy(levels[0]):
        while np.prod(levels[-1].shape[-2 - rgb :][:2]) > _LARGEST_PLANE:
            levels.append(da.asarray(levels[-1])[halve])
    return levels if len(levels) > 1 else levels[0]


def input_layer(link: Link) -> LayerData:
    """The image that a saved result holds."""
    result, placement = link.result, input_placement(link.result)
    steps = dict(zip("ZYX", result.layout.spacing, strict=True)) if result.settings.spacing else {}
    origin = Origin(
        result.layout.axes,
        steps,
        result.unit,
        path=result.source,
        frame_interval=result.settings.frame_interval,
    )
    rgb = len(placement["scale"]) < len(result.layout.axes)
    options = {
        "name": result.name or "image",
        "metadata": {LINK: link, ROLE: INPUT, ORIGIN: origin},
        "rgb": rgb,
    }
    if not rgb:
        options["contrast_limits"] = contrast_limits(result.image)
    return viewable([result.image], rgb), options | placement, "image"


def take_edits(link: Link, layers: dict[str | None, tuple[Any, Any]]) -> list[int] | None:
    """Bring the user's changes to the data and the features of a result's layers into the review.

    Returns the labels of the spots that were redrawn, or `None` if nothing has changed.
    """
    review, grid = link.review, link.grid
    before, labels = review.result, []
    for role in layers.keys() & {SPOTS, POINTS, CENTRES}:
        review.take_columns(layers[role][1], before.table)
    if SPOTS in layers and not before.is_lazy:
        labels = review.take_mask(grid.squeeze(np.asarray(layers[SPOTS][0])))
    if POINTS in layers and not labels:
        data, features = layers[POINTS]
        labels = review.take_points(features["label"].fillna(0).to_numpy(int), grid.to_result(data))
    return None if review.result is before else labels
