"""One calibration for all images of a batch, so that detection makes no difference between them."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from ..compute.atomic import replacing
from ..compute.progress import Progress
from ..detect.array import learn_settings
from ..files.images import read_image
from ..image.layout import Layout, read_layout
from ..image.lazy import as_array
from ..settings import Calibration, Record, Settings, fit_settings
from .outputs import Outputs
from .plan import Item, digest

_MOST_IMAGES = 16


class _Learned(Record):
    settings: str
    """A hash of those that it was learned under."""
    sample: frozenset[str]
    """The fingerprints of the images that it was learned from."""
    held: dict[int, Calibration] | None


def with_one_calibration(items: list[Item], outputs: Outputs, progress: Progress) -> list[Item]:
    """`items`, whose detections hold what a sample of them gave, unless their settings hold one already."""
    names = list(
        dict.fromkeys(name for item in items for name, one in item.detections.items() if not one.given.held)
    )
    learned = {}
    for done, name in enumerate(names):
        having = [item for item in items if name in item.detections]
        learned[name] = _learned(
            name, having, outputs, progress.part(done / len(names), (done + 1) / len(names))
        )
    return [
        replace(
            item,
            detections={
                name: replace(one, learned=learned.get(name)) for name, one in item.detections.items()
            },
        )
        for item in items
    ]


def _learned(
    name: str, items: list[Item], outputs: Outputs, progress: Progress
) -> dict[int, Calibration] | None:
    """What an earlier run learned stays while its sample does, so that adding images refits nothing."""
    forms = [_form(item.detections[name].layout) for item in items]
    usual = Counter(forms).most_common(1)[0][0]
    alike = [item for item, form in zip(items, forms, strict=True) if form == usual]
    settings, path = alike[0].detections[name].given, outputs.records / f".learned-{name}.json"
    key = digest(fit_settings(settings).model_dump_json())
    with suppress(OSError, ValueError):
        earlier = _Learned.model_validate_json(path.read_bytes())
        if earlier.settings == key and earlier.sample <= {item.fingerprint for item in items}:
            return earlier.held
    sample = [alike[at] for at in np.unique(np.linspace(0, len(alike) - 1, _MOST_IMAGES).round().astype(int))]
    progress.step(0, "Learning from a sample of the images")
    try:
        held = _learn_from(sample, name, settings, progress)
    except ValueError:
        sample = [item for item in sample if _can_learn_from(item, name, settings, progress.silent())]
        if not sample:
            raise
        held = _learn_from(sample, name, settings, progress)
    record = _Learned(settings=key, sample=frozenset(item.fingerprint for item in sample), held=held)
    with replacing(path) as partial:
        partial.write_text(record.model_dump_json(), "utf-8")
    return held


def _learn_from(
    sample: list[Item], name: str, settings: Settings, progress: Progress
) -> dict[int, Calibration] | None:
    return learn_settings([_usable_pixels(item, name) for item in sample], settings, progress).held


def _can_learn_from(item: Item, name: str, settings: Settings, progress: Progress) -> bool:
    """An image whose pixels are damaged must not stop the others. It is named when its own fit fails."""
    try:
        _learn_from([item], name, settings, progress)
    except ValueError:
        return False
    return True


def _form(layout: Layout) -> tuple[Any, ...]:
    return layout.axes, layout.length("C"), layout.length("Z") > 1


def _usable_pixels(item: Item, name: str) -> Any:
    """The image, with NaN outside its mask."""
    image = read_image(item.source.path, item.series or 0).data
    mask = item.source.read_masks(item.series or 0).get("mask")
    if mask is None:
        return image
    layout = read_layout(image.shape, item.detections[name].given.replace(channel=None))
    used = layout.fit_to_result(as_array(mask) != 0, "mask")
    used = used[tuple(None if axis == "S" else slice(None) for axis in layout.axes)]
    return da.where(used, image, np.float32(np.nan))
