"""Spots with an outline, such as nuclei or cells: the stages of one frame, in order."""

import numpy as np
from scipy.special import expit, logit

from ..compute.arrays import Columns, Floats, Labels
from ..compute.labels import look_up, relabel
from ..compute.parallel import both, pixelwise
from ..compute.progress import Progress
from ..field.fit import fit_field
from ..field.intervals import Posterior, marginals, quantile_images
from ..field.rims import side_probability
from ..image.frame import Frame
from ..result import FrameResult
from ..settings import Calibration, Settings
from ..settings.regions import RegionReference
from .calibration import SIGNS
from .candidates import find_candidates
from .flat import overwrite_flat_spots
from .measure import measure_regions, size_variance
from .overview import overviews
from .rivals import other_readings
from .score import Scorers, log_odds

LEAST_PROBABILITY = 0.02  # below this a candidate is not worth a row
_HOPELESS = logit(LEAST_PROBABILITY) - 1.5


def find(frame: Frame, calibration: Calibration, settings: Settings, progress: Progress) -> FrameResult:
    fitted = 0.25 if settings.engine == "builtin" else 0.95
    rest = progress.part(fitted, 1)

    def fit() -> Posterior:
        field = fit_field(frame, calibration, settings, progress.part(0, fitted))
        return marginals(frame, field, calibration, rest.part(0, 0.15))

    signs, work = SIGNS[settings.polarity], 0 if frame.surveyed else 32 * frame.values.size
    posterior, each_sign = both(fit, lambda: overviews(frame, signs), work)

    rest.step(0.15, "Finding the spots")
    reference, scorers = calibration.learned, Scorers.shipped()
    assert isinstance(reference, RegionReference)
    found = find_candidates(frame, posterior, reference, each_sign, scorers.readings, rest)
    probability = np.append(0, expit(log_odds(scorers.candidates, found.features, _HOPELESS)))

    rest.step(0.65, "Outlining the spots")
    is_stack = len(frame.values) > 1
    share = expit(log_odds(scorers.heights, found.features, -np.inf))
    taper = expit(log_odds(scorers.tapers, found.features, -np.inf)) if is_stack else 0 * share
    outlines = found.outlined(frame, share, taper)
    overwrite_flat_spots(frame, posterior, outlines, found.levels, probability > 0.5)
    scored, choice, glow = found.scored, found.choice, found.levels.glow
    del found
    kept = (probability >= LEAST_PROBABILITY) & outlines.runs.any_positive(outlines.odds)
    labels, inside = relabel(outlines.zones, kept), side_probability(outlines.odds)
    pixelwise(lambda label, odds: label * (odds > 0), labels, outlines.odds, out=labels)
    variance = size_variance(outlines.runs, inside, glow)[kept]
    pixelwise(np.multiply, inside, look_up(probability * kept, outlines.zones), out=inside)
    del outlines

    rest.step(0.85, "Measuring the spots")
    table, images = both(
        lambda: measure_regions(frame, labels, calibration, settings.level, probability[kept], variance),
        lambda: quantile_images(frame, posterior, settings.level),
        8 * frame.values.size,
    )
    table |= other_readings(scored, choice, np.flatnonzero(kept[1:]), table)
    return FrameResult(images | {"probability": inside}, labels, table)


def remeasure(
    frame: Frame, labels: Labels, centres: Floats, calibration: Calibration, level: float
) -> Columns:
    table = measure_regions(frame, labels, calibration, level)
    return table | {"other_probability": np.zeros(len(table["size"]))}
