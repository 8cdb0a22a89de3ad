"""Finding the sources of a signal: seed, fit, split, prune, and look again in what is left."""

import numpy as np

from ..compute.arrays import Array, Floats, Mask
from ..compute.parallel import both, copied, pixelwise
from ..compute.progress import Progress
from . import seeds
from .contrast import SpotFilter
from .model import Optics, Signal, Sources, add_sources, new_sources, pixels_of, stretch
from .refine import PAIRED, neighbours, refine, separation, tree_of
from .surroundings import crowding, local_roughness, share_of_lines

CLEAR = 5.0
"""The score of a source that is surely no part of the background."""
_SEED_SHARE = 0.9  # of the least score; a peak on the pixel grid is lower than the true one
_RESOLVED, _RESOLVED_PIXELS = 2.2, 2.1  # the least distance of two spots, in widths and in pixels
_BLOB = 2.0  # usual widths; a wider source belongs to the background


class Search:
    """The sources found so far in one signal.

    `residual` is the signal without them. `contrast` is the filtered signal, and `leftover` the filtered
    residual.
    """

    def __init__(self, signal: Signal, optics: Optics, polarity: str, progress: Progress) -> None:
        self.signal, self.optics, self.polarity, self.progress = signal, optics, polarity, progress
        self.sources = new_sources(np.empty((0, 3)), np.empty(0), optics)
        self.residual = copied(signal.values)
        self.filter = SpotFilter(optics)
        self.contrast, self.scale = self.filter.first(signal)
        self.leftover = self.contrast
        self._rounds = 0
        self._pairs: Array = np.empty((0, 2), int)

    def run(self, rounds: int = 2) -> None:
        """Each round finds the sources that those of the last had hidden."""
        if self.polarity != "dark":
            self._settle(seeds.at_plateaus(self.signal, self.optics))
        for _ in range(rounds):
            self._settle(self.peaks())
            self._rounds += 1
        self._drop_strays()

    def peaks(self) -> Sources:
        """Seeds at the peaks of `leftover` that might be spots, with their scores."""
        optics, least = self.optics, _SEED_SHARE * self.optics.least_score
        found = seeds.at_peaks(
            self.leftover, self.scale, self.residual, self.polarity, least * optics.roughness, optics
        )
        found = found.compress(self.signal.present[pixels_of(found)])
        if self._rounds:  # until then, other spots would pass for a rough background
            found["roughness"] = local_roughness(self.leftover, found, optics, fitted=False)[0]
        self._score(found)
        return found.compress(found["score"] > least)

    def run_over(self, field: Floats, edges: Mask, look: bool) -> bool:
        """Fit the sources at `edges` again with `field` as their background, and perhaps `look` for more.

        Each source keeps its first score, because the field has been fitted to what the source left.
        Returns whether any were found.
        """
        pixelwise(np.subtract, self.residual, field, out=self.residual)
        self.sources["background"] -= field[pixels_of(self.sources)]
        self.sources["moved"][edges[pixels_of(self.sources)]] = np.inf
        if look:
            self.contrast = self.leftover = self.filter(self.background(), self.scale)
            found = self.peaks()
            found["score"] = np.nan
            self.add(found[edges[pixels_of(found)]])
        self._fit_and_prune()
        if (new := np.isnan(self.sources["score"])).any():
            self._judge(new)
        self._drop_strays()
        pixelwise(np.add, self.residual, field, out=self.residual)
        self.sources["background"] += field[pixels_of(self.sources)]
        return bool(new.any())

    def forget_filtered(self) -> None:
        """Free `contrast` and `leftover`."""
        self.contrast = self.leftover = np.empty((0, 0, 0), np.float32)

    def background(self) -> Floats:
        """`residual`, with the nearest source's background in the pixels under it that are not known."""
        hidden = self.signal.hidden
        lit = hidden[np.abs(self.signal.values.flat[hidden] - self.residual.flat[hidden]) > 1]
        if len(lit) == 0 or len(self.sources) == 0:
            return self.residual
        points = np.column_stack(np.unravel_index(lit, self.residual.shape)) / self.optics.unit
        distances, nearest = tree_of(self.sources, self.optics).query(points, distance_upper_bound=PAIRED + 1)
        filled, under = copied(self.residual), np.isfinite(distances)
        filled.flat[lit[under]] = self.sources["background"][np.asarray(nearest)[under]]
        return filled

    def add(self, sources: Sources) -> None:
        if len(sources):
            self.sources = np.concatenate([self.sources, sources], dtype=sources.dtype)
            self._pairs, _ = both(
                lambda: neighbours(self.sources, self.optics),
                lambda: add_sources(self.residual, sources, -1.0, self.optics.unit),
                1000 * len(sources),
            )

    def remove(self, gone: Mask) -> None:
        """Return sources to the background. Their close neighbours are then due for a fit."""
        if gone.any():
            close = self._pairs[separation(self.sources, self._pairs, self.optics.unit) < PAIRED]
            self.sources["moved"][close[:, ::-1][gone[close]]] = np.inf
            add_sources(self.residual, self.sources.compress(gone), 1.0, self.optics.unit)
            self._pairs = (np.cumsum(~gone) - 1)[self._pairs[~gone[self._pairs].any(1)]]
            self.sources = self.sources.compress(~gone)

    def refine(self) -> None:
        refine(self.signal, self.residual, self.sources, self._pairs, self.optics, self.progress)

    def _settle(self, new: Sources) -> None:
        if len(new) == 0:
            return
        self.add(new)
        self.refine()
        rows, halves = seeds.halves(self.sources, self.residual.shape, self.optics)
        self.remove(np.bincount(rows, minlength=len(self.sources)) > 0)
        self.add(halves)
        self._fit_and_prune()
        self._judge(self.sources["moved"] > 0)

    def _fit_and_prune(self) -> None:
        """Drop sources with too little evidence, and the weaker of any two too near to tell apart."""
        optics = self.optics
        for _ in range(3):
            self.refine()
            sources, pairs = self.sources, self._pairs
            gone = ~(sources["evidence"] >= optics.least_score * optics.roughness)
            widths = np.maximum(stretch(sources, optics), 1)[pairs].min(1)
            near = separation(sources, pairs, optics.unit) < _RESOLVED * widths
            near |= separation(sources, pairs, np.ones(3)) < _RESOLVED_PIXELS
            pairs = pairs[near & ~gone[pairs].any(1)]
            flux = np.abs(sources["amplitude"][pairs]) * sources["width"][pairs].prod(2)
            gone[np.where(flux[:, 0] < flux[:, 1], pairs[:, 0], pairs[:, 1])] = True
            if not gone.any():
                break
            self.remove(gone)

    def _judge(self, chosen: Mask) -> None:
        self.leftover = self.filter(self.background(), self.scale)
        judged, sources = self.sources.compress(chosen), self.sources
        judged["roughness"], misfit = local_roughness(self.leftover, judged, self.optics, fitted=True)
        self._score(judged)
        # Some of a line's light may have gone into the source.
        judged["doubt"] = np.maximum(judged["roughness"], misfit) * np.hypot(1, judged["line"] / 2)
        shared, halo = (values[chosen] for values in crowding(sources, self._pairs))
        judged["score"] *= (1 - shared) / np.hypot(1, halo * judged["score"])
        judged["moved"][np.isfinite(judged["moved"])] = 0
        sources.put(np.flatnonzero(chosen), judged)
        self.remove(~(sources["score"] >= self.optics.least_score))

    def _score(self, sources: Sources) -> None:
        evidence = sources["evidence"] / (sources["roughness"] * self.optics.roughness)
        sources["line"] = evidence * share_of_lines(self.contrast, sources, self.optics)
        sources["score"] = evidence - sources["line"]

    def _drop_strays(self) -> None:
        """Drop blobs, sources that have drifted into missing data, and all but one in any pixel."""
        pixels = np.ravel_multi_index(pixels_of(self.sources), self.residual.shape)
        kept = np.zeros(len(pixels), bool)
        kept[np.unique(pixels, return_index=True)[1]] = True
        self.remove(~kept | ~self.signal.present.flat[pixels] | (stretch(self.sources, self.optics) > _BLOB))
