"""Applying a lesson: the features that it weighs, and what it does to probabilities and counts."""

import hashlib
import math
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..compute.arrays import Array, Columns, Floats
from ..settings import CountError, Lesson
from .scorer import WEIGHTS

DEFAULT = "default_probability"
"""The column that keeps the scorer's own probability while a lesson applies."""
_SUREST = 5e-5  # tables round probabilities to four decimals
_SURE = 3.0  # log odds beyond it are drawn in, so that answers can overrule a scorer that is sure
_OWN_ERROR = 0.15  # of the variance that an image's candidates share, the part that no other image tells


def log_odds(probability: Array) -> Floats:
    return np.asarray(logit(np.clip(probability, _SUREST, 1 - _SUREST)))


def _log(ratio: Array) -> Floats:
    return np.asarray(np.log(np.abs(ratio).clip(0.02, 1e5)))


# Each takes a column's values by its name, or the noise's `sd` and `level` in each row's frame.
_FEATURES: dict[str, Callable[[Callable[[str], Array]], Array]] = {
    "log_odds": lambda of: _SURE * np.arcsinh(log_odds(of(DEFAULT)) / _SURE),
    "signal_to_noise": lambda of: _log(of("brightness") / of("sd")),
    "score": lambda of: np.arcsinh(of("score")),
    "size": lambda of: _log(of("size")),
    "relative_brightness": lambda of: _log(of("relative_brightness")),
    "relative_size": lambda of: _log(of("relative_size")),
    "relative_texture": lambda of: _log(of("relative_texture")),
    "background": lambda of: np.arcsinh((of("background") - of("level")) / (3 * of("sd"))),
    "eccentricity": lambda of: of("eccentricity"),
    "solidity": lambda of: of("solidity") - 1,
    "touches_edge": lambda of: of("touches_edge"),
    "dark": lambda of: of("net_intensity") < 0,
}
FEATURES = tuple(_FEATURES)


def lesson_features(table: pd.DataFrame, noise: Columns) -> Floats:
    """A row for each candidate and a column for each of `FEATURES`. What the table lacks is 0."""
    absent = np.full(len(table), np.nan)

    def column(name: str) -> Array:
        if name == DEFAULT:
            return default_probability(table)
        return noise[name] if name in noise else table[name].to_numpy(float) if name in table else absent

    return np.array([np.nan_to_num(feature(column)) for feature in _FEATURES.values()], float).T


def default_probability(table: pd.DataFrame) -> Floats:
    present = table["probability"].to_numpy(float)
    kept = table[DEFAULT].to_numpy(float) if DEFAULT in table else present
    return np.asarray(np.where(np.isnan(kept), present, kept))


def taught_odds(lesson: Lesson, features: Floats) -> Floats:
    """The log odds under a lesson."""
    if unknown := sorted(lesson.weights.keys() - _FEATURES.keys()):
        raise ValueError(f"the lesson weighs {', '.join(unknown)}, which this version lacks: teach it again")
    weights = [lesson.weights.get(name, 0.0) for name in FEATURES]
    return np.asarray(features[:, 0] + lesson.intercept + features @ weights)


def taught_table(table: pd.DataFrame, noise: Columns, lesson: Lesson | None) -> pd.DataFrame:
    """`table` under `lesson`, in place of any earlier one. Spots that the user drew are left alone."""
    default = default_probability(table)
    if lesson is None:
        return table.assign(probability=default).drop(columns=DEFAULT, errors="ignore")
    taught = expit(taught_odds(lesson, lesson_features(table, noise))).round(4)
    return table.assign(probability=np.where(table["manual"], default, taught), **{DEFAULT: default})


def narrowed(error: CountError, lesson: Lesson, hidden: float) -> CountError:
    """Answers tell the user's standard, which is most of the error that an image's candidates share.

    The `hidden` share of spots still counts: a no to their outlines does not deny them.
    """
    left = math.sqrt(_OWN_ERROR * error.shared_sd**2 + lesson.doubt**2)
    return error.model_copy(update={"shared_sd": min(error.shared_sd, left), "hidden_share": hidden})


def hidden_share(table: pd.DataFrame) -> float:
    """For each spot of a taught table, the real ones under outlines that the lesson has made less likely.

    A wrong outline is often another reading of something real, as often as the scorer expects of it.
    One that is far smaller or dimmer than the typical spot hides little.
    """
    if "other_probability" not in table:
        return 0.0
    taught, default = table["probability"].to_numpy(float), default_probability(table)
    rival = np.nan_to_num(table["other_probability"].to_numpy(float)) / np.maximum(1 - default, _SUREST)
    likeness = table[["relative_size", "relative_brightness"]].fillna(0).clip(0, 1).to_numpy().prod(axis=1)
    return float(np.maximum(default - taught, 0) @ (np.minimum(rival, 1) * likeness) / max(taught.sum(), 1))


@cache
def scorer_digest(kind: str) -> str:
    weights = b"".join(path.read_bytes() for path in sorted(WEIGHTS.glob(f"{kind}*.npz")))
    return hashlib.sha256(weights).hexdigest()[:12]


def stale_note(lesson: Lesson | None) -> str:
    """What to tell the user of a lesson that corrects another scorer than the one that is installed."""
    if lesson is None or lesson.scorer in ("", scorer_digest(lesson.kind)):
        return ""
    return "The lesson was taught with another version's scorer. It still applies: check it, or teach again."
