"""The calibration for puncta: each frame's noise, and what a bounded sample shows of the spots."""

from dataclasses import asdict, fields

import numpy as np

from ..compute.arrays import Array, Triple
from ..compute.filters import blur
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..field.tuning import resolve
from ..image.frame import Pixels, prepare_frame
from ..image.noise import noise_sd
from ..image.noise_estimate import estimate_noise, find_saturation
from ..image.sample import SAMPLE_PIXELS, sample_patches
from ..settings import Calibration, CountError, NoiseModel, Settings
from ..settings.puncta import PunctaReference
from .learn import first_search, learn, start_widths
from .model import Optics, Signal
from .probability import Mixture
from .search import CLEAR, Search

Sensor = tuple[NoiseModel, float | None]
"""A frame's noise and saturation."""

# The pixels in a sample and the side of its patches. The larger is for sparse or faint spots.
_PLANE_SAMPLES, _VOLUME_SAMPLES = [(2**17, 128), (2**21, 256)], [(2**18, 64), (2**21, 128)]
_ENOUGH = 3000  # the sum of squared scores that fixes a width to about 3%
_NOISE_TOLERANCE = 0.05  # a smaller change of its SD is not worth a second survey
_GUTTER = 6
_LEAST_WIDTH, _GREATEST_WIDTH = 0.35, 20
_SMOOTHING, _EDGE_COST = 1.4, 5.0  # the first in spot widths


def read_calibration(calibration: Calibration) -> tuple[Optics, Mixture]:
    if calibration.spot_width is None:
        raise ValueError("this calibration was made for regions: it has no spot width")
    if calibration.learned is None:
        return Optics(calibration.spot_width), Mixture(0, 1, 0, 1, 1, 10, 0.3)
    learned = calibration.learned.model_dump(exclude={"kind"})
    mixture = Mixture(*(learned.pop(field.name) for field in fields(Mixture)))
    return Optics(calibration.spot_width, **learned), mixture


def _join(arrays: list[Array], fill: bool) -> Array:
    """One below the other, with mirrored margins between them, or margins of zeros if not `fill`."""
    parts = [(a[:, :_GUTTER][:, ::-1] * fill, a, a[:, -_GUTTER:][:, ::-1] * fill) for a in arrays]
    return np.concatenate([part for three in parts for part in three][1:-1], axis=1)


def _sample(frames: list[Pixels], sensors: list[Sensor], budget: int, side: int) -> Signal:
    """Patches from frames spread over the channel, as one signal with missing pixels between them."""
    size = int(np.prod(frames[0].raw.shape))
    count = min(len(frames), max(budget // size, 3))
    share = size if size <= SAMPLE_PIXELS else budget // count
    signals = [
        Signal.of(prepare_frame(patch, sensors[index][0]), sensors[index][1])
        for index in ((np.arange(count) + 0.5) * len(frames) / count).astype(int)
        for patch in sample_patches(frames[index], share, side)
    ]
    return Signal(
        values=_join([signal.values for signal in signals], True),
        usable=_join([signal.usable for signal in signals], False),
        present=_join([signal.present for signal in signals], False),
        gain=np.float32(np.mean([signal.gain for signal in signals])),
        least_variance=np.float32(np.mean([signal.least_variance for signal in signals])),
        ceiling=min(signal.ceiling for signal in signals),
        correlation=float(np.median([signal.correlation for signal in signals])),
    )


def _survey(
    frames: list[Pixels], sensors: list[Sensor], widths: list[Triple], polarity: str, progress: Progress
) -> Search:
    """A first search of the smallest sample that holds enough spots."""
    total = len(frames) * int(np.prod(frames[0].raw.shape))
    for budget, side in _VOLUME_SAMPLES if len(frames[0].raw) > 1 else _PLANE_SAMPLES:
        search = first_search(_sample(frames, sensors, budget, side), widths, polarity, progress)
        scores = np.minimum(search.sources["score"], 3 * CLEAR)
        if scores @ scores > _ENOUGH or search.signal.values.size >= total:
            break
    return search


def _noise_beneath(search: Search, settings: Settings) -> NoiseModel | None:
    """The noise in the signal's own units, if the sources are dense and bright enough to pass for some."""
    signal = search.signal
    light = signal.values - search.residual
    twists = np.diff(np.diff(light, axis=1), axis=2) / 2
    if settings.noise is not None or np.count_nonzero(np.abs(twists) > 0.5) <= 0.02 * twists.size:
        return None
    # Their light, spread out, keeps the level that their photon noise belongs to.
    smooth = search.background() + blur(light, (0.0, 3.0, 3.0))
    noise = estimate_noise([Pixels(smooth, mask=signal.usable & (signal.values < signal.ceiling))], settings)
    levels = np.array([0, max(np.median(search.sources["amplitude"]), 0)])
    change = (
        noise_sd(levels, noise)
        / noise_sd(levels, signal.noise)
        * np.sqrt(noise.correlation / signal.correlation)
    )
    return noise if np.abs(np.log(change)).max() > _NOISE_TOLERANCE else None


def _in_units(noise: NoiseModel, of: NoiseModel) -> NoiseModel:
    return of.replace(
        sd=of.sd * noise.sd,
        level=of.level + of.sd * noise.level,
        gain=of.sd * noise.gain,
        correlation=noise.correlation,
    )


def calibrate(
    frames: list[Pixels], settings: Settings, spot_width: Triple | None, progress: Progress
) -> list[Calibration]:
    """Each frame's own noise, with one width, background and prior for all, which makes no false trend."""
    if spot_width and not all(_LEAST_WIDTH <= width <= _GREATEST_WIDTH for width in spot_width if width):
        raise ValueError(
            f"spot_width={settings.spot_width}, but it is a Gaussian's SD in pixels, from {_LEAST_WIDTH} to "
            f"{_GREATEST_WIDTH}: for larger objects use kind='regions'"
        )

    def study(frame: Pixels) -> Sensor:
        progress.check()
        patches = sample_patches(frame)
        return estimate_noise(patches, settings), find_saturation(patches)

    sensors = parallel_map(study, frames)
    progress.step(0.3, "Measuring the spots' width")
    widths = [spot_width] if spot_width else start_widths(len(frames[0].raw), frames[0].spacing)
    search = _survey(frames, sensors, widths, settings.polarity, progress)
    if beneath := _noise_beneath(search, settings):
        sensors = [(_in_units(beneath, noise), saturation) for noise, saturation in sensors]
        search = _survey(frames, sensors, widths, settings.polarity, progress)
    optics, mixture = learn(search, spot_width, frames[0].spacing)
    reach = float(np.clip(_SMOOTHING * min(optics.width[1:]), 1.5, 5))
    smoothing, edge_cost = resolve(settings, reach, _EDGE_COST)
    learned = asdict(optics) | asdict(mixture)
    del learned["width"]
    return [
        Calibration(
            noise=noise,
            smoothing=smoothing,
            edge_cost=edge_cost,
            saturation=saturation,
            spot_width=optics.width,
            count_error=CountError(shared_sd=0),
            learned=PunctaReference(**learned),
        )
        for noise, saturation in sensors
    ]
