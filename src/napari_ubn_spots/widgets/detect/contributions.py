"""napari's reader and writer for saved results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...files.results import is_result, load_result, save_result
from ...result import SpotResult
from ...review.session import Review
from ...samples import LayerData
from .layers import LINK, ROLE, Link, input_layer, result_layers, take_edits


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    paths = path if isinstance(path, list) else [path]
    return read_results if all(is_result(_store(one)) for one in paths) else None


def _store(path: str | Path) -> Path:
    """A reader that took folders would be offered every folder, so ours is opened by its `zarr.json`."""
    return Path(path).parent if Path(path).name == "zarr.json" else Path(path)


def read_results(path: str | Path | list[str]) -> list[LayerData]:
    layers = []
    for one in path if isinstance(path, list) else [path]:
        link = Link(Review(load_result(_store(one))))
        link.amend(name=link.result.name or _store(one).stem.removesuffix(".ome"))
        layers += layers_of(link)
    return layers


def layers_of(link: Link) -> list[LayerData]:
    """All layers of a saved result, with its image if it has one."""
    return ([] if link.result.image is None else [input_layer(link)]) + list(result_layers(link).values())


def write_result(path: str, layers: list[LayerData]) -> list[str]:
    """Save the result that the layers belong to, with any edits made to them while the dock was closed."""
    try:
        link, result = _result_of(layers)
        save_result(result, path)
        link.saved_revision = link.review.revision
    except ValueError as error:  # which napari would swallow, and report as a missing writer
        raise RuntimeError(str(error)) from error
    return [path]


def _result_of(layers: list[LayerData]) -> tuple[Link, SpotResult]:
    own = [(data, options) for data, options, _ in layers if _is_own(options)]
    links = {options["metadata"][LINK] for _, options in own}
    if len(links) != 1:
        raise ValueError(f"select the layers of one result of Detect spots, not of {len(links)}")
    link = links.pop()
    snapshot = Link(Review(link.result))
    contents = {options["metadata"][ROLE]: (data, options.get("features")) for data, options in own}
    take_edits(snapshot, contents)
    return link, snapshot.result


def _is_own(options: dict[str, Any]) -> bool:
    """Whether a layer's options are those of a result's layer, and not of a duplicate."""
    link = options["metadata"].get(LINK)
    if not isinstance(link, Link):
        return False
    owner = link.owners.get(options["metadata"][ROLE])
    return owner is None or getattr(owner(), "name", None) == options["name"]
