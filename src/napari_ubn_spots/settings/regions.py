"""What the calibration learns for regions."""

from typing import Literal

from pydantic import Field

from .record import Positive, Record


class RegionReference(Record):
    """An image's typical object and its background, which each reading is compared with.

    Levels and contrasts are on the standardised scale, where the noise SD is 1. In an image without
    objects, `support` is near 0, and the typical object is a patch as faint as the noise.

    Attributes
    ----------
    support
        The sum of the probabilities of the readings that the rest was learned from. A clear object has
        several.
    radius, contrast
        The typical object's radius in pixels, and its height above its surroundings.
    thickness
        Three quarters of the objects are thicker than a disc or a ball of this radius.
    brightness
        That height in the image's units.
    radius_spread, contrast_spread
        How much objects differ in each: the interquartile range of its logarithm.
    texture, sharpness, axial_sharpness, irregularity
        The typical object's features of those names: how uneven its inside is, how steep its edge, how
        steep along z beside that, and how far its shape is from an ellipse.
    crowding
        The mean share of an object's outline that has something bright beyond it.
    background, lowest, highest
        The median of the image, and its 10th and 90th percentiles.
    roughness, asymmetry
        For each grid from half resolution down: how much a difference of Gaussians usually varies, over
        what the noise model expects; and the log ratio of its peaks to its troughs, which is 0 in noise
        however that was filtered or compressed.
    troughs
        For the same grids, the SD of white noise whose extremes are as far out as the lesser of the image's,
        over that of the noise model.
    floor_spread
        How much the darkest pixels of small blocks differ. A rolling ball or a top hat makes them equal.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_ubn_spots import detect_spots
    >>> image = np.random.default_rng(0).normal(size=(64, 64))
    >>> image[np.hypot(*np.ogrid[-32:32, -32:32]) < 10] += 8
    >>> (calibration,) = detect_spots(image).calibrations.values()
    >>> 8 < calibration.learned.radius < 12
    True
    """

    kind: Literal["regions"] = "regions"
    support: float = Field(ge=0)
    radius: Positive
    thickness: Positive
    contrast: Positive
    brightness: Positive
    radius_spread: float = Field(ge=0)
    contrast_spread: float = Field(ge=0)
    texture: float
    sharpness: float
    axial_sharpness: float
    irregularity: float
    crowding: float = Field(ge=0)
    background: float
    lowest: float
    highest: float
    roughness: tuple[Positive, ...]
    asymmetry: tuple[float, ...]
    troughs: tuple[Positive, ...]
    floor_spread: float = Field(ge=0)
