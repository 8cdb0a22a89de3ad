"""napari's reader and writer for saved results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..files.results import is_result, load_result, save_result
from ..review.session import Review
from ..samples import LayerData
from .layers import LINK, ROLE, Link, input_layer, result_layers, take_edits


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    paths = path if isinstance(path, list) else [path]
    return read_results if all(is_result(one) for one in paths) else None


def read_results(path: str | Path | list[str]) -> list[LayerData]:
    layers = []
    for one in path if isinstance(path, list) else [path]:
        link = Link(Review(load_result(one)))
        link.amend(name=link.result.name or Path(one).stem)
        if link.result.image is not None:
            layers.append(input_layer(link))
        layers += result_layers(link).values()
    return layers


def write_result(path: str, layers: list[LayerData]) -> list[str]:
    """Save the result that the layers belong to, with any edits made to them while the dock was closed."""
    links = {options["metadata"].get(LINK) for _, options, _ in layers} - {None}
    if len(links) != 1:
        raise ValueError(f"select the layers of one result of Detect spots, not of {len(links)}")
    link = links.pop()
    snapshot = Link(Review(link.result))
    for data, options, _ in layers:
        if options["metadata"].get(LINK) is link:
            take_edits(snapshot, options["metadata"][ROLE], data, options.get("features"))
    save_result(snapshot.result, path)
    return [path]
