from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import alsrec
from alsrec import ExplicitALS, ImplicitALS, ImplicitALSCV, Recommender
from alsrec._kernels.rows import Terms
from alsrec._models.implicit_search import Search
from alsrec.datasets import make_interactions, make_ratings

PLAYS = make_interactions(500, 200, n_components=12, random_state=0)
EVENTS = make_interactions(2000, 200, n_components=12, as_frame=True, random_state=0)
PAIRS = EVENTS[["user", "item"]]
TRAIN, TEST = PAIRS[PAIRS.index % 5 > 0], PAIRS[PAIRS.index % 5 == 0]


def fit(*arguments, **parameters):
    return ImplicitALSCV(*arguments, random_state=0, **parameters).fit(PLAYS)


def quality(model):
    return Recommender(model, random_state=0).fit(TRAIN).score(TEST)


@pytest.fixture(scope="module")
def tuned():
    return fit(16)


def test_it_passes_every_estimator_check():
    results = check_estimator(ImplicitALSCV(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"] == []


def test_the_search_starts_at_the_defaults_and_moves_one_setting_at_a_time(tuned):
    table, default = pd.DataFrame(tuned.cv_results_), ImplicitALS(16, random_state=0).fit(PLAYS)
    assert table.params[0] == pytest.approx({n: getattr(default, f"{n}_") for n in table.params[0]})
    assert min(table[f"param_{name}"].nunique() for name in ("reg", "alpha", "damping")) > 1
    assert (table.param_n_components == 16).all()
    assert table.mean_test_score[table.rank_test_score.idxmin()] == table.mean_test_score.max()
    assert table.mean_test_score[table.params == tuned.best_params_].item() == tuned.best_score_


def test_the_refit_is_the_plain_model_with_the_resolved_parameters(tuned):
    plain = ImplicitALS(**tuned.get_resolved_params()).fit(PLAYS)
    assert_array_equal(plain.decision_function(PLAYS), tuned.decision_function(PLAYS))


def test_a_learned_penalty_is_handed_over_as_it_was_asked_for():
    X = make_ratings(200, 80, random_state=0)
    first = ExplicitALS(8, random_state=0).fit(X)
    second = ExplicitALS(**first.get_resolved_params()).fit(X)
    assert_array_equal(second.decision_function(X), first.decision_function(X))


def test_it_leaves_a_bad_start_and_keeps_a_good_one():
    default = quality(ImplicitALS(16))
    assert quality(ImplicitALSCV(16)) > 0.99 * default
    with mock.patch("alsrec._models.implicit.default_alpha", return_value=20.0):
        bad, mended = quality(ImplicitALS(16)), quality(ImplicitALSCV(16))
    assert mended > 0.985 * default > bad


def test_lists_give_the_only_candidates_and_numbers_stay():
    model = fit([2, 16], reg=np.array([1, 10, 1e4]), alpha=3)
    table = pd.DataFrame(model.cv_results_)
    assert set(table.param_n_components) == {2, 16}
    assert set(table.param_reg) <= {1, 10, 1e4}
    assert set(table.param_alpha) == {3}
    assert (model.n_components_, model.reg_scaling_) == (16, "none")


def test_all_candidates_share_one_transposed_matrix():
    with mock.patch.object(Terms, "transpose", autospec=True, side_effect=Terms.transpose) as spy:
        n_candidates = len(fit(8).cv_results_["params"])
    assert n_candidates > 5
    assert spy.call_count == 3  # For the defaults' trial, the search and the refit.


def test_with_no_time_to_spare_only_the_defaults_are_tried():
    model, default = fit(8, time_budget=1e-9), ImplicitALS(8, random_state=0).fit(PLAYS)
    assert len(model.cv_results_["params"]) == 1
    assert_array_equal(model.item_factors_, default.item_factors_)


def test_the_progress_bar_shows_only_if_asked_for(capsys):
    fit(4)
    assert capsys.readouterr().err == ""
    model = fit(4, verbose=True)
    assert f"ImplicitALSCV: {len(model.cv_results_['params'])}fit" in capsys.readouterr().err


def test_with_times_it_validates_on_the_latest_events():
    events = PAIRS.assign(day=np.random.default_rng(0).integers(100, size=len(PAIRS)))
    with mock.patch.object(Search, "run", autospec=True, side_effect=Search.run) as spy:
        Recommender(ImplicitALSCV(4), time="day").fit(events)
    trial = spy.call_args.args[1]
    assert len(trial.known.entries.values) == (events.day < 90).sum()
    assert len(trial.test.held.values) == (events.day >= 90).sum()


def test_it_is_saved_with_its_results_and_takes_updates(tmp_path):
    shop = Recommender(ImplicitALSCV([4, 8]), random_state=0).fit(TRAIN)
    alsrec.save(shop, tmp_path / "shop.npz")
    loaded = alsrec.load(tmp_path / "shop.npz")
    tables = [pd.DataFrame(rec.estimator_.cv_results_) for rec in (shop, loaded)]
    pd.testing.assert_frame_equal(*tables)
    lists = [rec.partial_fit(TEST[:20]).recommend([0, 1]) for rec in (shop, loaded)]
    pd.testing.assert_frame_equal(*lists)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": []}, "alpha is an empty list"),
        ({"reg": [1, "auto"]}, "candidate for reg"),
        ({"n_components": [8, 2.5]}, "n_components must be an integer"),
        ({"damping": 5}, "damping"),
        ({"time_budget": 0}, "time_budget"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(**parameters)


def test_halving_by_sweeps_finds_the_penalty_that_works():
    search = HalvingGridSearchCV(
        ImplicitALS(12, alpha=3, random_state=0),
        {"reg": [0.001, 10, 1e5]},
        resource="max_iter",
        min_resources=2,
        max_resources=6,
        cv=2,
    )
    assert search.fit(PLAYS).best_params_["reg"] == 10
