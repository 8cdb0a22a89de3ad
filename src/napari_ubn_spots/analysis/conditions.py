"""Comparing conditions, when cells of one image and images of one replicate are alike."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..compute.arrays import Floats
from .hierarchy import LOG, LOGIT, Design, fit_hierarchy

_CONTROLS = ("control", "ctrl", "untreated", "vehicle", "dmso", "mock", "wt")
_ENDS = ("", "_lower", "_upper")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How conditions differ in one value.

    Attributes
    ----------
    effects
        A row for each condition, the control first: its `mean`, its `ratio` to the control and the share of
        `positive` cells, each with `_lower` and `_upper`, and the `probability_higher` than the control.
    replicates
        The plain `mean` of each replicate of each condition.
    rows
        The `value` of each row that was used, with its `condition`, `replicate` and `image`.
    value, channel, control, level
        What was compared, with what, and the probability of each interval.
    positive
        The least value of a positive cell, if that share was estimated.
    row_name
        What a row is: `"cell"`, `"track"`, `"frame"` or `"image"`.
    is_paired
        Whether conditions share replicates, and so were compared within them.
    notes
        What was left out or assumed, and why any interval is missing.
    """

    effects: pd.DataFrame
    replicates: pd.DataFrame
    rows: pd.DataFrame
    value: str
    channel: int | None
    control: Hashable
    level: float
    positive: float | None
    row_name: str
    is_paired: bool
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        """The value in words, for an axis."""
        of = "" if self.channel is None else f" (channel {self.channel})"
        return f"{'spots' if self.value == 'count' else self.value.replace('_', ' ')} per {self.row_name}{of}"

    def with_notes(self, *notes: str) -> "Comparison":
        return replace(self, notes=(*self.notes, *notes))

    def sizes(self, condition: Hashable) -> list[str]:
        """Such as `["360 cells", "12 images", "3 replicates"]`, without a number that repeats another."""
        rows, images, replicates = self.effects.loc[[condition], ["rows", "images", "replicates"]].iloc[0]
        numbers = {self.row_name: rows, "image": images}
        numbers |= {"replicate": replicates} if replicates != images else {}
        return [f"{number:,} {noun}{'' if number == 1 else 's'}" for noun, number in numbers.items()]

    def __str__(self) -> str:
        lines = [f"{self.title[0].upper()}{self.title[1:]}, with {100 * self.level:g}% credible intervals:"]
        for name, row in self.effects.iterrows():
            parts = [f"mean {with_interval(row, 'mean')}"] if row["rows"] else []
            if name != self.control and math.isfinite(row["ratio"]):
                parts.append(f"{with_interval(row, 'ratio')} times {self.control}")
            if math.isfinite(row["positive"]):
                parts.append(f"{with_interval(row, 'positive', '{:.0%}')} with {self.positive:g} or more")
            lines.append(
                f"  {name} ({', '.join(self.sizes(name))}): {'; '.join(parts) or 'nothing to compare'}"
            )
        return "\n".join([*lines, *self.notes])

    __repr__ = __str__


def with_interval(row: "pd.Series[Any]", name: str, form: str | None = None) -> str:
    """A figure of a row of `effects` as text, such as `1.62 (1.21 to 2.18)`."""
    middle, lower, upper = (
        form.format(one) if form else f"{one:,.0f}" if 999 < one < 1e9 else f"{one:.3g}"
        for one in (row[name + end] for end in _ENDS)
    )
    return (
        f"{middle} ({lower} to {upper})" if math.isfinite(row[f"{name}_upper"]) else f"{middle} (no interval)"
    )


