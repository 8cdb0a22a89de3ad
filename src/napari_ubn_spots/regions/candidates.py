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
from .octaves import field_octaves
from .outline import Levels, Outlines, draw_outlines, measure_levels, outline_rule
from .overview import Overview
from .score import score_readings
from .zones import Zones, paint_zones

_CLEAR = 10.0  # noise SDs; among objects this strong, an outline needs little smoothing


@dataclass(frozen=True)
class Candidates:
    """The readings that were chosen. Row k of `features` is of label k + 1 in the zones."""

    scored: Scored
    choice: Choice
    zones: Zones
    runs: Runs
    levels: Levels
    features: Columns
    reference: RegionReference

    def outlined(self, frame: Frame, share: Floats, taper: Floats) -> Outlines:
        """With each outline at a `share` of its contrast, and higher at its top and bottom by `taper`."""
        unit = np.append(1, 2 ** self.features["octave"])
        rules = outline_rule(
            self.levels, np.append(0.5, share), np.append(0, taper), unit, frame.noise.correlation
        )
        rounds = 1 if self.reference.contrast > _CLEAR * frame.independent_sd else 3
        return draw_outlines(frame, self.zones, self.runs, self.levels, rules, rounds)


def find_candidates(
    frame: Frame,
    posterior: Posterior,
    reference: RegionReference,
    each_sign: list[Overview],
    scorer: Scorer,
    progress: Progress,
) -> Candidates:
    """`each_sign` has an overview for each polarity that is sought. It is emptied, to free the memory."""
    fine = [field_octaves(frame, posterior, overview.octaves[0]) for overview in each_sign]
    scored = score_readings(zip(each_sign, fine, strict=True), reference, scorer, progress)
    smooth, half = fine[0][0].smooth, fine[0][1]
    del fine, each_sign[:]
    choice = choose(scored)
    features = take_rows(scored.features, scored.rows[choice.chosen])
    zones = paint_zones(scored, choice.chosen, frame)
    runs = Runs(zones.labels, len(choice.chosen))
    levels = measure_levels(frame, posterior, smooth, half, zones, runs, np.append(1, features["sign"]))
    of_zones = {
        "rim_level": np.arcsinh(2 * levels.rim),
        "glow": np.arcsinh(8 * levels.glow),
        "core_texture": np.log(levels.texture / levels.contrast + 0.01),
        "depth": np.log(levels.thickness),
        "core_evidence": np.log(levels.contrast * np.sqrt(levels.size + 1) / frame.independent_sd).clip(
            0, 4.5
        ),
        "darkest": np.arcsinh((levels.contrast - levels.darkest) / frame.independent_sd / 3),
        "core_certainty": np.log(levels.contrast / levels.sd[0]).clip(max=6),
        "rim_doubt": np.log(levels.sd[1] / levels.sd[0]),
        "core_edges": np.log(levels.jump[0] / levels.contrast + 0.01),
        "rim_edges": np.log(levels.jump[1] / levels.contrast + 0.01),
    }
    features |= {name: values[1:] for name, values in of_zones.items()} | choice.rivalry
    features["core_contrast"] = np.log(levels.contrast[1:]) - features["contrast"]
    return Candidates(scored, choice, zones, runs, levels, features, reference)
