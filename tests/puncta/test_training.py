import numpy as np

from napari_ubn_spots.puncta.score import SHIPPED
from napari_ubn_spots.scoring.scorer import WEIGHTS, Scorer
from training import puncta
from training.fitting import Run, fit_scorer


def test_a_fitted_scorer_gives_honest_odds_and_survives_its_file(tmp_path):
    rng = np.random.default_rng(0)
    features = {"telling": rng.normal(size=20_000), "idle": rng.normal(500, 90, 20_000)}
    real = rng.logistic(size=20_000) < 2 * features["telling"]
    fit_scorer(features, real, np.ones(20_000), Run(tmp_path), (8,), networks=2).save(tmp_path / "a.npz")
    odds = Scorer.load(tmp_path / "a.npz").log_odds(
        {"idle": np.full(3, 500), "telling": np.array([-1, 0, 1])}
    )
    assert np.abs(odds - [-2, 0, 2]).max() < 0.35


def test_training_gives_scorers_with_the_shipped_features(tmp_path):
    puncta.train(Run(tmp_path, share=0.001))
    for name in puncta.STAGES:
        assert Scorer.load(tmp_path / f"puncta_{name}.npz").names == getattr(SHIPPED, name).names


def test_a_seed_gives_the_same_specimen(tmp_path):
    first, again, other = (puncta.specimen(Run(tmp_path, seed=seed), 0, 3) for seed in (1, 1, 2))
    assert np.array_equal(first.image, again.image) and not np.array_equal(first.image, other.image)


def test_the_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in WEIGHTS.iterdir()) < 2e6
