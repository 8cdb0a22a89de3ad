"""The article's simulated data set, for File > Open Sample."""

from pathlib import Path
from typing import Any

import pandas as pd


def article_table() -> pd.DataFrame:
    """Columns x, y and outlier: 96 points about the line 1 + 0.8 x with SD 1.2, then 4 outliers."""
    return pd.read_csv(Path(__file__).with_name("published_example.csv"))


def article_points() -> list[tuple[Any, dict[str, Any], str]]:
    table = article_table()
    options = {
        "name": "points with outliers",
        "size": 0.4,
        "features": {"true_outlier": table["outlier"] == 1},
    }
    return [(table[["y", "x"]].to_numpy(), options, "points")]
