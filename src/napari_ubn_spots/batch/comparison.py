"""Comparing the conditions of a finished batch, from its tables."""

import re
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from ..analysis.conditions import Comparison, compare_conditions
from ..analysis.figures import caption, save_figure
from ..analysis.grouping import assign_conditions
from ..analysis.methods import methods_paragraph
from ..analysis.recipe import Recipe
from ..compute.atomic import replacing
from ..files.settings import load_settings
from ..files.tables import write_table
from .outputs import COMPARISON, SETTINGS_USED, Outputs

TABLES = {"cells": "cells.csv", "images": "summary.csv", "tracks": "tracks.csv"}
_USUAL_VALUES = ("colocalised", "colocalised_fraction", "count", "diffusion")
_SECTION = re.compile(r'(<section id="comparison">.*?</section>\n)?(?=<main)', re.DOTALL)


def compare_batch(
    output: str | Path,
    *,
    table: str | None = None,
    value: str | None = None,
    channel: int | None = None,
    conditions: str | None = None,
    control: str | None = None,
    **options: Any,
) -> list[Comparison]:
    """Compare each channel's `value` between conditions, and add the answers to the batch's folder and page.

    `table` is a key of `TABLES`: by default the cells if there are any. `conditions` and `control` are by
    default those of the batch's settings. `options` are those of `compare_conditions`.
    """
    folder = Path(output)
    if not (folder / TABLES["images"]).is_file():
        raise ValueError(
            f"{folder} is not a finished batch: it has no summary.csv. Run ubn-spots detect first"
        )
    outputs = Outputs(folder.resolve())
    with outputs.held():
        settings = folder / SETTINGS_USED
        recipe = load_settings(settings, Recipe) if settings.is_file() else None
        images, notes = _images(folder, conditions or (recipe and recipe.conditions) or None)
        if recipe is None or not _is_held(recipe):
            notes.append(
                "Each image was calibrated by itself, so detection may differ between the conditions: "
                "run ubn-spots detect with --conditions."
            )
        rows = _rows(folder, table, images)
        options |= {"control": control or (recipe and recipe.control)}
        if options.get("level") is None:
            options["level"] = (recipe or Recipe()).level
        found = [
            compare_conditions(rows, name, channel=c, **options).with_notes(*notes)
            for name, c in _questions(rows, value, channel)
        ]
        unit = next(iter(images["unit"].dropna()), None) if "unit" in images else None
        given = (folder / TABLES["cells"]).is_file() and recipe is not None and recipe.nuclei is None
        methods = [methods_paragraph(recipe, one, unit=unit, given_cells=given) for one in found]
        place = outputs.claim(COMPARISON)
        _add_to_page(folder, [_save(*pair, place) for pair in zip(found, methods, strict=True)])
    return found


def _is_held(recipe: Recipe) -> bool:
    return any(one.held for one in (recipe, *recipe.channels.values()))


def _read(path: Path) -> pd.DataFrame:
    """One of the batch's own tables, without the apostrophe that keeps a spreadsheet from running a name."""
    rows = pd.read_csv(path, converters={"file": str}, encoding="utf-8-sig", low_memory=False)
    if "file" not in rows:
        raise ValueError(f"{path} is not as the batch wrote it: run ubn-spots detect again")
    return rows.assign(file=rows["file"].astype(str).str.replace(r"^'(?=[=+\-@\t\r])", "", regex=True))


def _images(folder: Path, conditions: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The summary's rows with their conditions, which list those without any cell too."""
    images = assign_conditions(_read(folder / TABLES["images"]), conditions)
    images["condition"] = pd.Categorical(images["condition"], images["condition"].unique())
    failed = images["status"] == "failed"
    notes = [f"{failed.sum():,} images failed, and are left out."] if failed.any() else []
    return images[~failed], notes


def _rows(folder: Path, table: str | None, images: pd.DataFrame) -> pd.DataFrame:
    table = table or ("cells" if (folder / TABLES["cells"]).is_file() else "images")
    if table == "images":
        return images
    if not (folder / TABLES[table]).is_file():
        raise ValueError(f"{folder} has no {TABLES[table]}: the batch was not asked for {table}")
    groups = images.filter(["file", "condition", "replicate"]).drop_duplicates()
    rows = _read(folder / TABLES[table]).drop(columns=["condition", "replicate"], errors="ignore")
    if rows.empty:
        raise ValueError(f"no {table} were found in any image: see {folder / 'index.html'}")
    return rows.merge(groups, on="file")


def _questions(rows: pd.DataFrame, value: str | None, channel: int | None) -> list[tuple[str, int | None]]:
    """Each value with each channel that has it."""
    found: list[tuple[str, int | None]] = []
    for name in [value] if value else [name for name in _USUAL_VALUES if name in rows]:
        there = rows["c"][rows[name].notna()].unique().tolist() if {"c", name} <= set(rows) else []
        found += [(name, int(c)) for c in sorted(there) if channel in (None, c)]
        found += [(name, None)] * (name in rows and "c" not in rows and not channel)
    return found or [(value or "count", channel)]  # whose comparison names what is missing


def _save(comparison: Comparison, methods: str, folder: Path) -> str:
    """Write a comparison's files, and return its part of the page."""
    stem = re.sub(r"\W+", "_", comparison.title).strip("_")
    folder.mkdir(exist_ok=True)
    for suffix in ("svg", "png"):
        save_figure(comparison, folder / f"{stem}.{suffix}")
    write_table(comparison.effects.reset_index(), folder / f"{stem}.csv")
    write_table(comparison.replicates, folder / f"{stem}_replicates.csv")
    with replacing(folder / f"{stem}.txt") as partial:
        partial.write_text(f"{comparison}\n\n{caption(comparison)}\n\n{methods}\n", "utf-8")
    start = f"{COMPARISON}/{quote(stem)}"
    ends = {"SVG": ".svg", "PNG": ".png", "effects": ".csv", "replicates": "_replicates.csv", "text": ".txt"}
    links = ", ".join(f'<a href="{start}{end}">{name}</a>' for name, end in ends.items())
    return (
        f"<h2>{escape(comparison.title.capitalize())}</h2>\n"
        '<div style="display: flex; flex-wrap: wrap; gap: 24px; align-items: start">\n'
        f'<img src="{start}.svg" alt="" style="width: auto; max-width: 100%; height: 420px">\n'
        '<div style="flex: 1; min-width: 300px">\n'
        f'<p style="white-space: pre-wrap">{escape(str(comparison))}</p>\n'
        f"<p>{escape(caption(comparison))}</p>\n<p><b>Methods.</b> {escape(methods)}</p>\n"
        f"<p>{links}</p></div></div>"
    )


def _add_to_page(folder: Path, parts: list[str]) -> None:
    page = folder / "index.html"
    if page.is_file():
        section = "\n".join(['<section id="comparison">', *parts, "<h2>Images</h2>", "</section>\n"])
        with replacing(page) as partial:
            partial.write_text(_SECTION.sub(lambda _: section, page.read_text("utf-8"), count=1), "utf-8")
