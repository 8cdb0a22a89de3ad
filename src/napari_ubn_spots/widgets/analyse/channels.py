"""The channels of what the viewer shows: those of one layer, or layers of one image side by side."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image

from ...settings import Settings
from ..common.placement import placement_of
from ..detect.layer_sync import ResultLayers
from ..detect.layers import users_layers
from ..detect.results import ViewerResults
from ..detect.source import Origin, Source, origin_of, read_source

_COLOURS = ("red", "green", "blue")
_OF_THE_SOURCE = ("axes", "spacing", "frame_interval", "channel")
_arrivals: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


@dataclass(frozen=True)
class Channel:
    name: str
    source: Source

    def under(self, settings: Settings) -> Source:
        """What to fit with `settings`, but with the layer's own axes and pixel size."""
        own = {name: getattr(self.source.settings, name) for name in _OF_THE_SOURCE}
        held = (settings.held or {}).get(settings.channel or 0)
        if own["channel"] is None and held:  # a layer's only channel is 0
            own["held"] = {0: held}
        return replace(self.source, settings=settings.replace(**own))

    def shown_in(self, results: ViewerResults) -> ResultLayers | None:
        """The viewer's latest result for the whole of this channel."""
        for shown in results.made_from(self.source.layer):
            layout, wanted = shown.result.layout, self.source.layout
            if (layout.channel, layout.axes, layout.shape) == (wanted.channel, wanted.axes, wanted.shape):
                return shown
        return None


def read_channels(viewer: Any, layer: Any, typed: Settings) -> dict[int, Channel]:
    """The channels of the image that `layer` shows, by their numbers. `typed` has axes and a pixel size."""
    origin = origin_of(layer)
    source = read_source(layer, origin, typed)
    layout = source.layout
    if "S" in layout.axes or layout.length("C") > 1:
        names = dict(enumerate(_COLOURS if "S" in layout.axes else origin.channel_names))
        return {
            c: Channel(names.get(c, ""), replace(source, settings=source.settings.replace(channel=c)))
            for c in range(3 if "S" in layout.axes else layout.length("C"))
        }
    images = [other for _, other in users_layers(viewer, Image)]
    for other in images:  # so that dragging a layer does not renumber the channels
        _arrivals.setdefault(other, max(_arrivals.values(), default=0) + 1)
    alike = sorted((other for other in images if _lies_on(other, layer)), key=_arrivals.__getitem__)
    origins = [origin if other is layer else origin_of(other) for other in alike]
    found = [(one, own) for one, own in zip(alike, origins, strict=True) if _same_image(own, origin)]
    numbers = [own.channel for _, own in found]
    known = None not in numbers and len(set(numbers)) == len(numbers)
    channels = {
        (numbers[place] or 0) if known else place: Channel(one.name, read_source(one, own, typed))
        for place, (one, own) in enumerate(found)
    }
    return dict(sorted(channels.items()))


def _lies_on(other: Any, layer: Any) -> bool:
    same_shape = other.rgb == layer.rgb and tuple(other.data.shape) == tuple(layer.data.shape)
    return same_shape and all(
        np.allclose(placement_of(other)[name], placement_of(layer)[name]) for name in ("scale", "translate")
    )


def _same_image(own: Origin, origin: Origin) -> bool:
    """Channels may come from a file each, but those of two files with several are two images."""
    split = any(one.channel is not None or one.series is not None for one in (own, origin))
    return (own.path, own.series) == (origin.path, origin.series) or not split
