"""The pictures of a colocalisation and of a comparison, for the dock and for files."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..compute.arrays import Floats
from ..compute.atomic import replacing
from .colocalisation import Colocalisation
from .conditions import Comparison, with_interval

_PAIR_COLOR = "#e69f00"
_REPLICATE_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")  # Okabe and Ito's
_MOST_DOTS = 1500  # for each condition


def draw_distances(axes: Axes, pairs: Colocalisation) -> None:
    """Draw the pairs found at each distance over those that chance would give."""
    rows = pairs.distances
    if len(rows):
        step = 2 * rows["distance"].iloc[0]
        axes.bar(rows["distance"], rows["pairs"], step, color=_PAIR_COLOR, label="found")
        axes.plot(rows["distance"], rows["chance"], color="gray", lw=2, label="by chance")
        axes.set_xlabel(
            f"distance{f' ({pairs.unit})' if pairs.unit else ''}, shift removed", parse_math=False
        )
        axes.set_ylabel("pairs")
        axes.margins(x=0)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    else:
        axes.bar(["found", "by chance"], [pairs.near, pairs.near_by_chance], color=[_PAIR_COLOR, "gray"])
        axes.set_ylabel("spots on regions")
    axes.spines[["top", "right"]].set_visible(False)


def draw_conditions(axes: Axes, comparison: Comparison, ink: str = "black") -> None:
    """Draw cells as dots, replicates' means as rings, and each condition's mean with its interval."""
    effects, labels = comparison.effects, []
    replicates = comparison.replicates
    names = pd.Index(replicates["replicate"].unique())
    palette = _REPLICATE_COLORS if len(names) <= len(_REPLICATE_COLORS) else colormaps["tab20"](range(20))
    for place, (name, row) in enumerate(effects.iterrows()):
        own, values = (table[table["condition"] == name] for table in (replicates, comparison.rows))
        if len(values) > len(own):
            dots = values["value"].sample(min(len(values), _MOST_DOTS), random_state=0).to_numpy(float)
            size = float(np.clip(1500 / len(dots), 2, 10))
            axes.scatter(place - 0.08 + 0.27 * _swarm(dots), dots, size, "0.62", alpha=0.6, linewidths=0)
        shades = names.get_indexer(pd.Index(own["replicate"])) * comparison.is_paired
        in_a_row = (np.arange(len(own)) - (len(own) - 1) / 2) / 2.5
        across = 0.18 * (in_a_row if len(own) <= 6 else _swarm(own["mean"].to_numpy(float)))
        colors = [palette[shade % len(palette)] for shade in shades]
        axes.scatter(
            place - 0.08 + across, own["mean"], 30, colors, edgecolors="white", linewidths=0.6, zorder=3
        )
        axes.plot([place + 0.3] * 2, [row["mean_lower"], row["mean_upper"]], color=ink, lw=1.4)
        axes.plot([place + 0.25, place + 0.35], [row["mean"]] * 2, color=ink, lw=2)
        if name != comparison.control and math.isfinite(row["ratio_upper"]):
            text = "\N{MULTIPLICATION SIGN}" + with_interval(row, "ratio").replace(" (", "\n(")
            axes.text(place, 1.01, text, transform=axes.get_xaxis_transform(), ha="center", size=7, color=ink)
        labels.append("\n".join([str(name), *comparison.sizes(name)]))
    axes.set_xticks(range(len(effects)), labels, parse_math=False)
    axes.set_xlim(-0.55, len(effects) - 0.45)
    # A vague interval runs off the top, and does not flatten the data.
    top = min(axes.get_ylim()[1], 2 * comparison.rows["value"].max() or 1)
    axes.set_ylim(min(comparison.rows["value"].min(), 0) - 0.02 * top, top)
    axes.set_ylabel(comparison.title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def _swarm(values: Floats) -> Floats:
    """Offsets from -1 to 1 that spread values widest where they are commonest."""
    if not len(values):
        return values
    levels, band = np.unique(values, return_inverse=True)
    if len(levels) > 60 or len(levels) > len(values) / 2:
        band = np.digitize(values, np.histogram_bin_edges(values, min(30, len(values)))[1:-1])
    counts, rank = np.bincount(band), pd.Series(band).groupby(band).cumcount().to_numpy()
    return np.asarray((2 * rank - counts[band] + 1) / max(counts.max() - 1, 2))


def caption(comparison: Comparison) -> str:
    """What the marks of `draw_conditions` mean."""
    rows, sizes = comparison.rows, comparison.effects["rows"]
    dots = f"Grey dots are {comparison.row_name}s" + f" (at most {_MOST_DOTS:,} of each condition)" * bool(
        sizes.max() > _MOST_DOTS
    )
    marks = (
        f"{dots}, and coloured dots the means of replicates."
        if len(rows) > len(comparison.replicates)
        else f"Dots are {comparison.row_name}s."
    )
    return (
        f"{marks} Bars show each condition's mean with its {100 * comparison.level:g}% credible interval. "
        f"Above them is the ratio to {comparison.control}, with its interval."
    )


def save_figure(found: Comparison | Colocalisation, path: str | Path) -> None:
    """Write the picture in the format that the suffix names, such as PNG, PDF or SVG. Text stays text."""
    with rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "", "pdf.fonttype": 42}):
        if isinstance(found, Comparison):
            longest = max(len(str(name)) for name in found.effects.index)
            width = 0.7 + max(1.15, 0.07 * longest) * len(found.effects)
            figure = Figure((min(width, 100), 3.2), layout="constrained")
            draw_conditions(figure.add_subplot(), found)
        else:
            figure = Figure((3.4, 2.6), layout="constrained")
            draw_distances(figure.add_subplot(), found)
        with replacing(Path(path)) as partial:
            figure.savefig(partial, format=Path(path).suffix[1:] or "png", dpi=300)
