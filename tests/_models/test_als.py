"""Parameters, stopping and restarts of the two ALS models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import small_counts, small_ratings
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from alsrec import ExplicitALS, ImplicitALS, show_versions
from alsrec.datasets import make_interactions, make_ratings


@pytest.mark.parametrize(
    "model",
    [
        ExplicitALS(0),
        ExplicitALS(2.5),
        ExplicitALS(10**9),
        ExplicitALS(reg=-1),
        ExplicitALS(reg=np.nan),
        ExplicitALS(reg="Auto"),
        ExplicitALS(reg_scaling="auto"),
        ExplicitALS(fit_bias="no"),
        ExplicitALS(missing_values=None),
        ExplicitALS(init="zeros"),
        ExplicitALS(init=np.ones((2, 2))),
        ImplicitALS(alpha=-1),
        ImplicitALS(alpha=np.inf),
        ImplicitALS(epsilon=0),
        ImplicitALS(confidence="sqrt"),
        ImplicitALS(unobserved_weight=0),
        ImplicitALS(unobserved_weight=2),
        ImplicitALS(popularity_exponent=-1),
        ImplicitALS(solver="lu"),
        ImplicitALS(max_iter=0),
        ImplicitALS(tol=-1),
        ImplicitALS(n_threads=0),
        ImplicitALS(validation_fraction=1),
    ],
    ids=str,
)
def test_an_invalid_parameter_is_named(model):
    name = str(model).partition("(")[2].partition("=")[0]
    with pytest.raises(ValueError, match=name):
        model.fit(small_counts())


def test_a_default_search_finds_the_planted_rank():
    X = make_ratings(400, 100, n_components=4, noise=0.3, stars=False, random_state=0)
    search = GridSearchCV(ExplicitALS(reg=0.5, random_state=0), {"n_components": [1, 2, 4, 8, 16]})
    assert search.fit(X).best_params_ == {"n_components": 4}


def test_score_is_the_error_on_held_out_entries():
    X = make_ratings(600, 100, n_components=2, noise=0.3, stars=False, random_state=0)
    assert -0.4 < ExplicitALS(random_state=0).fit(X[:400]).score(X[400:]) < -0.3


def test_tol_stops_at_the_first_small_improvement():
    model = ExplicitALS(5, reg=1.0, tol=0, max_iter=40, random_state=0)
    losses = model.fit(small_ratings()).loss_curve_
    assert len(losses) == model.n_iter_ == 40
    expected = np.argmax(-np.diff(losses) < 0.01 * losses[:-1]) + 2
    assert model.set_params(tol=0.01).fit(small_ratings()).n_iter_ == expected


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (ExplicitALS(10, reg=2.0), make_ratings),
        (ExplicitALS(), make_ratings),
        (ImplicitALS(60, reg=0.1, alpha=20), make_interactions),
    ],
)
def test_early_stopping_refits_all_entries_for_the_best_number_of_sweeps(model, make):
    X = make(200, 100, random_state=0)
    model.set_params(early_stopping=True, max_iter=200, random_state=0).fit(X)
    assert model.n_iter_ == model.validation_scores_.argmax() + 1
    assert len(model.validation_scores_) <= min(model.n_iter_ + model.n_iter_no_change, 100)
    factors = model.item_factors_
    model.set_params(early_stopping=False, max_iter=model.n_iter_, tol=0).fit(X)
    assert_array_equal(model.item_factors_, factors)


def test_a_warm_start_continues_the_same_sweeps():
    settings = {"reg": 1.0, "solver": "cholesky", "tol": 0, "random_state": 0}
    whole = ExplicitALS(4, max_iter=6, **settings).fit(small_ratings())
    halves = ExplicitALS(4, max_iter=3, warm_start=True, **settings)
    halves.fit(small_ratings()).fit(small_ratings())
    assert_allclose(halves.item_factors_, whole.item_factors_, atol=1e-10)
    with pytest.raises(ValueError, match="warm_start needs"):
        halves.fit(small_ratings()[1:])


@pytest.mark.parametrize("model", [ExplicitALS(6), ImplicitALS(6)])
def test_a_warm_start_picks_up_at_the_last_loss(model):
    last = model.set_params(warm_start=True, random_state=0).fit(small_counts()).loss_curve_[-1]
    assert model.fit(small_counts()).loss_curve_[0] <= last + 1e-9


def test_verbose_shows_progress(capsys):
    ImplicitALS(4, max_iter=3, tol=0, verbose=True).fit(small_counts())
    assert "3/3" in capsys.readouterr().err


def test_the_factors_cannot_be_edited_behind_the_models_back():
    with pytest.raises(ValueError, match="read-only"):
        ImplicitALS(4).fit(small_counts()).item_factors_[0] = 0


def test_terabytes_of_scores_are_refused_with_the_alternative():
    model = ImplicitALS(1, max_iter=1).fit(sparse.eye_array(20, 10**6))
    with pytest.raises(MemoryError, match=r"8,000\.0 GB.*Use recommend"):
        model.decision_function(sparse.coo_array((10**6, 10**6)))


def test_show_versions_reports_the_level_openmp_and_blas(capsys):
    show_versions()
    report = capsys.readouterr().out
    assert all(word in report for word in ("CPU level: ", "baseline", "OpenMP: ", "BLAS: "))


@pytest.mark.parametrize("counts", [[7], [2, -9], [5, 1, 30], [8, 1, 30, 2]])
def test_the_automatic_epsilon_follows_the_median_size(counts):
    model = ImplicitALS(1, allow_negative=True).fit([counts])
    assert model.epsilon_ == pytest.approx(np.median(np.abs(counts)) / (np.e - 1))
