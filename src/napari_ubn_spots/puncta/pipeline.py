"""One frame: the sources, the field beneath them, and near its edges the two again in turn."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..field.fit import fit_field
from ..field.intervals import posterior_images
from ..image.frame import Frame
from ..image.noise import restore, standardise
from ..progress import Progress
from ..result import FrameResult
from ..settings import Calibration, NoiseModel, Settings
from .calibration import read_calibration
from .images import add_light, outline
from .model import Signal, new_sources, pixels_of
from .search import Search
from .table import tabulate

_TURNS = 2
_FURTHEST_SNAP = 1.5  # widths; how far a point that the user placed may move to a spot


def _unit_noise(signal: Signal) -> NoiseModel:
    return NoiseModel(sd=1.0, gain=signal.gain)


def _without_sources(frame: Frame, search: Search) -> Frame:
    """The frame for the field. A pixel counts for less under a source, whose photon noise stays in it."""
    signal, weight = search.signal, frame.weight.copy()
    if signal.gain:
        lit = np.flatnonzero(signal.values - search.residual > np.float32(0.2 / signal.gain))
        values = signal.values.flat[lit]
        share = 1 - signal.gain * (values - search.residual.flat[lit]) / signal.variance(values)
        weight.flat[lit] *= np.maximum(share, 1 / signal.variance(np.maximum(values, 0)))
    hidden = signal.saturated
    weight.flat[hidden[signal.values.flat[hidden] - search.residual.flat[hidden] > 1]] = 0
    return replace(frame, values=standardise(search.background(), _unit_noise(signal)), weight=weight)


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    """The posterior and the candidate puncta of one frame, or of a crop of it."""
    optics, mixture = read_calibration(calibration)
    progress.step(0, "Finding the spots")
    search = Search(Signal.of(frame, calibration.saturation), optics, settings.polarity, progress)
    search.run()
    edges, turns = search.leftover, _TURNS * search.has_edges()
    marks = np.linspace(0.3 if settings.engine == "builtin" else 0.02, 0.85, max(turns, 1) + 1)
    for turn in range(max(turns, 1)):
        background = _without_sources(frame, search)
        field = fit_field(background, calibration, settings, progress.part(marks[turn], marks[turn + 1]))
        if turns:
            search.run_over(restore(field.mean, _unit_noise(search.signal)), edges)
    sources = search.sources
    del search, edges  # the images below are the peak of memory
    images = posterior_images(background, field, calibration, settings.level, progress.part(0.85, 1))
    del background, field
    chances = mixture.probability(sources["score"], optics.dims)
    add_light(images, sources, chances, frame, optics, settings.level)
    images["probability"], labels, sizes = outline(sources, chances, frame.present)
    return FrameResult(images, labels, tabulate(sources, chances, sizes, frame, optics, settings.level))


def measure_points(frame: Frame, positions: Floats, calibration: Calibration, level: float) -> pd.DataFrame:
    """The table of a `FrameResult` for puncta at `positions` (z, y, x), in their order and with probability 1.

    A point settles on the spot under it, bright or dark. Where there is none, it stays where it is.
    """
    optics, signal = read_calibration(calibration)[0], Signal.of(frame, calibration.saturation)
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
        sources, chances, np.maximum(outline(sources, chances, frame.present)[2], 1), frame, optics, level
    )
