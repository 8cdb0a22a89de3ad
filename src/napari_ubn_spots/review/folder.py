"""The results in a batch's output folder, to teach on."""

from pathlib import Path

import numpy as np

from ..compute.progress import Progress
from ..files.results import is_result, load_result, read_manifest
from ..result import SpotResult
from ..settings import Settings

_MOST = 24  # images; twenty questions cannot visit more


def results_in_folder(folder: Path, wanted: Settings, progress: Progress) -> list[SpotResult]:
    """Results from all over a folder, with lazy images. Of several sorts, that nearest to `wanted`."""
    paths = _find(folder / "results" if (folder / "results").is_dir() else folder)
    if not paths:
        raise ValueError(f"{folder} holds no results: choose the output folder of ubn-spots detect")
    sorts: dict[tuple[str, int | None], list[Path]] = {}
    for done, path in enumerate(paths):
        progress.step(done / len(paths), "Reading the folder")
        settings = read_manifest(path).settings
        sorts.setdefault((settings.kind, settings.channel), []).append(path)
    paths = sorts[max(sorts, key=lambda sort: (sort[0] == wanted.kind, sort[1] == wanted.channel))]
    spread = np.linspace(0, len(paths) - 1, min(len(paths), _MOST)).round().astype(int)
    results = [(load_result(paths[at], lazy=True), paths[at].stem) for at in spread]
    return [result.replace(name=result.name or stem) for result, stem in results]


def _find(path: Path) -> list[Path]:
    if is_result(path):
        return [path]
    inside = sorted(path.iterdir()) if path.is_dir() and path.suffix != ".zarr" else []
    return [found for one in inside if not one.name.startswith(".") for found in _find(one)]
