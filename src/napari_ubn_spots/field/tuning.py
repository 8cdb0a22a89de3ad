"""Choosing the smoothing and the edge cost from the image.

Each candidate is fitted to a few tiles with a little extra noise, and scored against the same tiles
with that noise subtracted instead. The two copies have independent noise, so the score is the fit's
true squared error plus a constant, and needs no clean image. The builtin solver makes these trial fits
for the Stan engine too, since ADVI would take longer over them than over the image.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..compute.arrays import Floats, Mask, Shape, quantile
from ..compute.filters import blur
from ..compute.parallel import parallel_map
from ..compute.progress import Progress
from ..image.frame import Frame
from ..image.noise import noise_sd, restore
from ..image.sample import cut_tiles
from ..settings import Settings
from .builtin import Grid, relax
from .model import ARTICLE_S, ARTICLE_U, build_model, edge_cost_of, links_of
from .sweeps import link_flags

# (smoothing, edge cost), from flat regions with faint edges to fine texture.
_PLANE_LADDER = [(16.0, 1.5), (7.0, 1.8), (3.5, 2.2), (2.2, 3.0), (1.5, 4.0), (1.0, 6.0), (0.65, 8.0)]
_VOLUME_LADDER = [(10.0, 0.3), (6.0, 1.0), (3.0, 1.3), (1.8, 2.2), (1.2, 3.5), (0.8, 6.0), (0.5, 8.0)]
_TEXTURED = 4  # the first rung of either ladder that is meant for texture
_TILE_COUNTS = (14, 80), (8, 40)  # in a plane and in a volume; the larger only if the smaller leaves doubt
_MOST_IMPORTANCE = 30.0  # times the median
_NEGLIGIBLE = 0.016  # of the noise variance
_EXTRA_NOISE = 0.5


def resolve(settings: Settings, smoothing: float, edge_cost: float) -> tuple[float, float]:
    """The given smoothing and edge cost, except where the user has set them or `u`."""
    smoothing = settings.smoothing or smoothing
    if settings.u is not None:
        return smoothing, float(np.clip(edge_cost_of(settings.u, 1 / smoothing), -50, 50))
    return smoothing, edge_cost if settings.edge_cost is None else settings.edge_cost


def _tiles(frames: list[Frame], count: int) -> tuple[Frame, tuple[int, ...], Floats]:
    """Tiles of the frames side by side along x, favouring those with structure.

    Also the shape of one, and for each column how many tiles it stands for.
    """
    size = (8, 16, 16) if len(frames[0].values) > 1 else (1, 32, 32)
    values = np.concatenate([cut_tiles(frame.values, size) for frame in frames])
    weight = np.concatenate([cut_tiles(frame.weight, size) for frame in frames])
    centred = values.reshape(len(values), -1) - values[:, :1, 0, 0]
    spread = np.einsum("ij,ij->i", centred, centred) - centred.sum(1) ** 2 / centred.shape[1]
    by_structure = np.argsort(-spread, kind="stable")
    # Ranks from the top down, close together at first and then further apart.
    count = min(count, len(values))
    ranks = np.arange(count + 1) + ((len(values) - count) * np.linspace(0, 1, count + 1) ** 2).astype(int)
    picked = by_structure[(ranks[:-1] + ranks[1:]) // 2]
    mosaic = replace(
        frames[0], values=np.dstack(list(values[picked])), weight=np.dstack(list(weight[picked]))
    )
    return mosaic, values.shape[1:], np.diff(ranks).astype(np.float32).repeat(values.shape[3])


@lru_cache(8)
def _white_noise(shape: Shape) -> Floats:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _like_the_noise(frame: Frame) -> Floats:
    noise = _white_noise(frame.values.shape)
    if frame.noise.correlation > 1:
        # A Gaussian of this SD makes that many pixels share a value.
        width = max(
            np.sqrt(frame.noise.correlation / (4 * np.pi)), 0.3 + 0.1 * min(frame.noise.correlation, 3)
        )
        noise = blur(noise, (0.0, width, width))
        noise /= noise.std()
    return noise


def _errors(
    frames: list[Frame], count: int, candidates: list[tuple[float, float]], progress: Progress
) -> Floats:
    """For each candidate, each sampled pixel's part of the mean squared error, in noise variances."""
    tiles, shape, stands_for = _tiles(frames, count)
    extra, scale = _like_the_noise(tiles), np.float32(np.hypot(1, _EXTRA_NOISE))
    noisier = tiles.values + np.float32(_EXTRA_NOISE) * extra
    held_out = tiles.values - extra / np.float32(_EXTRA_NOISE)
    model = build_model(replace(tiles, values=noisier / scale), 1, 1)
    grid = Grid(model, np.tile(link_flags(shape), tiles.values.shape[2] // shape[2]))
    # Errors count in the image's units, up to a limit, so that one bright object cannot decide.
    signal = restore(blur(tiles.values, (0.0, 1.0, 1.0)), tiles.noise)
    importance = (noise_sd(signal, tiles.noise) / tiles.noise.sd) ** 2
    importance = (
        np.minimum(importance, _MOST_IMPORTANCE * quantile(importance, 0.5)) * tiles.usable * stands_for
    )
    importance /= max(importance.sum(), 1e-9)

    def errors(candidate: tuple[float, float]) -> Floats:
        rung = replace(model, links=links_of(*candidate, model.links.steps))
        fit = grid.unflatten(relax(rung, grid, progress.silent())) * (scale * tiles.independent_sd)
        return np.asarray(importance * (fit - held_out) ** 2, np.float32).ravel()

    return np.array(parallel_map(errors, candidates, 8 * len(candidates) * grid.size))


def _may_win(errors: Floats) -> Mask:
    """The candidates that are not clearly worse than the best."""
    totals = errors.sum(1, dtype=float)
    return np.asarray(
        totals - totals.min() < _NEGLIGIBLE + 2 * np.linalg.norm(errors - errors[totals.argmin()], axis=1)
    )


def choose_prior(frames: list[Frame], settings: Settings, progress: Progress) -> tuple[float, float]:
    """The smoothing and edge cost for `frames`, which have one shape."""
    if settings.engine == "article":  # it learns its own
        return resolve(settings, 1 / ARTICLE_S, edge_cost_of(ARTICLE_U, ARTICLE_S))
    ladder = _VOLUME_LADDER if len(frames[0].values) > 3 and frames[0].steps[0] < 1.8 else _PLANE_LADDER
    if (wanted := settings.smoothing) is not None:
        return resolve(settings, *min(ladder, key=lambda rung: abs(np.log(rung[0] / wanted))))
    candidates = [resolve(settings, *rung) for rung in ladder]
    rungs, counts = np.arange(len(candidates)), _TILE_COUNTS[len(frames[0].values) > 1]
    for count in counts:
        errors = _errors(frames, count, [candidates[rung] for rung in rungs], progress)
        totals, first = errors.sum(1, dtype=float), np.searchsorted(rungs, _TEXTURED)
        flat, textured = totals[:first].argmin(), first + totals[first:].argmin()
        lead, doubt = totals[textured] - totals[flat], np.linalg.norm(errors[textured] - errors[flat])
        if abs(lead - _NEGLIGIBLE) > 2 * doubt or count == counts[-1]:
            break
        rungs = np.union1d(rungs[_may_win(errors)], [flat, textured])
    # The noise estimate counts the finest texture as noise, which flatters smoothing: a tie goes to texture.
    if lead < _NEGLIGIBLE:
        return candidates[int(rungs[textured])]
    # The smoothest that is not clearly worse than the best, since flat spots gain most from it later.
    slack = np.maximum(_NEGLIGIBLE, 1.5 * np.linalg.norm(errors - errors[flat], axis=1))
    return candidates[int(rungs[np.argmax(totals - totals[flat] <= slack)])]
