"""The two engines share one density and one objective."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import metrics
import numpy as np
import pytest
import scenes
from scipy import ndimage, optimize
from scipy.special import expit

from napari_ubn_spots import Cancelled, Progress, detect_spots
from napari_ubn_spots.cmdstan import cmdstanpy_model
from napari_ubn_spots.compute.parallel import single_thread
from napari_ubn_spots.field import builtin
from napari_ubn_spots.field.fit import STAN_PIXELS
from napari_ubn_spots.field.model import Links, Model
from napari_ubn_spots.field.stan import run_advi, stan_data
from napari_ubn_spots.field.sweeps import elbo_sweep


def model_of(image, s=0.15, edge_cost=2.5, depth=np.inf):
    values = image.reshape(-1, *image.shape[-2:]).astype(np.float32)
    return Model(values, np.ones_like(values), Links(s, edge_cost, (depth, 1.0, 1.0)))


def elbo(model, mean, variance):
    """The exact ELBO but for constants, by Gauss-Hermite quadrature, and its gradient in the means."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    weights = weights / weights.sum()
    value = (
        -0.5 * np.sum(model.precision * ((model.values - mean) ** 2 + variance))
        + 0.5 * np.log(variance).sum()
    )
    gradient = model.precision * (model.values - mean.astype(float))
    for axis, (stiffness, edge_cost) in enumerate(
        zip(model.links.stiffness, model.links.edge_costs, strict=True)
    ):
        m, v, g = (array.swapaxes(axis, 0) for array in (mean, variance, gradient))
        difference = (m[1:] - m[:-1])[..., None] + np.sqrt(v[1:] + v[:-1])[..., None] * nodes
        exponent = edge_cost - stiffness * difference**2 / 2
        value += (np.logaddexp(0, exponent) @ weights).sum()
        pull = (stiffness * difference * expit(exponent)) @ weights
        g[1:] -= pull
        g[:-1] += pull
    return value, gradient


def kernel_gradient(model, mean):
    """With no variance, a sweep moves each mean by its gradient times its new variance."""
    grid = builtin.Grid(model)
    now = grid.flatten(mean), grid.flatten(np.zeros_like(mean))
    after = now[0].copy(), now[1].copy()
    links = np.stack([model.links.stiffness, model.links.edge_costs], 1).astype(np.float32)
    elbo_sweep(0, grid.size, now, after, grid.data, grid.strides, links)
    return (grid.unflatten(after[0]) - mean) / grid.unflatten(after[1])


@pytest.mark.parametrize(("shape", "depth"), [((7, 9), np.inf), ((4, 5, 6), 2.5)])
def test_density_and_gradient_are_cmdstans(cmdstan, shape, depth):
    rng = np.random.default_rng(0)
    model = model_of(rng.normal(size=shape), depth=depth)
    model.precision[...] = rng.uniform(0.05, 1, model.values.shape)
    data, program = stan_data(model, np.zeros_like(model.values)), cmdstanpy_model("ubn_mrf")
    gaps = []
    for scale in (0.05, 0.3, 1.0):
        mean = rng.normal(0, scale, model.values.shape).astype(np.float32)
        row = program.log_prob({"mu": mean.ravel()}, data, jacobian=False, sig_figs=17).to_numpy()[0]
        gradient = row[1:].reshape(mean.shape) / data["start_sd"]
        np.testing.assert_allclose(kernel_gradient(model, mean), gradient, rtol=1e-3, atol=1e-3)
        gaps.append(row[0] - elbo(model, mean.astype(float), np.full(mean.shape, 1e-30))[0])
    assert np.ptp(gaps) < 1e-3


@pytest.mark.parametrize(("shape", "depth"), [((32, 32), np.inf), ((12, 12, 12), 1.0)])
def test_the_builtin_elbo_is_at_least_advis(cmdstan, shape, depth):
    model = model_of(scenes.ellipsoids(shape, 3, np.random.default_rng(0), shape[0]).image, depth=depth)
    field = builtin.fit_builtin(model, Progress())
    ours = elbo(model, field.mean, field.variance)[0]
    for start in (ndimage.gaussian_filter(model.values, 1), field.mean):
        mean, *draws = run_advi(model, start, 0, Progress(), draws=300)
        assert ours >= elbo(model, mean, np.var(draws, axis=0))[0]


