"""What painting on the mask, and moving points, do to a result's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pandas as pd
from scipy import ndimage

from ..compute.arrays import Array, Labels
from ..detect.kinds import kind_of
from ..result import ACCEPTED, REJECTED, SpotResult
from ..scoring.lesson import DEFAULT, default_probability
from .remeasure import remeasure
from .spots import SpotPixels, box_around, corner, frame_at

_LARGEST_LABEL = 2**24  # lookup tables have an entry for every label up to the largest
_SAME_OUTLINE = 0.7  # the least overlap, over their union, at which a redrawn spot confirms the old one
_JUDGED = "probability", "other_", "decision", "manual"  # how the names of such columns start
_FOOTPRINT = 2.0  # the radius of an added punctum in the mask, in spot widths


@dataclass
class Edit:
    """Changes to the candidates, collected and then measured together."""

    result: SpotResult
    before: SpotPixels
    candidates: Labels = field(init=False)
    written: list[Array] = field(default_factory=list)
    """The flat indices of the pixels that changed."""
    shaped: list[int] = field(default_factory=list)
    """Spots that the user made or changed."""
    removed: set[int] = field(default_factory=set)
    """Spots that the user erased whole or replaced. They are rejected, and can be accepted again."""
    points: dict[int, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.candidates = self.result.candidates.copy()
        self._labels = self.result.candidate_table["label"].to_numpy()
        self._kept = set(self._labels[self.result.kept].tolist())
        self._unused = count(int(self._labels.max(initial=0)) + 1)

    def paint(self, pixels: Array, values: Array) -> None:
        """Take over new `values` of the mask at the flat indices `pixels`.

        Paint that touches a spot of its own label extends it, and any other becomes a new spot. A spot
        that the eraser cuts in two becomes two.
        """
        old = self.candidates.take(pixels)
        for label in set(np.unique(old).tolist()) & self._kept:
            erased = pixels[(old == label) & (values == 0)]
            if len(erased) == len(self.before.of([label])):
                self.removed.add(label)
            else:
                self._write(erased, 0)
                self.shaped.append(label)
        reshaped = list(self.shaped)
        for label in np.unique(values[values != 0]).tolist():
            for stroke in self._pieces(pixels[values == label]):
                own = label if self._may_take(stroke, label) else self._new_label()
                self._write(stroke, own)
                self.shaped.append(own)
        for label in reshaped:
            pieces = sorted(self._pieces(self.pixels_of(label)), key=len, reverse=True)
            for piece in pieces[len(self._pieces(self.before.of([label]))) :]:
                self.shaped.append(self._new_label())
                self._write(piece, self.shaped[-1])

    def place(self, point: Array, label: int | None = None) -> None:
        """Add a punctum at a point of the result's images, or move the one with `label` there."""
        layout = self.result.layout
        if not ((point >= -0.5) & (point < np.array(layout.result_shape) - 0.5)).all():
            raise ValueError("a point lies outside the image")
        if label is None:
            label = self._new_label()
        self._write(self.before.of([label]), 0)
        if (width := kind_of(self.result.settings).point_width) is None:
            raise ValueError("these spots have outlines: paint them on the mask")
        along = dict(zip("ZYX", width(self.result.calibrations[frame_at(point, layout)]), strict=True))
        radii = np.array([max(_FOOTPRINT * along.get(axis, 0), 0.9) for axis in layout.result_axes])
        box = box_around(point[None], radii, layout.result_shape)
        near = np.argwhere(np.ones(self.candidates[box].shape)) + corner(box)
        distance = (((near - point.round()) / radii) ** 2).sum(axis=1)
        pixels = np.ravel_multi_index(tuple(near.T), layout.result_shape)
        free = ~np.isin(self.candidates.take(pixels), list(self._kept - self.removed))
        self._write(pixels[(distance == 0) | ((distance <= 1) & free)], label)
        self.shaped.append(label)
        self.points[label] = point

    def replace(self, labels: Sequence[int], pieces: Sequence[Array]) -> None:
        """Put a new spot at each of `pieces` in the place of `labels`."""
        self._write(self.before.of(list(labels)), 0)
        self.removed.update(labels)
        for piece in pieces:
            self.shaped.append(self._new_label())
            self._write(piece, self.shaped[-1])

    def halves(self, pixels: Array, side: Array) -> list[Array]:
        """`pixels` by their `side` of a cut. Scraps that it takes off another arm stay where they touch."""
        if side.all() or not side.any():
            raise ValueError("the line does not cut through the spot")
        first = max(self._pieces(pixels[side]), key=len)
        second = max(self._pieces(np.setdiff1d(pixels, first)), key=len)
        return [np.setdiff1d(pixels, second), second]

    def implied_answers(self, labels: list[int], rows: pd.DataFrame) -> pd.DataFrame:
        """The candidates that the edit concerns, as they were found, with the decisions that it implies.

        One is confirmed by a point on it or by much the same outline, and otherwise refuted. A spot that
        is added where there was none stands for itself, as unlikely as the least likely candidate.
        """
        table = self.result.candidate_table
        found = table[table["label"].isin(labels) & ~table["manual"]]
        confirmed = [self._confirms(self.before.of([label])) for label in found["label"]]
        answers = found.assign(decision=np.where(confirmed, ACCEPTED, REJECTED))
        missed = [
            label for label in self.shaped if not self.result.candidates.take(self.pixels_of(label)).any()
        ]
        unlikely = {DEFAULT: default_probability(table).min(initial=0.05)}
        return pd.concat([answers, rows[rows["label"].isin(missed)].assign(**unlikely)])

    def _confirms(self, old: Array) -> bool:
        shape = self.candidates.shape
        if self.points:
            centres = np.ravel_multi_index(
                tuple(np.round(list(self.points.values())).astype(int).T), shape, "clip"
            )
            return bool(np.isin(centres, old).sum() == 1)
        owners = [label for label in np.unique(self.candidates.take(old)).tolist() if label in self.shaped]
        if len(owners) != 1:
            return False
        new = self.pixels_of(owners[0])
        return len(np.intersect1d(old, new)) >= _SAME_OUTLINE * len(np.union1d(old, new))

    def pixels_of(self, label: int) -> Array:
        possible = np.unique(np.concatenate([self.before.of([label]), *self.written]))
        return np.asarray(possible[self.candidates.take(possible) == label])

    def rows(self) -> tuple[list[int], pd.DataFrame]:
        """The labels that the edit concerns, and the new rows of all candidates that it changed."""
        old = self.result.candidate_table.set_index("label", drop=False)
        covered = set(self.result.candidates.take(np.concatenate([np.empty(0, int), *self.written])).tolist())
        # An unkept candidate that is mostly painted over would double the new spot at a lower threshold.
        removed = self.removed | {
            label
            for label in covered - self._kept - {0}
            if 2 * len(self.pixels_of(label)) <= len(self.before.of([label]))
        }
        left = [label for label in sorted(removed) if len(self.pixels_of(label))]
        grazed = sorted(covered - self._kept - removed - {0, *self.shaped})
        rows = [old.loc[left].assign(decision=REJECTED, manual=True), old.loc[grazed]]
        rows = [self._with_what_is_left(pd.concat(rows), covered)]
        for label in dict.fromkeys(self.shaped):
            if label in self.points:
                row = remeasure(self.result, self.candidates, label, self.points[label][None])
            elif len(pixels := self.pixels_of(label)):
                points = np.transpose(np.unravel_index(pixels, self.candidates.shape))
                row = remeasure(self.result, self.candidates, label, points)
            else:
                continue
            rows.append(row.assign(decision=ACCEPTED, manual=True))
        return sorted({*removed, *self.shaped}), pd.concat(rows, ignore_index=True)

    def _with_what_is_left(self, rows: pd.DataFrame, covered: set[int]) -> pd.DataFrame:
        """`rows` of unkept candidates that lost pixels, measured again in case they are kept later."""
        for label in covered.intersection(rows.index):
            pixels = self.pixels_of(label)
            if kind_of(self.result.settings).point_width is None:
                points = np.transpose(np.unravel_index(pixels, self.candidates.shape))
                row = remeasure(self.result, self.candidates, label, points).iloc[0]
                measured = [name for name in row.index if name in rows and not name.startswith(_JUDGED)]
                rows.loc[label, measured] = row[measured]
            rows.loc[label, "size"] = len(pixels)
        return rows

    def _write(self, pixels: Array, label: int) -> None:
        self.candidates.put(pixels, label)
        self.written.append(pixels)

    def _new_label(self) -> int:
        return next(label for label in self._unused if label not in self.shaped)

    def _may_take(self, stroke: Array, label: int) -> bool:
        if label in self._kept - self.removed:
            own = self.pixels_of(label)
            return len(self._pieces(np.concatenate([own, stroke]))) <= len(self._pieces(own))
        return 0 < label < _LARGEST_LABEL and label not in self._labels and label not in self.shaped

    def _pieces(self, pixels: Array) -> list[Array]:
        """Flat indices, grouped into the parts that touch within one frame."""
        if not len(pixels):
            return []
        points = np.transpose(np.unravel_index(pixels, self.candidates.shape))
        inside = tuple((points - points.min(axis=0)).T)
        drawn = np.zeros(np.ptp(points, axis=0) + 1, bool)
        drawn[inside] = True
        touching = np.zeros((3,) * drawn.ndim, bool)
        touching[tuple(slice(None) if axis in "ZYX" else 1 for axis in self.result.layout.result_axes)] = True
        piece = ndimage.label(drawn, touching)[0][inside]
        order = np.argsort(piece, kind="stable")
        return np.split(pixels[order], np.flatnonzero(np.diff(piece[order])) + 1)
