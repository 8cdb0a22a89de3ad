"""The colours that the user has given to a result's points, spot by spot."""

from typing import Any

import numpy as np
import pandas as pd

_COLOURED = ("face_color", "border_color")


class PointColours:
    """Remembers them by label, so that they return with a spot that a threshold had dropped."""

    def __init__(self) -> None:
        self._known: dict[str, pd.DataFrame] = {}

    def collect(self, layer: Any) -> None:
        for name in _COLOURED if "label" in layer.features else ():
            if getattr(layer, f"{name}_mode") != "direct":
                continue
            colours, old = getattr(layer, name), self._known.get(name)
            if old is not None or (colours != colours[:1]).any():
                new = pd.DataFrame(colours, pd.Index(layer.features["label"]))
                new = pd.concat([new.assign(c=np.asarray(layer.features.get("c", 0))), old])
                self._known[name] = new[~new.index.duplicated()]

    def restore(self, layer: Any) -> None:
        """Colour a layer's new rows. A spot not seen before gets the usual colour of its channel."""
        table = layer.features
        for name, known in self._known.items():
            if len(table) and getattr(layer, f"{name}_mode") == "direct":
                channels = np.broadcast_to(table.get("c", 0), len(table))
                usual = known.groupby("c").median().reindex(channels, method="nearest").to_numpy()
                colours = known.drop(columns="c").reindex(table["label"]).to_numpy()
                setattr(layer, name, np.where(np.isnan(colours), usual, colours))
