"""The Stan engines: the field fitted from the image by CmdStan's ADVI."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..compute.arrays import Array, Floats
from ..compute.progress import Progress
from .advi import Advi
from .model import ARTICLE_U, Field, Links, Model, edge_cost_of

_FIRST_S = 1.0  # the noise's own SD, so that noise alone leaves nearly every link unbroken
_FIRST_EDGE_COST = 2.5  # more smooths faint edges away, and less cuts off pixels that are only noisy
_SHRINK = 1.7  # the most that s falls from one stage to the next
_STAGE = Advi(iterations=150, step_size=1.0)
_SETTLING = Advi(iterations=50, step_size=0.3, gradient_draws=4)
_ARTICLE = Advi(iterations=2000, step_size=1.0)  # s falls without end, and is by then about 0.1
_MOST_NOISE = 10.0  # times that of the standardised image


def _image_data(model: Model) -> tuple[dict[str, Any], Array]:
    """The data that both programs read, and which of z, y and x have links."""
    shape = np.array(model.values.shape)
    linked = shape > 1
    data = {
        "pixels": model.values.size,
        "y": model.values.ravel(),
        "sigma": model.precision.ravel() ** -0.5,
        "axes": int(linked.sum()),
        "length": shape[linked],
        "stride": np.array([shape[1] * shape[2], shape[2], 1])[linked],
    }
    return data, linked


def stan_data(model: Model, start: Array) -> dict[str, Any]:
    """The data block of `ubn_mrf.stan`."""
    data, linked = _image_data(model)
    s = model.links.stiffness[linked] ** -0.5
    return data | {
        "s": s,
        "u": np.exp(-model.links.edge_costs[linked]) / (s * np.sqrt(2 * np.pi)),
        "start": start.ravel(),
        "start_sd": (1 + 2 * model.links.hold.sum()) ** -0.5,
    }


def annealing(links: Links) -> list[Links]:
    """Priors that lead from a loose one, with few local optima, to `links`."""
    first_s, first_cost = max(_FIRST_S, links.s), max(_FIRST_EDGE_COST, links.edge_cost)
    stages = 1 + int(np.ceil(np.log(first_s / links.s) / np.log(_SHRINK)))
    path = zip(
        np.geomspace(first_s, links.s, stages), np.linspace(first_cost, links.edge_cost, stages), strict=True
    )
    return [Links(s, edge_cost, links.steps) for s, edge_cost in path]


def fit_stan(model: Model, seed: int, progress: Progress) -> Field:
    """ADVI in stages, the first from the image and each later one from the means before it."""
    stages, mean = annealing(model.links), model.values
    seeds = np.random.default_rng(seed).integers(2**31, size=len(stages) + 1).tolist()
    share = 1 / (len(stages) + 2)  # the last stage is run twice
    for done, links in enumerate(stages):
        data, part = (
            stan_data(replace(model, links=links), mean),
            progress.part(done * share, (done + 1) * share),
        )
        mean = _STAGE.means("ubn_mrf", data, seeds[done], part)
    # Large steps carry the smoothing far but leave a jitter, which small steps on better gradients remove.
    mean, variance = _SETTLING.moments(
        "ubn_mrf", stan_data(model, mean), seeds[-1], progress.part(len(stages) * share, 1)
    )
    return Field(_as_image(mean, model), _as_image(variance, model))


def fit_article(model: Model, u: float | None, seed: int, progress: Progress) -> Field:
    """`ubn_article.stan` in one run. It anneals by itself, as its parameter s falls."""
    if np.ptp(model.values) == 0:  # the model's bounds leave the field no other value
        return Field(model.values.copy(), np.full_like(model.values, 1e-12))
    data, linked = _image_data(model)
    data |= {"step": np.array(model.links.steps)[linked], "u": u or ARTICLE_U}
    mean, variance = _ARTICLE.moments("ubn_article", data, seed, progress)
    s, noise_sd = mean[model.values.size :].tolist()
    if noise_sd > _MOST_NOISE:
        raise ValueError(
            f"the article's model did not converge: it put the noise at {noise_sd:.0f} times its given or "
            "measured SD. That happens at contrasts in the thousands. Use the stan or the builtin engine."
        )
    learned = Links(s, edge_cost_of(data["u"], s), model.links.steps)
    return Field(_as_image(mean, model), _as_image(variance, model), learned)


def _as_image(parameters: Array, model: Model) -> Floats:
    return parameters[: model.values.size].astype(np.float32).reshape(model.values.shape)
