"""Choosing the smoothing and the edge cost from the image.

Each candidate is fitted to a few tiles with a little extra noise, and scored against the same tiles
with that noise subtracted instead. The two copies have independent noise, so the score is the fit's
true squared error plus a constant, and needs no clean image.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..image.filters import blur
from ..image.frame import Frame
from ..image.noise import noise_sd, restore
from ..image.sample import cut_tiles
from ..parallel import parallel_map
from ..progress import Progress
from ..settings import Settings
from .builtin import Grid, first_guess, relax
from .model import Links, build_model, edge_cost_of
from .sweeps import link_flags

# (smoothing, edge cost), from flat regions with faint edges to fine texture.
_PLANE_LADDER = [(16.0, 1.5), (7.0, 1.8), (3.5, 2.2), (2.2, 3.0), (1.5, 4.0), (1.0, 6.0), (0.65, 8.0)]
_VOLUME_LADDER = [(10.0, 0.3), (6.0, 1.0), (3.0, 1.3), (1.8, 2.2), (1.2, 3.5), (0.8, 6.0), (0.5, 8.0)]
_PLANE_TILES, _VOLUME_TILES = (16, (1, 32, 32)), (8, (16, 24, 24))
_EXTRA_NOISE = 0.3


def resolve(settings: Settings, smoothing: float, edge_cost: float) -> tuple[float, float]:
    """The given smoothing and edge cost, except where the user has set them or `u`."""
    smoothing = settings.smoothing or smoothing
    if settings.u is not None:
        return smoothing, float(np.clip(edge_cost_of(settings.u, 1 / smoothing), -50, 50))
    return smoothing, edge_cost if settings.edge_cost is None else settings.edge_cost


def _tiles(frames: list[Frame]) -> tuple[Frame, tuple[int, ...]]:
    """Tiles of the frames side by side along x, favouring those with structure, and the shape of one."""
    count, size = _VOLUME_TILES if len(frames[0].values) > 1 else _PLANE_TILES
    values = np.concatenate([cut_tiles(frame.values, size) for frame in frames])
    weight = np.concatenate([cut_tiles(frame.weight, size) for frame in frames])
    by_structure = np.argsort(-values.var(axis=(1, 2, 3)), kind="stable")
    ranks = np.unique((len(values) * ((np.arange(count) + 0.5) / count) ** 2).astype(int))
    picked = (
        by_structure
        if len(values) <= count
        else by_structure[np.union1d(ranks, np.arange(count - len(ranks)) + 2)]
    )
    mosaic = replace(
        frames[0], values=np.dstack(list(values[picked])), weight=np.dstack(list(weight[picked]))
    )
    return mosaic, values.shape[1:]


def _like_the_noise(frame: Frame) -> Floats:
    noise = np.random.default_rng(0).standard_normal(frame.values.shape, np.float32)
    if frame.noise.correlation > 1:
        # A Gaussian of this SD makes that many pixels share a value.
        width = max(
            np.sqrt(frame.noise.correlation / (4 * np.pi)), 0.3 + 0.1 * min(frame.noise.correlation, 3)
        )
        noise = blur(noise, (0.0, width, width))
        noise /= noise.std()
    return noise


def choose_prior(frames: list[Frame], settings: Settings, progress: Progress) -> tuple[float, float]:
    """The smoothing and edge cost with the least estimated error on `frames`, which have one shape."""
    ladder = _VOLUME_LADDER if len(frames[0].values) > 3 and frames[0].steps[0] < 1.8 else _PLANE_LADDER
    if settings.smoothing is not None:
        ladder = [min(ladder, key=lambda rung: abs(np.log(rung[0] / (settings.smoothing or 1))))]
    candidates = [resolve(settings, *rung) for rung in ladder]
    if len(candidates) == 1:
        return candidates[0]
    tiles, shape = _tiles(frames)
    extra = _like_the_noise(tiles)
    scale = np.float32(np.hypot(1, _EXTRA_NOISE))
    model = build_model(
        replace(tiles, values=(tiles.values + np.float32(_EXTRA_NOISE) * extra) / scale), 1, 1
    )
    held_out = tiles.values - extra / np.float32(_EXTRA_NOISE)
    grid, guess = (
        Grid(model, np.tile(link_flags(shape), tiles.values.shape[2] // shape[2])),
        first_guess(model),
    )
    # Errors count in the image's units, up to a limit, so that one bright object cannot decide.
    importance = (
        noise_sd(restore(guess * np.float32(tiles.independent_sd), tiles.noise), tiles.noise) / tiles.noise.sd
    ) ** 2
    importance = np.minimum(importance, 4 * importance.mean()) * (tiles.weight > 0)

    def errors(candidate: tuple[float, float]) -> Floats:
        rung = replace(model, links=Links(1 / candidate[0], candidate[1], model.links.steps))
        fit = grid.unflatten(relax(rung, grid, guess, progress.silent())) * (scale * tiles.independent_sd)
        return np.asarray(importance * (fit - held_out) ** 2, np.float32).ravel()

    scores = parallel_map(errors, candidates)
    best = min(scores, key=lambda score: float(score.sum()))
    # The smoothest candidate that is within two standard errors of the best.
    return next(
        candidate
        for candidate, score in zip(candidates, scores, strict=True)
        if (score - best).sum() <= 2 * np.linalg.norm(score - best)
    )