def test_the_exact_elbo_leaves_the_builtin_means_where_they_are():
    model = model_of(scenes.square(3, np.random.default_rng(0)).image)
    field = builtin.fit_builtin(model, Progress())

    def loss(flat):
        value, gradient = elbo(model, flat.reshape(field.mean.shape), field.variance)
        return -value, -gradient.ravel()

    best = optimize.minimize(loss, field.mean.ravel().astype(float), jac=True, method="L-BFGS-B").x
    assert np.median(np.abs(best - field.mean.ravel())) < 0.05


def test_stan_finds_the_same_spots_with_live_progress(cmdstan):
    counts = (scenes.ellipsoids((64, 64), 3, np.random.default_rng(0)).image * 50 + 1000).astype(np.uint16)
    reports = []
    stan = detect_spots(counts, engine="stan", progress=Progress(lambda *report: reports.append(report)))
    own = detect_spots(counts)
    assert metrics.iou(stan.labels > 0, own.labels > 0) > 0.97
    assert 0 < metrics.rmse(stan.median, own.median) < 10
    fitting = [fraction for fraction, message in reports if "field with Stan" in message]
    assert len(fitting) > 10 and fitting == sorted(fitting)


@pytest.mark.parametrize("engine", ["builtin", "stan"])
def test_cancel_stops_the_fit_and_leaves_no_file(cmdstan, engine, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    progress = Progress(lambda _, message: "Fitting the field" in message and progress.cancel())
    with pytest.raises(Cancelled):
        detect_spots(np.random.default_rng(0).normal(size=(200, 200)), engine=engine, progress=progress)
    assert not list(tmp_path.iterdir())


def test_stan_refuses_a_frame_past_its_limit():
    with pytest.raises(ValueError, match="use the builtin engine"):
        detect_spots(np.zeros((STAN_PIXELS // 2048 + 1, 2048), np.uint8), engine="stan")


def test_the_articles_own_values_can_be_set():
    scene = scenes.square(3, np.random.default_rng(0))
    result = detect_spots(scene.image, u=0.1, smoothing=10, noise=1)
    chosen = result.summary.iloc[0]
    assert (chosen.noise_sd, chosen.smoothing) == (1, 10) and chosen.edge_cost == pytest.approx(
        3.686, abs=1e-3
    )
    assert metrics.iou(result.labels > 0, scene.labels > 0) > 0.95


@pytest.mark.parametrize("shape", [(1, 300, 400), (70, 40, 50)])
def test_sweeping_in_blocks_changes_nothing(shape, monkeypatch):
    model = model_of(np.random.default_rng(0).normal(size=shape), depth=1.0 if shape[0] > 1 else np.inf)
    in_blocks = builtin.fit_builtin(model, Progress()).mean
    monkeypatch.setattr(builtin, "_BLOCK_PIXELS", 10**9)
    np.testing.assert_allclose(in_blocks, builtin.fit_builtin(model, Progress()).mean, atol=1e-4)


@pytest.mark.parametrize("shape", [(1201, 1333), (53, 171, 149)])
def test_threads_do_not_change_a_large_fit(shape):
    image = scenes.camera(shape, np.random.default_rng(0)).image
    shared = detect_spots(image)
    with single_thread():
        alone = detect_spots(image)
    for name in ("median", "upper", "probability", "candidates"):
        np.testing.assert_array_equal(getattr(shared, name), getattr(alone, name))
    assert shared.candidate_table.equals(alone.candidate_table)


def test_fits_from_several_threads_give_what_one_thread_gives():
    images = [scenes.camera((384, 432), np.random.default_rng(seed)).image for seed in range(4)]
    with single_thread():
        alone = [detect_spots(image) for image in images]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(detect_spots, images))
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_array_equal(one.upper, other.upper)
        np.testing.assert_array_equal(one.labels, other.labels)
        assert one.table.equals(other.table)
