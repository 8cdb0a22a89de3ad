"""What a worker does for one tile. Every task may be repeated, and leaves the same files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...compute.arrays import Array, Box, Columns, Labels
from ...compute.atomic import replacing
from ...compute.progress import Progress
from ...files.pyramid import Pyramid, on_stored_axes, stored_axes
from ...image.layout import FrameIndex, Layout
from ...result import FrameResult
from ...result.packing import PACKED, joined, parted
from ...result.rows import row_count, shifted, take_rows
from ...settings import Calibration, Settings
from ..frame import FrameReader, detect_frame
from .seams import SAME_SPOT, Sighting
from .tiling import Tiling, box_of, common
from .workspace import check_reachable

_RIM = 3  # pixels; a neighbour may see a spot this near to a seam as touching its own tile
_SLACK = 16  # pixels by which a spot may outgrow its pieces before its window has to
_MISJUDGED = 0.05  # a mean error in the probability of a spot's pixels
_LARGEST_REFIT = 304**3  # pixels: the widest region with its surroundings


@dataclass(frozen=True)
class Tile:
    number: int
    index: FrameIndex
    core: Array


@dataclass(frozen=True)
class Findings:
    """The spots of one window, in the frame's coordinates."""

    table: Columns
    """The spots well inside the tile, which are final, and then one row for each sighting."""
    sightings: list[Sighting]

    @property
    def final(self) -> int:
        return row_count(self.table) - len(self.sightings)

    def keeping(self, chosen: set[Sighting]) -> "Findings":
        rows = np.array([True] * self.final + [one in chosen for one in self.sightings], bool)
        return Findings(take_rows(self.table, rows), [one for one in self.sightings if one in chosen])

    def save(self, path: Path) -> None:
        arrays = {f"column:{name}": column for name, column in self.table.items() if name != PACKED}
        if PACKED in self.table:
            arrays["packed"], arrays["packed_ends"] = joined(list(self.table[PACKED]))
        arrays["bounds"] = np.array([one.bounds for one in self.sightings], int)
        arrays["room"] = np.array([one.room for one in self.sightings])
        arrays["ends"] = np.cumsum([0, *(len(one.bits) for one in self.sightings)])
        arrays["bits"] = np.concatenate([np.empty(0, np.uint8), *(one.bits for one in self.sightings)])
        with replacing(path) as partial:
            np.savez(partial, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Findings":
        with np.load(path) as file:
            columns = {
                name.removeprefix("column:"): file[name] for name in file if name.startswith("column:")
            }
            if "packed" in file:
                columns[PACKED] = parted(file["packed"], file["packed_ends"])
            bits = np.split(file["bits"], file["ends"][1:-1])
            return cls(columns, list(map(Sighting, file["bounds"], bits, file["room"])))


@dataclass(frozen=True)
class Painting:
    """The labels that a tile's spots have in the whole image."""

    tile: Tile
    final: Labels
    sighted: list[tuple[Sighting, int]]
    dropped: Labels
    """The labels that the threshold or the size limits leave out of the mask."""


@dataclass(frozen=True)
class Job:
    """All that the tasks of one image share."""

    read: FrameReader
    layout: Layout
    calibrations: dict[FrameIndex, Calibration]
    settings: Settings
    tiling: Tiling
    folder: Path
    images: dict[str, Pyramid]
    final_spots: Pyramid
    """The spots well inside each tile, numbered from 1 in each."""

    def checkpoint(self, tile: Tile) -> Path:
        return self.folder / "tiles" / f"{tile.number}.npz"

    def fit_tile(self, tile: Tile, progress: Progress) -> Findings:
        """Write a tile's images, and find the spots that touch it."""
        check_reachable(self.folder)
        window = self.tiling.around(tile.core)
        found, place = self._fit(tile.index, window, progress), self._place(tile.index, tile.core)
        for name, values in found.images.items():
            progress.check()
            self.images[name].write(place, self._stored(values[box_of(tile.core, window)]), levels=2)
        bounds = _spot_bounds(found) + window[0]
        final = (self.tiling.gaps(bounds, tile.core) >= _RIM).all(axis=(1, 2))
        touching = ((bounds[:, 0] < tile.core[1]) & (bounds[:, 1] > tile.core[0])).all(axis=1)
        numbers = np.concatenate([[0], np.cumsum(final) * final]).astype(np.int32)
        self.final_spots.write(place, self._stored(numbers[found.candidates[box_of(tile.core, window)]]))
        sighted = np.flatnonzero(touching & ~final).tolist()
        findings = Findings(
            shifted(take_rows(found.columns, [*np.flatnonzero(final), *sighted]), window[0]),
            [self._sighting(found, row, bounds[row], window) for row in sighted],
        )
        findings.save(self.checkpoint(tile))
        return findings

    def refit(self, spot: tuple[FrameIndex, list[Sighting]], progress: Progress) -> Findings | None:
        """The spots that some pieces belong to, in a window that grows until it holds them whole."""
        index, pieces = spot
        corners = np.array([piece.bounds for piece in pieces])
        wanted, limit = _hull(corners), max(_LARGEST_REFIT, self.tiling.window.prod())
        window = self.tiling.around(wanted, _surroundings(wanted) + _SLACK)
        if np.diff(window, axis=0).prod() > limit:  # a network, say: it stays in the tiles' pieces
            return None
        while True:
            found = self._fit(index, window, progress)
            bounds = _spot_bounds(found) + window[0]
            rows = _overlapping(found.candidates, pieces, window)
            short = np.zeros((2, 3), bool)
            for row in rows:
                short |= self.tiling.gaps(bounds[row], window) < _surroundings(bounds[row])
            wider = self.tiling.around(window, short * np.maximum(np.diff(window, axis=0) // 3, 16))
            if not short.any() or np.diff(wider, axis=0).prod() > limit:
                break
            window = wider
        new = {}
        for row in rows:
            sighting = self._sighting(found, row, bounds[row], window)
            if (self._under(self.final_spots, index, sighting) > 0).sum() <= SAME_SPOT * sighting.size:
                probability = found.images["probability"][box_of(bounds[row], window)]
                error = self._under(self.images["probability"], index, sighting) - probability[sighting.mask]
                misjudged = np.abs(error).sum() > _MISJUDGED * sighting.size
                new[row] = replace(sighting, probability=probability.copy()) if misjudged else sighting
        return Findings(shifted(take_rows(found.columns, list(new)), window[0]), list(new.values()))

    def paint(self, painting: Painting, progress: Progress) -> None:
        """Write a tile's part of the label images."""
        core, place = painting.tile.core, self._place(painting.tile.index, painting.tile.core)
        lookup = np.concatenate([np.zeros(1, np.int32), painting.final])
        kept = np.where(np.isin(lookup, painting.dropped), 0, lookup)
        numbers = self.final_spots.levels[0][place].reshape(core[1] - core[0])
        candidates, labels, dropped = lookup[numbers], kept[numbers], set(painting.dropped.tolist())
        images = {"candidates": candidates, "labels": labels}
        if any(sighting.probability is not None for sighting, _ in painting.sighted):
            images["probability"] = self.images["probability"].levels[0][place].reshape(labels.shape)
        for sighting, label in painting.sighted:
            both = common(sighting.bounds, core)
            box = box_of(both, core)
            free = sighting.within(both) & (candidates[box] == 0)
            candidates[box][free], labels[box][free] = label, 0 if label in dropped else label
            if sighting.probability is not None:
                images["probability"][box][free] = sighting.probability[box_of(both, sighting.bounds)][free]
        for name, values in images.items():
            progress.check()
            self.images[name].write(place, self._stored(values), levels=2)

    def coarsen(self, block: tuple[int, Box], progress: Progress) -> None:
        for pyramid in self.images.values():
            progress.check()
            pyramid.coarsen(*block)

    def _fit(self, index: FrameIndex, window: Array, progress: Progress) -> FrameResult:
        pixels = self.read(index).crop(box_of(window))
        return detect_frame(pixels, self.calibrations[index], self.settings, progress)

    def _sighting(self, found: FrameResult, row: int, bounds: Array, window: Array) -> Sighting:
        room = float((self.tiling.gaps(bounds, window) / _surroundings(bounds)).min())
        return Sighting(bounds, np.packbits(found.candidates[box_of(bounds, window)] == row + 1), room)

    def _under(self, image: Pyramid, index: FrameIndex, sighting: Sighting) -> Array:
        """What the tiles wrote in the pixels of a spot."""
        return np.asarray(image.levels[0][self._place(index, sighting.bounds)].ravel()[sighting.mask.ravel()])

    def _place(self, index: FrameIndex, bounds: Array) -> Box:
        """Where part of a frame lies in the stored arrays."""
        c = index.c if self.layout.channel is None else 0
        cuts = dict(
            zip("TCZYX", (slice(index.t, index.t + 1), slice(c, c + 1), *box_of(bounds)), strict=True)
        )
        return tuple(cuts[axis] for axis in stored_axes(self.layout))

    def _stored(self, values: Array) -> Array:
        return values.reshape(on_stored_axes(values.shape, self.layout))


def _surroundings(bounds: Array) -> Array:
    """How far beyond a spot, on each axis, the pixels lie that its outline and measurements depend on."""
    return np.asarray(np.clip((bounds[1] - bounds[0]) // 4, 6, 24))


def _hull(bounds: Array) -> Array:
    return np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])


def _spot_bounds(found: FrameResult) -> Array:
    """The bounds of each row. A point whose neighbours took all its pixels has those of its position."""
    near = np.clip(
        np.stack([found.columns[axis] for axis in "zyx"], 1).round(), 0, np.array(found.candidates.shape) - 1
    )
    bounds = np.stack([near, near + 1], axis=1).astype(int)
    if len(bounds):
        boxes = ndimage.find_objects(found.candidates, len(bounds))
        ends = [end for box in filter(None, boxes) for cut in box for end in (cut.start, cut.stop)]
        bounds[[box is not None for box in boxes]] = np.reshape(ends, (-1, 3, 2)).swapaxes(1, 2)
    return bounds


def _overlapping(candidates: Labels, pieces: list[Sighting], window: Array) -> list[int]:
    """The rows of the candidates that are the same spot as one of the pieces."""
    sizes, rows = np.bincount(candidates[candidates > 0], minlength=1), set()
    for piece in pieces:
        under = candidates[box_of(piece.bounds, window)][piece.mask]
        labels, shared = np.unique(under[under > 0], return_counts=True)
        rows.update((labels[shared > SAME_SPOT * np.minimum(sizes[labels], piece.size)] - 1).tolist())
    return sorted(rows)