def compare_conditions(
    table: pd.DataFrame,
    value: str = "count",
    *,
    replicate: str | None = None,
    control: Hashable | None = None,
    channel: int | None = None,
    positive: float | None = None,
    keep_edge: bool = False,
    level: float = 0.95,
) -> Comparison:
    """Estimate each condition's mean and its ratio to the control, with credible intervals.

    Parameters
    ----------
    table
        A row for each cell or each image, with its `condition`. The column `file` tells images apart.
    value
        The column to compare: a count, or another amount whose mean is above 0.
    replicate
        The column that names independent repeats of the experiment. By default `replicate`, or else each
        image is one. Conditions that share a replicate's name are compared within it.
    control
        The condition that ratios refer to. By default one that is named like a control, or else the first.
    channel
        The value of the column `c` to use, if it has several.
    positive
        The least value of a positive cell. For counts it is 1 by default.
    keep_edge
        Use the cells whose `touches_edge` is true as well.
    level
        The probability of each interval.

    Returns
    -------
    Comparison
        A condition with fewer than two replicates has NaN for its intervals, and a note says why.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"file": np.arange(400) // 50, "condition": np.repeat(["control", "drug"], 200)})
    >>> table["count"] = rng.poisson(np.repeat([4, 8], 200))
    >>> drug = compare_conditions(table).effects.loc["drug"]
    >>> bool(1.5 < drug.ratio_lower < 2 < drug.ratio_upper < 2.6)
    True
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, but is {level}")
    rows, channel, notes = _usable_rows(table, value, replicate, channel, keep_edge)
    names = _ordered(table["condition"], control)
    if not (rows["condition"] == names[0]).any():
        raise ValueError(" ".join([f"the control, {names[0]}, has no cells to compare with.", *notes]))
    replicates = rows.groupby(["condition", "replicate"], sort=False, as_index=False).agg(
        images=("image", "nunique"), rows=("value", "size"), mean=("value", "mean")
    )
    row_name = _row_name(table, several=not rows["image"].is_unique)
    whole = bool((rows["value"] % 1 == 0).all())
    positive = 1 if positive is None and whole and row_name == "cell" else positive
    rows["positive"] = (rows["value"] >= positive).astype(float) if positive is not None else math.nan
    effects = _plain_figures(rows, replicates, names)
    if (effects["mean"] < 0).any():
        raise ValueError(f"{value} has a negative mean in {effects['mean'].idxmin()}, and so no ratio")
    repeated = effects.index[effects["replicates"] > 1]
    notes += _too_few(effects, row_name)
    paired = False
    if rows["value"][rows["condition"].isin(repeated)].any():
        figures, paired = _modelled(rows[rows["condition"].isin(repeated)], repeated, whole, level)
        if names[0] not in repeated:
            figures = {
                name: values for name, values in figures.items() if name.startswith(("mean", "positive"))
            }
        effects.loc[repeated, list(figures)] = np.transpose(list(figures.values()))
    elif len(repeated):
        notes.append(f"Every {value} is 0, so there is nothing to compare.")
    rows = rows.drop(columns="positive")
    return Comparison(
        effects, replicates, rows, value, channel, names[0], level, positive, row_name, paired, tuple(notes)
    )


def _usable_rows(
    table: pd.DataFrame, value: str, replicate: str | None, channel: int | None, keep_edge: bool
) -> tuple[pd.DataFrame, int | None, list[str]]:
    """The columns condition, replicate, image and value, the channel, and notes on what was left out."""
    replicate = replicate or ("replicate" if "replicate" in table else None)
    for name in ("condition", value, replicate or "file"):
        if name not in table:
            raise ValueError(f"the table has no column {name!r}. It has {', '.join(map(str, table.columns))}")
    if not pd.api.types.is_numeric_dtype(table[value]) and table[value].notna().any():
        raise ValueError(f"the column {value!r} must hold numbers, but its type is {table[value].dtype}")
    table, notes = table.assign(**{value: table[value].to_numpy(float, na_value=math.nan)}), []
    channels = (
        sorted(table["c"][table[value].notna()].dropna().astype(int).unique().tolist())
        if "c" in table
        else []
    )
    if channel not in channels if channel is not None else len(channels) > 1:
        raise ValueError(f"the table has {value} for the channels {channels}: choose one of them as channel")
    if channels:
        channel = channels[0] if channel is None else channel
        table = table[table["c"] == channel]
    named = table[["condition", replicate or "file"]].notna().all(axis=1)
    cut = table["touches_edge"].eq(True) if "touches_edge" in table and not keep_edge else False
    unusable = {
        "are cut by the edge of their image": named & cut,
        "have no condition or replicate": ~named,
        f"have no {value}": named & ~(named & cut) & ~np.isfinite(table[value]),
    }
    for reason, which in unusable.items():
        if which.any():
            noun = "cells" if {"cell", "touches_edge"} & set(table) and "track_id" not in table else "rows"
            notes.append(f"{which.sum():,} of {len(table):,} {noun} {reason}, and are left out.")
    table = table[~np.any(list(unusable.values()), axis=0)]
    if "crowded" in table and (crowded := table["crowded"].eq(True).sum()):
        notes.append(
            f"In {crowded:,} cells the spots are too crowded to tell apart, so counts there are too low."
        )
    keys = list(dict.fromkeys(name for name in ("condition", replicate, "file", "series") if name in table))
    image = table.groupby(keys, sort=False, dropna=False, observed=True).ngroup()
    if replicate is None:
        notes.append("No replicates were named, so each image counts as one.")
    rows = pd.DataFrame(
        {"condition": table["condition"].astype(object), "image": image, "value": table[value]}
    )
    rows.insert(1, "replicate", image if replicate is None else table[replicate].astype(object))
    return rows.reset_index(drop=True), channel, notes


def _row_name(table: pd.DataFrame, several: bool) -> str:
    """`several` says whether any image has more than one row."""
    named = {"track_id": "track", "cell": "cell"} | ({"t": "frame"} if several else {})
    return next((name for column, name in named.items() if column in table), "cell" if several else "image")


def _ordered(conditions: "pd.Series[Any]", control: Hashable | None) -> list[Hashable]:
    """The conditions, with the control first."""
    is_listed = isinstance(conditions.dtype, pd.CategoricalDtype)
    names = list(conditions.cat.categories if is_listed else conditions.dropna().unique())
    if not names:
        raise ValueError("the table has no rows with a condition")
    if control is None:
        found = [name for usual in _CONTROLS for name in names if str(name).casefold() == usual] or names
    elif not (found := [name for name in names if name == control or str(name) == str(control)]):
        raise ValueError(f"the control, {control}, is none of the conditions: {', '.join(map(str, names))}")
    return [found[0], *(name for name in names if name != found[0])]


def _plain_figures(rows: pd.DataFrame, replicates: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    """The table of effects before any model: plain means, and no intervals."""
    by_condition = replicates.groupby("condition", sort=False)
    plain = pd.DataFrame(
        {
            "mean": by_condition["mean"].mean(),
            "positive": rows.groupby("condition", sort=False)["positive"].mean(),
        }
    )
    plain["ratio"] = plain["mean"] / (plain["mean"].to_dict()[names[0]] or math.nan)
    columns = [name + end for name in ("mean", "ratio", "positive") for end in _ENDS] + ["probability_higher"]
    sizes = by_condition.agg(replicates=("rows", "size"), images=("images", "sum"), rows=("rows", "sum"))
    index = pd.Index(names, name="condition")
    return plain.reindex(index=index, columns=columns).join(sizes.reindex(index, fill_value=0))


def _too_few(effects: pd.DataFrame, row_name: str) -> list[str]:
    notes = [f"{name} has no {row_name}s to compare." for name in effects.index[effects["rows"] == 0]]
    for name, row in effects[effects["replicates"] == 1].iterrows():
        notes.append(
            f"{name} has only one {'image' if row['images'] == 1 else 'replicate'}, which cannot show how "
            "much repeats differ. Its figures have no interval: repeat it at least once, better twice."
        )
    return notes + ["There is only one condition."] * (len(effects) == 1)


def _modelled(
    rows: pd.DataFrame, names: "pd.Index[Any]", whole: bool, level: float
) -> tuple[dict[str, Floats], bool]:
    """The columns of `effects` for the conditions `names`, and whether these share replicates."""
    images = rows.groupby("image").agg(
        condition=("condition", "first"),
        replicate=("replicate", "first"),
        n=("value", "size"),
        mean=("value", "mean"),
        variance=("value", "var"),
        positive=("positive", "mean"),
    )
    condition, replicate = (
        names.get_indexer(pd.Index(images["condition"])),
        pd.factorize(images["replicate"])[0],
    )
    pairs, sample = np.unique(np.c_[condition, replicate], axis=0, return_inverse=True)
    design, n = Design(sample.ravel(), *pairs.T), images["n"].to_numpy(float)
    means, half = images["mean"].to_numpy(float), 0.5 / np.bincount(condition, n)[condition]
    # Half a spot, or half a positive cell, for each condition keeps one without any finite (Jeffreys' prior).
    quantum = 1.0 if whole else 0.0 if (means > 0).all() else min(np.abs((means * n)[means != 0]).min(), 1.0)
    linear, square = _variance_law(means, images["variance"].to_numpy(float), n, quantum)
    fit = fit_hierarchy(design, means + half * quantum, lambda mean: (linear + square * mean) * mean / n, LOG)
    differences, higher = fit.differences(level)
    differences[:, 0], higher[0] = 0, math.nan
    figures = {"mean": fit.means(level), "ratio": np.exp(differences)}
    if images["positive"].notna().all():
        shares = (images["positive"].to_numpy(float) + half) / (1 + 2 * half)
        figures["positive"] = fit_hierarchy(
            design, shares, lambda share: share * (1 - share) / n, LOGIT
        ).means(level)
    columns = {
        name + end: row for name, three in figures.items() for end, row in zip(_ENDS, three, strict=True)
    }
    return columns | {"probability_higher": higher}, design.is_paired


def _variance_law(means: Floats, variances: Floats, n: Floats, quantum: float) -> tuple[float, float]:
    """`a` and `b`, such that the cells of an image with mean m have the variance `a m + b m**2`."""
    from scipy.optimize import nnls  # slow to import, and every batch would

    known = (n > 1) & (means > 0)
    if not known.any():
        return quantum, 0.0
    mean, root = means[known], np.sqrt(n[known] - 1)
    expected = mean * (mean + np.median(mean))
    for _ in range(3):  # an image's variance is known to within a share of itself
        law = nnls(np.c_[mean, mean**2] * (root / expected)[:, None], variances[known] * root / expected)[0]
        expected = (law[0] + (law[1] + 1e-12) * mean) * mean
    return (law[0] if (means > 0).all() else max(law[0], quantum)), law[1]
