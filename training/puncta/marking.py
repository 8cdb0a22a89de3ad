"""Which of the sources a person would mark, where dim things abound."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_ubn_spots.compute.arrays import Array, Floats, Mask
from napari_ubn_spots.compute.filters import blur
from napari_ubn_spots.puncta.population import standards

from ..camera import Rng
from .spots import Spots


class Eye(NamedTuple):
    """A person's limits. Without any, every true spot counts, as in an image whose truth is known."""

    least_evidence: float = 0.0
    """Noise SDs. A fainter spot goes unmarked, however well it matches the others."""
    least_gap: float = 0.0
    """Pixels. Two spots that are nearer get one mark."""

    @classmethod
    def random(cls, rng: Rng) -> "Eye":
        return cls(rng.uniform(4, 7.5), rng.uniform(2, 3.5))

    def overlooks(self, positions: Floats, evidence: Floats) -> Mask:
        unseen = evidence < self.least_evidence
        pairs = KDTree(positions).query_pairs(self.least_gap, output_type="ndarray")
        unseen[pairs[np.arange(len(pairs)), evidence[pairs].argmin(1)]] = True
        return unseen


def prominences_of(rng: Rng, sources: Spots, background: Floats) -> Floats:
    """How much each source strikes a person, who looks for small things and sees less on a bright ground."""
    small = np.quantile(np.append(sources.widths, 9), 0.3, method="lower")
    ground = background[*np.rint(sources.positions).astype(int).clip(0, np.subtract(background.shape, 1)).T]
    glare = ((1 + ground) / (1 + np.median(np.append(ground, 0)))) ** rng.uniform(0, 0.5)
    return np.asarray(sources.heights * np.minimum(1.15 * small / sources.widths, 1) ** 0.6 / glare)


def cut_among_specks(rng: Rng, prominences: Floats, many: float) -> float | None:
    """If more than `many` dim things abound, a person marks those that show well beside the bright ones."""
    if not len(prominences):
        return None
    (standard,) = np.exp(standards(np.log(np.sort(prominences)), np.ones(len(prominences)), (2.0,)))
    cut = rng.uniform(0.48, 0.78) * standard
    return cut if np.count_nonzero(prominences < cut) > max(0.55 * len(prominences), many) else None


def appearance(
    rng: Rng, image: Array, ground: Floats, sources: Spots, margins: Floats, width: float
) -> Floats:
    """How much higher each source looks in the `image` than it is, for the noise and the texture under it.

    A person marks what they see, and sees less where the photons of the `ground` make more noise. `margins`
    are above 1 for the sources that are truly high enough.
    """
    judged = np.isfinite(margins) & (margins > 1) & (sources.widths < 1.5 * width)
    if judged.sum() < 3 or rng.random() < 0.15:
        return np.ones(len(margins))

    def under(values: Floats) -> Floats:
        return ndimage.map_coordinates(values, sources.positions.T, order=1, mode="nearest")

    near, far = rng.uniform(0.7, 1.1) * width * np.array([1, 1.6])
    response = under(blur(image, (0.7, near, near)) - blur(image, (0.7, far, far)))
    squares, noise = sources.widths**2, np.sqrt(under(ground).clip(0) + 2)
    ratios = response / sources.heights / (squares / (squares + near**2) - squares / (squares + far**2))
    ratios = np.where(sources.widths < 1.5 * width, ratios / max(np.median(ratios[judged]), 1e-9), 1)
    return np.asarray(ratios.clip(0.4, 1.8) * (np.median(noise[judged]) / noise) ** rng.uniform(0.4, 1.2))
