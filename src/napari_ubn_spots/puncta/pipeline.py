"""One frame: the sources, the field beneath them, and near its edges the two again in turn."""

from dataclasses import replace

import numpy as np
from numpy import float32, uint64

from ..compute.arrays import Columns, Floats, Labels, Mask
from ..compute.filters import blur
from ..compute.kernels import kernel
from ..compute.parallel import both, each_pixel, pixelwise
from ..compute.progress import Progress
from ..field.fit import fit_field
from ..field.intervals import marginals, quantile_images
from ..field.model import Field
from ..image.frame import Frame, Pixels
from ..image.noise import restore, standardise
from ..image.noise_estimate import find_saturation
from ..result import FrameResult
from ..settings import Calibration, Settings
from .calibration import read_calibration
from .images import add_light, outline
from .model import Signal, Sources, new_sources, noise_variance, pixels_of
from .search import CLEAR, Search
from .table import tabulate

_EDGE = 2.2  # the root mean square of the filtered residual near an edge, in SDs of the background
_EDGE_ERROR = 1.5  # an edge's own uncertainty widens the intervals of a source on it
_FURTHEST_SNAP = 1.5  # widths; how far a point that the user placed may move to a spot


@kernel
def _weigh_under_light(
    start: int,
    stop: int,
    values: Floats,
    residual: Floats,
    weight: Floats,
    out: Floats,
    gain: float32,
    least: float32,
) -> None:
    """A pixel counts for less under a source, whose photon noise stays in it."""
    for i in range(uint64(start), uint64(stop)):
        added = gain * (values[i] - residual[i])
        share = float32(1) - added / noise_variance(values[i], gain, least)
        floor = float32(1) / noise_variance(max(values[i], float32(0)), gain, least)
        out[i] = weight[i] * max(share, floor) if added > float32(0.2) else weight[i]


def _without_sources(frame: Frame, search: Search) -> Frame:
    """The frame for the field."""
    signal, weight = search.signal, np.empty(frame.weight.shape, np.float32)
    arrays = signal.values, search.residual, frame.weight, weight
    each_pixel(_weigh_under_light, arrays, signal.gain, signal.least_variance)
    hidden = signal.saturated
    weight.flat[hidden[signal.values.flat[hidden] - search.residual.flat[hidden] > 1]] = 0
    return replace(frame, values=standardise(search.background(), signal.noise), weight=weight)


def _edges(search: Search) -> Mask | None:
    """Where the background has so much structure that it can hide a spot, if anywhere."""
    leftover, (_, y, x) = search.leftover, search.optics.widths(3.0)
    least = _EDGE * search.optics.roughness
    if max(leftover.max(), -leftover.min()) < 3 * least:
        return None
    edges = blur(pixelwise(np.square, leftover), (0.0, y, x)) > np.float32(least**2)
    return edges if edges.any() else None


def _saturation(frame: Frame, calibration: Calibration) -> float | None:
    """Where the detector clips. The calibration's sample may have missed the few spots that show it."""
    top = np.unravel_index(frame.values.argmax(), frame.values.shape)
    box = tuple(slice(max(index - 12, 0), index + 13) for index in top)
    known = calibration.saturation
    if known is not None and frame.raw[top] >= known:
        return known
    seen = find_saturation([Pixels(frame.raw[box], mask=frame.present[box])])
    return seen if seen == frame.raw[top] else known


def _fit_in_turn(
    frame: Frame, calibration: Calibration, settings: Settings, progress: Progress
) -> tuple[Sources, Frame, Field]:
    """The sources, the frame without them, and its field."""
    progress.step(0, "Finding the spots")
    signal, optics = Signal.of(frame, _saturation(frame, calibration)), read_calibration(calibration)[0]
    search = Search(signal, optics, settings.polarity, progress)
    search.run()
    edges, start = _edges(search), 0.4 if settings.engine == "builtin" else 0.02

    def fit(first: float, last: float) -> tuple[Frame, Field]:
        search.forget_filtered()
        background = _without_sources(frame, search)
        return background, fit_field(background, calibration, settings, progress.part(first, last))

    if edges is None:
        return search.sources, *fit(start, 1)
    # Doubtful sources at edges go back, lest the field fit round them.
    search.remove(edges[pixels_of(search.sources)] & (search.sources["score"] < CLEAR))
    fitted = fit(start, (start + 1) / 2)
    if search.run_over(restore(fitted[1].mean, signal.noise), edges, look=True):
        del fitted
        fitted = fit((start + 1) / 2, 1)
        search.run_over(restore(fitted[1].mean, signal.noise), edges, look=False)
    search.sources["doubt"][edges[pixels_of(search.sources)]] *= _EDGE_ERROR
    return search.sources, *fitted


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    """The posterior and the candidate puncta of one frame, or of a crop of it."""
    optics, mixture = read_calibration(calibration)
    sources, background, field = _fit_in_turn(frame, calibration, settings, progress.part(0, 0.85))
    posterior = marginals(background, field, calibration, progress.part(0.85, 1))
    del background, field
    images = quantile_images(frame, posterior, settings.level)
    del posterior
    chances = mixture.probability(sources["score"], optics.dims)

    def describe() -> tuple[Floats, Labels, Columns]:
        probability, labels, sizes = outline(sources, chances, frame.present, optics)
        return probability, labels, tabulate(sources, chances, sizes, frame, optics, settings.level)

    probability, labels, table = both(
        lambda: add_light(images, sources, chances, frame, optics, settings.level),
        describe,
        4 * frame.values.size,
    )[1]
    return FrameResult(images | {"probability": probability}, labels, table)


def measure_points(
    frame: Frame, labels: Labels, positions: Floats, calibration: Calibration, level: float
) -> Columns:
    """The table of a `FrameResult` for puncta at `positions` (z, y, x), in order and with probability 1.

    A point settles on the spot under it, bright or dark. Where there is none, it stays where it is.
    """
    optics, signal = read_calibration(calibration)[0], Signal.of(frame, _saturation(frame, calibration))
    search = Search(signal, optics, "both", Progress())
    places = np.clip(np.reshape(positions, (-1, 3)), -0.49, np.subtract(signal.values.shape, 0.51))
    given = new_sources(places, np.zeros(len(places)), optics)
    pixels = pixels_of(given)
    heights = search.contrast[pixels] / (search.scale[pixels] * search.filter.response)
    given["amplitude"] = np.copysign(np.maximum(np.abs(heights), 1), heights)
    given["background"] = signal.values[pixels] - given["amplitude"]
    for _ in range(2):
        search.remove(np.ones(len(search.sources), bool))
        search.add(given)
        search.refine()
        shift = np.linalg.norm((search.sources["position"] - places) / optics.unit, axis=1)
        given["pinned"] |= (shift > _FURTHEST_SNAP) | (search.sources["evidence"] < 3 * optics.roughness)
    sources, chances = search.sources, np.ones(len(places))
    sources["position_sd"][sources["pinned"], 3 - optics.dims :] = optics.unit[3 - optics.dims :]
    sources["score"] = sources["evidence"] / optics.roughness
    return tabulate(
        sources,
        chances,
        np.maximum(outline(sources, chances, frame.present, optics)[2], 1),
        frame,
        optics,
        level,
    )
