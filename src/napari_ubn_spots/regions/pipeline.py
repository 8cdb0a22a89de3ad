"""Spots with an outline, such as nuclei or cells: the stages of one frame, in order."""

import numpy as np
from scipy.special import expit

from ..compute.arrays import Columns, Floats, Labels
from ..compute.labels import look_up, relabel
from ..compute.parallel import both, pixelwise
from ..compute.progress import Progress
from ..compute.runs import Runs
from ..field.fit import fit_field
from ..field.intervals import marginals, quantile_images
from ..field.rims import side_probability
from ..image.frame import Frame
from ..result import FrameResult
from ..settings import Calibration, Settings
from ..settings.regions import RegionReference
from .calibration import SIGNS
from .candidates import find_candidates
from .flat import overwrite_flat_spots
from .measure import measure_regions, size_variance
from .rivals import other_readings
from .score import Scorers, candidate_probability

_LEAST_PROBABILITY = 0.02  # below this a candidate is not worth a row
_LEAST_SCORE = 3.0  # a measured contrast of fewer standard errors casts doubt, whatever the reading was like


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    fitted = 0.25 if settings.engine == "builtin" else 0.95
    field, rest = fit_field(frame, calibration, settings, progress.part(0, fitted)), progress.part(fitted, 1)
    posterior = marginals(frame, field, calibration, rest.part(0, 0.15))
    del field

    rest.step(0.15, "Finding the spots")
    reference, scorers = calibration.learned, Scorers.shipped()
    assert isinstance(reference, RegionReference)
    found = find_candidates(frame, posterior, reference, SIGNS[settings.polarity], scorers.readings, rest)
    probability = np.append(0, candidate_probability(found.features, scorers.candidates))

    rest.step(0.65, "Outlining the spots")
    outlines = found.outlined(frame, expit(scorers.heights.log_odds(found.features)))
    overwrite_flat_spots(frame, posterior, outlines, found.levels, probability > 0.5)
    labels = pixelwise(lambda zone, odds: zone * (odds > 0), outlines.zones, outlines.odds)
    kept = (probability >= _LEAST_PROBABILITY) & (Runs(labels, outlines.runs.count).sizes > 0)
    labels, inside = relabel(labels, kept), side_probability(outlines.odds)
    variance = size_variance(outlines.runs, inside, found.levels.glow)[kept]
    pixelwise(np.multiply, inside, look_up(probability * kept, outlines.zones), out=inside)
    scored, choice = found.scored, found.choice
    del found, outlines

    rest.step(0.85, "Measuring the spots")
    table, images = both(
        lambda: measure_regions(frame, labels, calibration, settings.level, probability[kept], variance),
        lambda: quantile_images(frame, posterior, settings.level),
        8 * frame.values.size,
    )
    trust = np.where(table["probability"] > 0.5, np.fmin(table["score"] / _LEAST_SCORE, 1) ** 2, 1)
    table["probability"] = table["probability"] * trust
    if (trust < 1).any():
        inside *= look_up(np.append(1, trust), labels)
    table |= other_readings(scored, choice, np.flatnonzero(kept[1:]), table)
    return FrameResult(images | {"probability": inside}, labels, table)


def remeasure(
    frame: Frame, labels: Labels, centres: Floats, calibration: Calibration, level: float
) -> Columns:
    table = measure_regions(frame, labels, calibration, level)
    return table | {"other_probability": np.zeros(len(table["size"]))}
