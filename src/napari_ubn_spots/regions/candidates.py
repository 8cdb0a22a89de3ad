"""From the posterior to candidates with all their features: the stages propose, describe and score."""

from dataclasses import dataclass

import numpy as np

from ..compute.arrays import Columns, Floats
from ..compute.progress import Progress
from ..compute.runs import Runs
from ..field.intervals import Posterior
from ..image.frame import Frame
from ..result.rows import take_rows
from ..scoring.scorer import Scorer
from ..settings.regions import RegionReference
from .choose import Choice, Scored, choose
from .octaves import build_octaves
from .outline import Levels, Outlines, draw_outlines, measure_levels, outline_rule
from .score import score_readings
from .zones import Zones, paint_zones


@dataclass(frozen=True)
class Candidates:
    """The readings that were chosen. Row k of `features` is of label k + 1 in the zones."""

    scored: Scored
    choice: Choice
    zones: Zones
    runs: Runs
    levels: Levels
    features: Columns

    def outlined(self, frame: Frame, share: Floats) -> Outlines:
        """With each outline at a `share` of its contrast."""
        unit = np.append(1, 2 ** self.features["octave"])
        rules = outline_rule(self.levels, np.append(0.5, share), unit, frame.noise.correlation)
        return draw_outlines(frame, self.zones, self.runs, self.levels, rules)


def find_candidates(
    frame: Frame,
    posterior: Posterior,
    reference: RegionReference,
    signs: tuple[int, ...],
    scorer: Scorer,
    progress: Progress,
) -> Candidates:
    each_sign = [build_octaves(frame, posterior, sign) for sign in signs]
    scored = score_readings(each_sign, reference, frame.noise, scorer, progress)
    choice = choose(scored, frame.values.shape)
    features, zones = take_rows(scored.features, choice.chosen), paint_zones(scored, choice.chosen, frame)
    runs = Runs(zones.labels, len(choice.chosen))
    levels = measure_levels(frame, each_sign[0], zones, runs, np.append(1, features["sign"]))
    of_zones = {
        "rim_level": np.arcsinh(2 * levels.rim),
        "glow": np.arcsinh(8 * levels.glow),
        "core_texture": np.log(levels.texture / levels.contrast + 0.01),
        "thickness": np.log(levels.thickness),
    }
    features |= {name: values[1:] for name, values in of_zones.items()} | choice.rivalry
    features["core_contrast"] = np.log(levels.contrast[1:]) - features["contrast"]
    return Candidates(scored, choice, zones, runs, levels, features)
