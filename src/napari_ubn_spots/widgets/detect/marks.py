"""What the user or another widget has put on a result's layer: features and colours, spot by spot."""

from typing import Any

import numpy as np
import pandas as pd

_COLOURED = ("face_color", "border_color")


class Marks:
    """Remembers them by label, so that they return with a spot that a threshold had dropped."""

    def __init__(self) -> None:
        self._features = pd.DataFrame()
        self._colours: dict[str, pd.DataFrame] = {}

    def collect(self, layer: Any, own_columns: set[str]) -> None:
        if "label" not in layer.features:
            return
        labels = pd.Index(layer.features["label"], name="label")
        theirs = layer.features.drop(columns=list(own_columns), errors="ignore")
        self._features = _updated(self._features, theirs.set_axis(labels))
        for name in _COLOURED:
            if getattr(layer, f"{name}_mode", None) == "direct":
                colours = getattr(layer, name)
                if name in self._colours or (colours != colours[:1]).any():
                    self._colours[name] = _updated(self._colours.get(name), pd.DataFrame(colours, labels))

    def restore(self, layer: Any, table: pd.DataFrame) -> None:
        """Make `table`, with the collected marks, the features of a layer that now shows its rows."""
        marked = len(self._features.columns) > 0
        layer.features = table.join(self._features, on="label") if marked else table.copy()
        for name, known in self._colours.items():
            if len(table) and getattr(layer, f"{name}_mode") == "direct":
                colours = known.reindex(table["label"]).to_numpy()
                setattr(layer, name, np.where(np.isnan(colours), known.mode().iloc[0], colours))


def _updated(old: pd.DataFrame | None, new: pd.DataFrame) -> pd.DataFrame:
    new = new[~new.index.duplicated()]
    if old is None or old.empty:
        return new
    return pd.concat([old[~old.index.isin(new.index)], new])[new.columns]
