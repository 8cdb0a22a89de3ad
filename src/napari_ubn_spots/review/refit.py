"""Fitting one frame or crop again, under a calibration that is already known."""

from ..compute.progress import Progress
from ..detect.frame import detect_frame
from ..image.frame import Pixels
from ..image.layout import FrameIndex, Layout
from ..result import SpotResult
from ..result.assemble import Assembly
from ..settings import Calibration, Settings


def refit(pixels: Pixels, calibration: Calibration, settings: Settings, progress: Progress) -> SpotResult:
    """The result of `pixels` alone, with the axes ZYX."""
    assembly = Assembly(
        Layout("ZYX", pixels.raw.shape, pixels.spacing), {FrameIndex(): calibration}, settings
    )
    assembly.add(FrameIndex(), detect_frame(pixels, calibration, settings, progress))
    return assembly.result()
