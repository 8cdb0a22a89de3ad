"""Comparing readings with the image's typical object and its background."""

import numpy as np

from ..compute.arrays import Columns
from ..settings import NoiseModel
from ..settings.regions import RegionReference
from .octaves import Octave

ALIKE = ("texture", "sharpness", "axial_sharpness", "irregularity")
MOST_SUPPORT = 20.0  # more tells nothing new, and would depend on the image's size
# In pixels, for the two finest octaves in a plane and in a volume. The next shows objects a third as thick.
_TOO_THICK = {2: (6.5, 26.0), 3: (5.0, 20.0)}
_ONE_SIZE = np.log(1.5)  # between the quartiles of the radius


def is_needless(reference: RegionReference, octave: Octave) -> bool:
    """Among many thick objects of one size, what a fine octave alone would show is dust."""
    is_known = reference.support > MOST_SUPPORT / 2 and reference.radius_spread < _ONE_SIZE
    return is_known and reference.thickness > _TOO_THICK[octave.dimensions][octave.number]


def negligible_noise(reference: RegionReference, octave: Octave) -> float:
    """Beside many strong objects, ripples a few percent as high are not worth the time to describe.

    Nor are specks of a tenth of their height, on an octave far finer than they are.
    """
    share = 0.035 * np.clip(reference.radius / 2**octave.number / 12, 1, 3)
    return float(min(share * reference.contrast, 3.0)) if reference.support > MOST_SUPPORT / 2 else 0.0


def compare(features: Columns, reference: RegionReference, noise: NoiseModel) -> Columns:
    """`features` with those that depend on the `reference`."""
    sign, contrast = features["sign"], np.exp(features["contrast"])
    larger, stronger = (features[name] - np.log(getattr(reference, name)) for name in ("radius", "contrast"))
    lowest = np.where(sign > 0, reference.lowest, -reference.highest)
    above = features["ground"] - sign * reference.background
    grid = (features["octave"].astype(int) - 1).clip(0, len(reference.roughness) - 1)
    roughness, asymmetry = np.log(reference.roughness)[grid], np.array(reference.asymmetry).clip(-1, 1)
    of_image = {
        "support": np.log(reference.support + 0.1),
        "typical_radius": np.log(reference.radius),
        "typical_contrast": min(np.log(reference.contrast), 5),
        "radius_spread": reference.radius_spread,
        "contrast_spread": min(reference.contrast_spread, 2),
        "typical_texture": reference.texture,
        "typical_irregularity": reference.irregularity,
        "typical_sharpness": reference.sharpness,
        "typical_axial_sharpness": reference.axial_sharpness,
        "typical_crowding": np.sqrt(reference.crowding),
        "floor_spread": np.log(min(reference.floor_spread, 1) + 0.03),
        "finest_roughness": min(np.log(reference.roughness[0]), 3),
    }
    compared = {
        "finest_asymmetry": asymmetry[0] * sign,
        "larger": larger,
        "roughness": roughness.clip(max=4),
        "above_roughness": (features["contrast_to_noise"] - roughness).clip(max=4),
        "above_troughs": (features["contrast_to_noise"] - np.log(reference.troughs)[grid]).clip(max=4),
        "asymmetry": sign * asymmetry[grid],
        "unusual_radius": np.arcsinh(larger / (reference.radius_spread + 0.1)),
        "stronger": stronger.clip(max=2.5),
        "unusual_contrast": np.arcsinh(stronger.clip(max=2.5) / (reference.contrast_spread + 0.15)),
        "brighter": (features["brightness"] - np.log(reference.brightness / noise.sd)).clip(max=3),
        **{f"more_{name}": features[name] - getattr(reference, name) for name in ALIKE},
        "raised": np.arcsinh(4 * above / contrast),
        "raised_to_typical": np.arcsinh(4 * above / reference.contrast),
        "above_lowest": np.arcsinh(4 * (features["ground"] - lowest) / contrast),
    }
    shared = np.array(list(of_image.values()), np.float32)[:, None].repeat(len(sign), 1)
    own = np.array(list(compared.values()), np.float32)
    return features | dict(zip((*compared, *of_image), (*own, *shared), strict=True))
