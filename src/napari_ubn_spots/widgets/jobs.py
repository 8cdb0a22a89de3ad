"""What the dock does in the background."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Labels

from .. import detect
from ..progress import Progress
from ..review.session import Review
from ..samples import LayerData
from .layers import Link, result_layers
from .placement import Placement
from .source import Source


def warm_up(progress: Progress) -> None:
    """Compile the kernels, and those with which napari would stall at its first Labels layer."""
    Labels(np.zeros((2, 2), np.int32))
    detect.warm_up(progress)


def fit(
    source: Source, mask: Any, placement: Placement, progress: Progress
) -> tuple[Link, dict[str, LayerData]]:
    """Detect the spots, and prepare all that their layers need."""
    result = detect.detect_spots(source.data, source.settings, mask=mask, progress=progress.part(0, 0.97))
    progress.step(0.97, "Preparing the layers")
    known: dict[str, Any] = {
        "name": source.name,
        "unit": source.unit,
        "source": source.origin.path,
        "placement": placement,
    }
    link = Link(Review(replace(result, **known)), source=source)
    _ = link.result.summary
    Labels(np.zeros((2, 2), np.int32))
    return link, result_layers(link)
