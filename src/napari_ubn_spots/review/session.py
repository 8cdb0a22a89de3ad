"""A result under review: thresholds, decisions and edits, with undo."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Array, Labels, Mask
from ..result import REJECTED, UNDECIDED, SpotResult
from ..result.cells import locate_cells
from ..result.intensity import measure_other
from ..scoring.lesson import DEFAULT, default_probability
from .columns import changed_columns, merged_column
from .cuts import sides_of_cut
from .edits import Edit
from .spots import SpotPixels, positions

DOUBT = 0.05
"""A spot is doubtful if it is wrongly kept, dropped or read with at least this probability."""


class Review:
    """Each change replaces `result` by a new one, so an earlier `result` is a safe snapshot."""

    def __init__(self, result: SpotResult) -> None:
        self.result = result
        self.revision = 0
        """Counts the changes that only the user could make again."""
        self.corrections: list[pd.DataFrame] = []
        """For each edit, the candidates that it replaced, each with the decision that it implies."""
        self._has_own_columns = False
        self._undecided: tuple[SpotResult, Mask] | None = None
        self._undo: list[tuple[int, Callable[[], None]]] = []
        self._others: dict[str, Any] = {}
        self._pixels: SpotPixels | None = None

    @property
    def edited(self) -> bool:
        table = self.result.candidate_table
        tracks_edited = table.filter(["joined_from", "link_cut"]).fillna(0).to_numpy().any()
        return bool(self._has_own_columns or tracks_edited or (table["decision"] != UNDECIDED).any())

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    @property
    def pixels(self) -> SpotPixels:
        if self.result.is_lazy:
            raise ValueError("this result is too large for memory, so its spots cannot be redrawn or moved")
        if self._pixels is None or self._pixels.candidates is not self.result.candidates:
            self._pixels = SpotPixels(self.result.candidates)
        return self._pixels

    @property
    def undecided(self) -> Mask:
        """For each candidate, whether it is within the limits and awaits a decision."""
        if self._undecided is None or self._undecided[0] is not self.result:
            waiting = (self.result.candidate_table["decision"] == UNDECIDED).to_numpy(bool)
            self._undecided = self.result, self.result.possible & waiting
        return self._undecided[1]

    def row(self, label: int) -> pd.DataFrame:
        """A candidate's row, or no row if there is no such candidate."""
        table = self.result.candidate_table
        return table.iloc[np.flatnonzero(table["label"].to_numpy() == label)]

    def select(self, **limits: Any) -> None:
        """Change the threshold, the limits or the lesson. Decisions stay."""
        self.result = self.result.select(**limits)

    def doubtful(self) -> Labels:
        """The labels that await a decision, the least certain first."""
        table = self.result.candidate_table
        probability = table["probability"].to_numpy()
        doubt = np.minimum(probability, 1 - probability)
        if "other_probability" in table:  # it may be two spots, part of one, or wrongly outlined
            doubt = np.fmax(doubt, table["other_probability"].to_numpy() * self.result.kept)
        waiting = self.undecided & (doubt.round(4) >= DOUBT)
        return np.asarray(table["label"].to_numpy()[waiting][np.argsort(-doubt[waiting], kind="stable")])

    def next_doubtful(self, after: int | None = None) -> int | None:
        """The doubtful spot that follows `after`, round and round, or the least certain of all."""
        waiting = self.doubtful().tolist()
        if not waiting:
            return None
        return int(waiting[(waiting.index(after) + 1) % len(waiting) if after in waiting else 0])

    def decide(self, labels: Sequence[int], decision: str) -> None:
        """Accept or reject spots, whatever the threshold and the size limits say."""
        table = self.result.candidate_table
        chosen = table["label"].isin(labels)
        if missing := set(labels) - set(table["label"][chosen]):
            raise ValueError(f"there is no spot {min(missing)}")
        before = table["decision"][chosen].array

        def assign(values: Any) -> None:
            now = self.result.candidate_table
            decisions = now["decision"].copy()
            decisions[now["label"].isin(labels)] = values
            self.annotate({"decision": decisions})

        assign(decision)
        self.revision += 1
        self._undo.append((labels[0], lambda: assign(before)))

    def undo(self) -> int | None:
        """Take back the last decision or edit, and return a label that it concerned."""
        if not self._undo:
            return None
        label, restore = self._undo.pop()
        restore()
        self.revision += 1
        return label

    def draw_mask(self, mask: Labels) -> None:
        """Bring `mask`, which shows the present candidates, to the present threshold and decisions."""
        mask.put(self.pixels.flat, self.result.keep_in(self.pixels.owner))

    def take_mask(self, mask: Array) -> list[int]:
        """Take over whatever was painted on or erased from `result.labels`. Returns the labels concerned."""
        result, pixels = self.result, self.pixels
        if mask.shape != result.candidates.shape:
            raise ValueError(f"the mask has shape {mask.shape}, but the result has {result.candidates.shape}")
        shown = result.keep_in(pixels.owner)
        if np.count_nonzero(mask) == np.count_nonzero(shown) and (mask.take(pixels.flat) == shown).all():
            return []
        expected = np.zeros(mask.shape, np.int32)
        self.draw_mask(expected)
        changed = np.flatnonzero(mask != expected)
        edit = Edit(result, pixels)
        edit.paint(changed, mask.take(changed))
        return self._apply(edit)

    def take_points(self, labels: Array, points: Array) -> list[int]:
        """Take over moved, added and deleted puncta. A repeated or unknown label is an added point."""
        result = self.result
        kept = result.candidate_table[["label", *result.layout.coordinates]][result.kept]
        rows = pd.Index(kept["label"]).get_indexer(pd.Index(labels))
        known = (rows >= 0) & ~pd.Index(labels).duplicated()
        moved = np.abs(positions(kept, result.layout)[rows[known]] - points[known])
        changed = ~known
        changed[known] = ~(moved <= 1e-3).all(axis=1)
        deleted: list[int] = np.delete(kept["label"].to_numpy(), rows[known]).tolist()
        if not changed.any() and not deleted:
            return []
        if not changed.any() and result.is_lazy:
            self.decide(deleted, REJECTED)
            return deleted
        edit = Edit(result, self.pixels, removed=set(deleted))
        for row in np.flatnonzero(changed):
            edit.place(points[row], int(labels[row]) if known[row] else None)
        return self._apply(edit)

    def redraw(self, labels: Sequence[int], pieces: Sequence[Array]) -> list[int]:
        """Put a new spot at each of `pieces`, which are flat indices, in the place of `labels`."""
        edit = Edit(self.result, self.pixels)
        edit.replace(labels, pieces)
        return self._apply(edit)

    def split(self, start: Array, end: Array | None = None, plane: Sequence[int] = (-2, -1)) -> list[int]:
        """Split the spot under a line, or at its narrowest through `start`. Returns the labels concerned.

        The points lie on the result's axes, of which `plane` names the two in view.
        """
        shape, axes = self.result.candidates.shape, list(plane)
        path = np.linspace(start, start if end is None else end, 2 * max(shape)).round().astype(int)
        path = path[((path >= 0) & (path < shape)).all(axis=1)]
        crossed = self.result.keep_in(self.pixels.candidates[tuple(path.T)])
        if not crossed.any():
            raise ValueError("there is no spot to split there")
        label = int(np.bincount(crossed[crossed > 0]).argmax())
        pixels = self.pixels.of([label])
        points = np.transpose(np.unravel_index(pixels, shape))[:, axes]
        side = sides_of_cut(points, start[axes], None if end is None else end[axes])
        edit = Edit(self.result, self.pixels)
        edit.replace([label], edit.halves(pixels, side))
        return self._apply(edit)

    def take_columns(self, features: pd.DataFrame, shown: pd.DataFrame) -> None:
        """Take over the columns that the user has added to `shown`, or changed, to make `features`."""
        if not (changed := changed_columns(features, shown)).empty:
            table = self.result.candidate_table
            self.annotate({str(name): merged_column(table, changed[name]) for name in changed})
            self._has_own_columns = True
            self.revision += 1

    def annotate(self, columns: dict[str, Any]) -> None:
        """Add or replace columns of the candidates' table."""
        self.result = self.result.replace(candidate_table=self.result.candidate_table.assign(**columns))

    def add_columns(self, table: pd.DataFrame) -> None:
        """Add the columns of `table` by its `label`. It may come from an earlier state of the review."""
        aligned = table.set_index("label").reindex(self.result.candidate_table["label"])
        self.annotate({name: aligned[name].to_numpy() for name in aligned.columns})

    def keep_measuring(self, name: str, image: Any) -> None:
        """Measure the spots that change from now on in `image` too."""
        self._others[name] = image

    def set_cells(self, cells: Any, found: pd.DataFrame) -> None:
        """Count in `cells` from now on. `found` is what `locate_in_cells` gave."""
        self.result = self.result.replace(cells=cells)
        self.add_columns(found)

    def _apply(self, edit: Edit) -> list[int]:
        labels, rows = edit.rows()
        implied = edit.implied_answers(labels, rows)
        for name, image in self._others.items():
            rows = measure_other(
                rows, edit.candidates, edit.candidates, self.result.layout, image, name, self.result.mask
            )
        if self.result.cells is not None and "cell" in self.result.candidate_table:
            rows = rows.assign(cell=locate_cells(rows, self.result.layout, self.result.cells)[0])
        table, pixels = self.result.candidate_table, np.concatenate([np.empty(0, int), *edit.written])
        changed = [*labels, *rows["label"]]
        old_rows, old_values = table[table["label"].isin(changed)], self.result.candidates.take(pixels)

        def restore() -> None:
            candidates = self.result.candidates.copy()
            candidates.put(pixels, old_values)
            self._swap(changed, old_rows, candidates)
            self.corrections.pop()

        self._swap(changed, rows, edit.candidates)
        self.corrections.append(implied)
        concerned = list(dict.fromkeys([*reversed(edit.shaped), *labels]))
        self._undo.append((concerned[0], restore))
        self.revision += 1
        return concerned

    def _swap(self, labels: list[int], rows: pd.DataFrame, candidates: Labels) -> None:
        table = self.result.candidate_table
        if DEFAULT in rows and DEFAULT not in table:  # they were set aside under a lesson that is gone
            rows = rows.assign(probability=default_probability(rows))
        joined = pd.concat([table[~table["label"].isin(labels)], rows])[table.columns]
        ordered = joined.astype({"label": np.int32}).sort_values("label", ignore_index=True)
        self.result = self.result.replace(candidates=candidates, candidate_table=ordered)
