"""The builtin and Stan engines share one density and one objective, and each finds its own fit."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import metrics
import numpy as np
import pytest
import scenes
from scipy import ndimage, optimize, stats
from scipy.special import expit

from napari_ubn_spots import Cancelled, Progress, detect_spots
from napari_ubn_spots.cmdstan import cmdstanpy_model
from napari_ubn_spots.compute.parallel import single_thread
from napari_ubn_spots.field import builtin
from napari_ubn_spots.field.advi import Advi
from napari_ubn_spots.field.fit import STAN_PIXELS
from napari_ubn_spots.field.model import Links, Model
from napari_ubn_spots.field.stan import fit_article, fit_stan, stan_data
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


@pytest.mark.parametrize(
    ("shape", "prior"), [((32, 32), {}), ((16, 16, 16), {"depth": 1.0, "edge_cost": 1.0})]
)
def test_advi_fits_the_field_by_itself_about_as_well_as_the_builtin_solver(
    cmdstan, shape, prior, monkeypatch
):
    scene = scenes.ellipsoids(shape, 3, np.random.default_rng(0), shape[0])
    model = model_of(scene.image, **prior)
    own = builtin.fit_builtin(model, Progress())
    monkeypatch.delattr(builtin, "in_ranges")  # through which all its sweeps run
    field = fit_stan(model, 0, Progress())
    errors = [metrics.rmse(mean.reshape(shape), scene.signal) for mean in (field.mean, own.mean)]
    blurs = [metrics.rmse(ndimage.gaussian_filter(scene.image, sd), scene.signal) for sd in (0.7, 1, 1.5, 2)]
    assert errors[0] < min(1.25 * errors[1], 0.8 * min(blurs))
    # ADVI's steps are random, so it stays a little below an optimum.
    shortfall = elbo(model, own.mean, own.variance)[0] - elbo(model, field.mean, field.variance)[0]
    assert 0 < shortfall / own.mean.size < 0.03


def test_advis_variances_are_read_without_sampling_error(cmdstan):
    model = model_of(np.random.default_rng(0).normal(size=(20, 20)), s=1e3)  # links too loose to matter
    model.precision[0, :10] = 16
    data, advi = stan_data(model, model.values), Advi(iterations=200, step_size=1, gradient_draws=10)
    variance = advi.moments("ubn_mrf", data, 0, Progress())[1]
    ratio = variance * model.precision.ravel()  # ADVI began at 16 in one half, and 1 is right
    assert np.median(ratio) == pytest.approx(1, abs=0.1) and ratio.std() < 0.15
    unmoved = Advi(iterations=25, step_size=1e-9).moments("ubn_mrf", data | {"start_sd": 0.3}, 1, Progress())
    np.testing.assert_allclose(unmoved[1], 0.09, rtol=1e-5)


def test_the_exact_elbo_leaves_the_builtin_means_where_they_are():
    scene = scenes.square(3, np.random.default_rng(0))
    model = model_of(scene.image)
    field = builtin.fit_builtin(model, Progress())

    def loss(flat):
        value, gradient = elbo(model, flat.reshape(field.mean.shape), field.variance)
        return -value, -gradient.ravel()

    ours = field.mean.ravel().astype(float)
    best = optimize.minimize(loss, ours, jac=True, method="L-BFGS-B")
    # The solver stops before the longest waves have settled, which leaves about 0.04 on any seed. The bound
    # is right because that is well inside the posterior's own SD, and what the ELBO loses by it is tiny.
    assert np.median(np.abs(best.x - ours)) < 0.05 < 0.7 * np.sqrt(np.median(field.variance))
    assert (loss(ours)[0] - best.fun) / ours.size < 0.01


def test_stan_finds_the_same_spots_with_live_progress(cmdstan):
    counts = (scenes.ellipsoids((64, 64), 3, np.random.default_rng(0)).image * 50 + 1000).astype(np.uint16)
    reports = []
    stan = detect_spots(counts, engine="stan", progress=Progress(lambda *report: reports.append(report)))
    own = detect_spots(counts)
    assert metrics.iou(stan.labels > 0, own.labels > 0) > 0.97
    assert 0 < metrics.rmse(stan.median, own.median) < 10
    fitting = [fraction for fraction, message in reports if "field with Stan" in message]
    assert fitting == sorted(fitting) and np.diff([0.1, *fitting, 0.9]).max() < 0.05


def test_stans_intervals_cover_and_follow_its_seed(cmdstan):
    scene = scenes.square(3, np.random.default_rng(1))
    first, again, other = (detect_spots(scene.image, engine="stan", seed=seed) for seed in (1, 1, 2))
    assert np.mean((first.lower <= scene.signal) & (scene.signal <= first.upper)) > 0.95
    assert np.median(first.width) < 1.3 * np.median(detect_spots(scene.image).width)
    assert np.array_equal(first.upper, again.upper) and not np.array_equal(first.upper, other.upper)


def test_the_articles_program_has_the_published_density(cmdstan):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(5, 7))
    data = {"pixels": 35, "y": y.ravel(), "sigma": np.ones(35), "axes": 2, "length": [5, 7], "stride": [7, 1]}
    data, program, gaps = data | {"step": [1, 1], "u": 0.1}, cmdstanpy_model("ubn_article"), []
    for s_mu, s_y in [(0.1, 1.0), (0.5, 0.7), (1.5, 2.0)]:
        mu = rng.uniform(-0.5, 0.5, y.shape)
        differences = np.append(np.diff(mu, axis=0), np.diff(mu, axis=1))
        published = np.log(0.1 + stats.norm.pdf(differences, 0, s_mu)).sum()
        published += stats.norm.logpdf(y, mu, s_y).sum() + stats.t.logpdf([s_mu, s_y], 4).sum()
        values = {"mu": mu.ravel(), "s_mu": s_mu, "s_y": s_y}
        gaps.append(program.log_prob(values, data, jacobian=False, sig_figs=17).iloc[0, 0] - published)
    assert np.ptp(gaps) < 1e-6


def test_the_articles_model_learns_its_smoothing_in_any_units_with_no_builtin_sweep(cmdstan, monkeypatch):
    monkeypatch.delattr(builtin, "in_ranges")
    scene = scenes.square(3, np.random.default_rng(0))
    assert 0.05 < fit_article(model_of(scene.image, s=1), None, 0, Progress()).links.s < 0.2
    result = detect_spots(1000 + 50 * scene.image, engine="article")
    assert metrics.iou(result.labels > 0, scene.labels > 0) > 0.9
    assert metrics.rmse(result.median, 1000 + 50 * scene.signal) < 0.3 * 50


def test_the_articles_model_says_when_it_has_not_converged(cmdstan):
    scene = scenes.square(10_000, np.random.default_rng(0))
    with pytest.raises(ValueError, match="did not converge"):
        detect_spots(scene.image, engine="article")
    assert metrics.rmse(detect_spots(scene.image, engine="stan").median, scene.signal) < 0.3


@pytest.mark.parametrize("engine", ["stan", "article"])
@pytest.mark.parametrize("image", [np.ones((1, 1)), np.ones((8, 8)), np.sin(np.arange(30.0) ** 2)[None]])
def test_stan_takes_tiny_and_constant_images(cmdstan, engine, image):
    result = detect_spots(image, engine=engine)
    assert len(result.table) == 0 and (result.lower <= result.upper).all()


@pytest.mark.parametrize(
    ("engine", "when"), [("builtin", 0), ("article", 0), ("stan", 0), ("stan", 0.5), ("stan", 0.85)]
)
def test_cancel_stops_the_fit_and_leaves_no_file(cmdstan, engine, when, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    late = []

    def cancel_when_due(fraction, message):
        if "Fitting the field" in message and fraction >= when:
            late.append(fraction)
            progress.cancel()

    progress = Progress(cancel_when_due)
    with pytest.raises(Cancelled):
        detect_spots(np.random.default_rng(0).normal(size=(48, 48)), engine=engine, progress=progress)
    assert len(late) == 1 and not list(tmp_path.iterdir())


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
