"""What the sensor did to each frame of a channel: its noise, and where it clips."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..compute.parallel import parallel_map
from ..compute.processes import share_with_processes, suits_processes
from ..compute.progress import Progress
from ..settings import NoiseModel, Settings
from .frame import Pixels
from .noise_estimate import estimate_noise, find_saturation
from .sample import sample_patches


class Sensor(NamedTuple):
    noise: NoiseModel
    saturation: float | None


def _study(settings: Settings, within_cells: bool, frame: Pixels) -> Sensor:
    patches = sample_patches(frame)
    return Sensor(estimate_noise(patches, settings, within_cells), find_saturation(patches))


def study_sensors(
    frames: list[Pixels], settings: Settings, progress: Progress, within_cells: bool = False
) -> list[Sensor]:
    """From a bounded sample of each frame. `within_cells` is as in `estimate_noise`."""
    study, sensors = partial(_study, settings, within_cells), {}

    def keep(at: int, sensor: Sensor) -> None:
        progress.check()
        sensors[at] = sensor

    first = frames[0].raw
    if isinstance(first, np.ndarray) and suits_processes(len(frames), first.size):
        share_with_processes(study, frames, keep)
    else:
        parallel_map(lambda at: keep(at, study(frames[at])), range(len(frames)))
    return [sensors[at] for at in range(len(frames))]
