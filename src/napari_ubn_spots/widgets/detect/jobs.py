"""What the dock does in the background."""

import weakref
from typing import Any

import numpy as np
import pint
from napari.layers import Labels

from ...compute.arrays import Box
from ...compute.progress import Progress
from ...detect.array import detect_spots
from ...detect.compiling import compile_kernels
from ...image.layout import FrameIndex
from ...result import SpotResult
from ...review.preview import Preview, Previewer
from ...review.session import Review
from ...samples import LayerData
from ..common.placement import Placement
from .layers import Link, label_colours, result_layers
from .source import Source


def load_units() -> None:
    """Call on the main thread before a job builds a layer: pint loads its units lazily, and not safely."""
    pint.get_application_registry().parse_units("pixel")


def _compile_labels() -> None:
    """napari compiles kernels for its first Labels layer, which would stall the window."""
    Labels(np.zeros((2, 2), np.int32), colormap=label_colours())


def warm_up(progress: Progress) -> None:
    """Compile the kernels, or load them from the disk."""
    compile_kernels(progress)
    _compile_labels()


def preview(previewer: Previewer, index: FrameIndex, box: Box, progress: Progress) -> Preview:
    compile_kernels(progress, [previewer.settings.kind])
    return previewer.preview(index, box, progress)


def fit(
    source: Source, mask: Any, placement: Placement, progress: Progress
) -> tuple[Link, dict[str, LayerData]]:
    """Detect the spots, and prepare all that their layers need."""
    compile_kernels(progress, [source.settings.kind])
    result = detect_spots(source.data, source.settings, mask=mask, progress=progress.part(0, 0.97))
    progress.step(0.97, "Preparing the layers")
    return prepare(result, source, placement)


def prepare(
    result: SpotResult, source: Source, placement: Placement | None = None
) -> tuple[Link, dict[str, LayerData]]:
    """What `ViewerResults.show` takes, for a result that was fitted to `source`."""
    where = placement or source.placement
    known = result.replace(name=source.name, unit=source.unit, source=source.origin.path, placement=where)
    link = Link(Review(known), weakref.ref(source.layer), source)
    _ = link.result.summary
    _compile_labels()
    return link, result_layers(link)
