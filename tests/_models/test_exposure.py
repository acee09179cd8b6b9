import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from alsrec import ExposureALS, ImplicitALS
from alsrec._models import exposure_em
from alsrec.metrics import ndcg_at_n


def plant(n_users, n_items):
    """Users click on what they like and meet. Return the clicks, the likes and the exposure."""
    random = np.random.default_rng(0)
    taste = random.normal(size=(n_users, 3)) @ random.normal(size=(3, n_items))
    likes, chance = taste > np.quantile(taste, 0.8), random.uniform(0.05, 1, n_items)
    return 1.0 * (likes & (random.random(likes.shape) < chance)), likes, chance


def dense_em(clicks, k, reg, precision, prior, strength, n_sweeps):
    """The algorithm as Liang et al. state it. Return the scores, the exposure and the loss."""
    random = np.random.default_rng(1)
    users, items = (random.normal(0, 0.1, (n, k)) for n in clicks.shape)
    chance = np.full(len(items), prior)

    def likelihoods():
        met = chance * norm.pdf(clicks, users @ items.T, precision**-0.5)
        return met, met + (1 - chance) * (clicks == 0)

    def solve(weights, targets, fixed):
        systems = np.einsum("ij,jk,jl->ikl", weights, fixed, fixed) + reg / precision * np.eye(k)
        return np.linalg.solve(systems, (targets @ fixed)[..., None])[..., 0]

    for _ in range(n_sweeps):
        users = solve(np.divide(*likelihoods()), clicks, items)
        met = np.divide(*likelihoods())
        items = solve(met.T, clicks.T, users)
        chance = (met.sum(axis=0) + strength * prior) / (len(users) + strength)
    loss = -np.log(likelihoods()[1]).sum() + reg / 2 * (np.sum(users**2) + np.sum(items**2))
    loss -= strength * np.sum(prior * np.log(chance) + (1 - prior) * np.log1p(-chance))
    return users @ items.T, chance, loss + clicks.sum() * norm.logpdf(0, 0, precision**-0.5)


@pytest.mark.parametrize("precision", [1, 3])
def test_it_converges_to_the_answer_of_dense_em(monkeypatch, precision):
    monkeypatch.setattr(exposure_em, "_ROWS", 32)
    monkeypatch.setattr(exposure_em, "_COLUMNS", 16)
    clicks = plant(40, 30)[0]
    settings = {"reg": precision, "precision": precision, "prior_exposure": 0.2}
    model = ExposureALS(3, **settings, prior_strength=20, max_iter=150, tol=0, random_state=0)
    model.set_params(n_threads=1).fit(clicks)
    scores, chance, loss = dense_em(clicks, 3, *settings.values(), 20, 150)
    assert_allclose(model.transform(clicks) @ model.item_factors_.T, scores, atol=2e-3)
    assert_allclose(model.exposure_, chance, atol=1e-5)
    assert model.loss_curve_[-1] == pytest.approx(loss)
    assert np.diff(model.loss_curve_).max() < 1e-9


def test_it_finds_unmet_likes_better_than_implicit_als():
    clicks, likes, chance = plant(500, 200)
    ours, plain = (model(8, random_state=0).fit(clicks) for model in (ExposureALS, ImplicitALS))
    found = [ndcg_at_n(likes & (clicks == 0), m.recommend(clicks)[0]) for m in (ours, plain)]
    assert found[0] > found[1] + 0.05
    assert np.corrcoef(ours.exposure_, chance)[0, 1] > 0.6


def test_ranking_by_click_multiplies_relevance_by_exposure():
    clicks = plant(100, 50)[0]
    relevance, click = (
        ExposureALS(4, rank_by=by, user_shrinkage=0, random_state=0).fit(clicks)
        for by in ("relevance", "click")
    )
    expected = relevance.decision_function(clicks) * relevance.exposure_
    assert_allclose(click.set_params(rank_by="relevance").decision_function(clicks), expected)
