"""A channel's calibration: held from an earlier fit where there is one, and otherwise learned."""

from ..compute.arrays import Triple
from ..compute.progress import Progress
from ..field.tuning import resolve
from ..image.frame import Pixels
from ..image.layout import Layout
from ..settings import CHOSEN, Calibration, NoiseModel, Settings
from .kinds import kind_of


def calibrate_channel(
    frames: list[Pixels], channel: int, layout: Layout, settings: Settings, progress: Progress
) -> list[Calibration]:
    """A calibration for each of one channel's frames."""
    held = settings.held or {}
    if len(held) == 1 and layout.length("C") == 1:  # the same channel, in a file of its own
        (channel,) = held
    if held and channel not in held:  # the values that the settings show are another channel's
        settings = settings.replace(**dict.fromkeys(CHOSEN))
    width = layout.to_zyx(settings.spot_width, "spot_width", absent=0.0) if settings.spot_width else None
    if channel not in held:
        return kind_of(settings).calibrate(frames, settings, width, progress)
    return completed(_overridden(held[channel], settings, width), frames, settings, progress)


def _overridden(held: Calibration, settings: Settings, width: Triple | None) -> Calibration:
    noise = settings.noise or held.noise
    smoothing, edge_cost = resolve(settings, held.smoothing, held.edge_cost)
    return held.replace(
        noise=noise if isinstance(noise, NoiseModel) else held.noise.replace(sd=noise, gain=0, correlation=1),
        smoothing=smoothing,
        edge_cost=edge_cost,
        spot_width=width or held.spot_width,
    )


def completed(
    calibration: Calibration, frames: list[Pixels], settings: Settings, progress: Progress
) -> list[Calibration]:
    """`calibration` for each frame. What it lacks for this kind of spot is learned from them."""
    width, is_plane = calibration.spot_width, len(frames[0].raw) == 1
    if width and is_plane == bool(width[0]):
        made_for = "a stack" if is_plane else "a single plane"
        raise ValueError(f"the held settings were learned on {made_for}, and this image is not one")
    if calibration.learned is not None and calibration.learned.kind == settings.kind:
        return [calibration] * len(frames)
    prior = {"smoothing": calibration.smoothing, "edge_cost": calibration.edge_cost}
    fixed = settings.model_copy(update={"noise": calibration.noise, "u": None, **prior})
    return kind_of(settings).calibrate(frames, fixed, width, progress)
