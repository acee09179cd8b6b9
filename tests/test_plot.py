from itertools import combinations
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy.stats import loguniform
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import silhouette_score
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    ShuffleSplit,
)

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.datasets import make_interactions, make_orders, make_ratings
from alsrec.model_selection import TimeSplit, backtest
from alsrec.plot import BacktestDisplay, ItemMapDisplay, LossCurveDisplay, SearchDisplay

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def topics():
    counts, truth = make_interactions(300, 60, n_components=3, return_truth=True, random_state=0)
    return ImplicitALS(3, reg=1, alpha=2, random_state=0).fit(counts), truth.topic


def test_loss_curve_is_drawn_on_the_given_axes(topics):
    model, ax = topics[0], plt.subplots()[1]
    LossCurveDisplay.from_estimator(model, ax=ax, marker="x")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.loss_curve_)
    with pytest.raises(NotFittedError):
        LossCurveDisplay.from_estimator(ImplicitALS())


def test_heat_map_shows_the_best_score_over_other_parameters():
    grid = {"n_components": [4, 2], "reg": [10, "auto", 0.5], "fit_bias": [False, True]}
    search = GridSearchCV(ExplicitALS(max_iter=3, tol=0, random_state=0), grid, cv=2, refit=False)
    search.fit(make_ratings(60, 30, random_state=0))
    display = SearchDisplay.from_search(search)
    results = pd.DataFrame(search.cv_results_).astype({"param_reg": str})
    best = results.pivot_table("mean_test_score", "param_n_components", "param_reg", aggfunc="max")
    np.testing.assert_array_equal(display.image_.get_array(), best)
    assert [tick.get_text() for tick in display.ax_.get_xticklabels()] == ["0.5", "10", "auto"]
    with pytest.raises(ValueError, match="'alpha' must name one of the searched"):
        SearchDisplay.from_search(search, x="alpha")


@pytest.fixture(scope="module")
def halving():
    events = make_interactions(60, 20, as_frame=True, random_state=0).astype({"item": str})
    grid = {"estimator__n_components": [2, 3, 4], "estimator__reg": [0.3, 1, 3]}
    shop = Recommender(ImplicitALS(alpha=2, user_shrinkage=0), random_state=0)
    options = {"resource": "estimator__max_iter", "min_resources": 1, "max_resources": 9}
    cv = ShuffleSplit(1, random_state=0)
    return HalvingGridSearchCV(shop, grid, cv=cv, **options).fit(events)


@pytest.mark.parametrize("number", [0, 1])
def test_a_heat_map_of_a_halving_search_has_one_round(halving, number):
    display = SearchDisplay.from_search(halving, x="reg", y="n_components", round=number)
    results, expected = pd.DataFrame(halving.cv_results_), np.full((3, 3), np.nan)
    for _, row in results[results["iter"] == number].iterrows():
        column = [0.3, 1, 3].index(row["param_estimator__reg"])
        expected[row["param_estimator__n_components"] - 2, column] = row["mean_test_score"]
    np.testing.assert_array_equal(display.scores, expected)
    assert display.ax_.get_title() == f"Round {number}: max_iter={3**number}"
    with pytest.raises(ValueError, match="round must be"):
        SearchDisplay.from_search(halving, round=3)


def test_panels_keep_the_rounds_apart_and_mark_the_winner_of_the_last(halving):
    results = dict(halving.cv_results_)
    results["mean_test_score"] = results["mean_test_score"] - results["iter"]  # Early ones lead.
    search = SimpleNamespace(cv_results_=results, resource=halving.resource)
    by_resource, _, by_reg = SearchDisplay.from_search(search).panels_
    *rounds, ring = (points.get_offsets()[:, 1] for points in by_reg.collections)
    for number, scores in enumerate(rounds):
        np.testing.assert_array_equal(scores, results["mean_test_score"][results["iter"] == number])
    assert (len(rounds), ring.item()) == (3, halving.best_score_ - 2)
    lines = by_resource.collections[0].get_segments()
    assert sorted(map(len, lines)) == [1] * 6 + [2] * 2 + [3]


def test_a_random_search_has_a_panel_for_each_parameter():
    space = {"reg": loguniform(0.01, 100), "n_components": [2, 3]}
    model, cv = ExplicitALS(max_iter=2, tol=0), ShuffleSplit(1, random_state=0)
    search = RandomizedSearchCV(model, space, n_iter=14, cv=cv, random_state=0, refit=False)
    results = search.fit(make_ratings(60, 30, random_state=0)).cv_results_
    for names in ({}, {"x": "n_components", "y": "reg"}):
        by_size, by_reg = SearchDisplay.from_search(search, **names).panels_
        expected = np.column_stack([results["param_reg"], results["mean_test_score"]])
        np.testing.assert_array_equal(by_reg.collections[0].get_offsets(), expected)
        assert (by_size.get_xscale(), by_reg.get_xscale()) == ("linear", "log")
    with pytest.raises(ValueError, match="refit=True"):
        LossCurveDisplay.from_estimator(search)


def test_any_object_with_a_path_of_candidates_is_a_search():
    start = {"alpha": 1, "damping": "$\\bad$", "n_components": 8, "reg": 1.0}
    steps = [{}, {"reg": 3.0}, {"alpha": 2}, {"damping": None}, {"n_components": 16}]
    results = {"params": [start | step for step in steps], "mean_test_score": [1, 2, 5, np.nan, 3]}
    display = SearchDisplay.from_search(SimpleNamespace(cv_results_=results), ax=plt.subplots()[1])
    display.figure_.canvas.draw()
    labels = [panel.get_xlabel() for panel in display.panels_]
    assert labels == [
        f"{name}\nbest: {value}" for name, value in (start | {"alpha": 2, "reg": 1}).items()
    ]
    with pytest.raises(NotFittedError):
        SearchDisplay.from_search(GridSearchCV(ImplicitALS(), {}))


def test_a_search_stands_for_its_best_model(halving):
    best = halving.best_estimator_
    losses = LossCurveDisplay.from_estimator(halving).losses
    np.testing.assert_array_equal(losses, best.estimator_.loss_curve_)
    maps = [ItemMapDisplay.from_estimator(e, items=["3", "1", "7"]) for e in (halving, best)]
    np.testing.assert_array_equal(*(display.coordinates for display in maps))


@pytest.mark.parametrize(("n_items", "are_all_shown"), [(40, True), (300, False)])
def test_labels_overlap_neither_each_other_nor_the_frame(n_items, are_all_shown):
    points = np.random.default_rng(0).normal(size=(n_items, 2)) ** 3
    labels = [f"The film of number {number}, a long title" for number in range(n_items)]
    display = ItemMapDisplay(points, labels=labels).plot()
    display.figure_.set_dpi(150)
    display.figure_.canvas.draw()
    boxes = [Text.get_window_extent(text) for text in display.ax_.texts if text.get_visible()]
    assert len(boxes) >= 40
    assert (len(boxes) == n_items) == are_all_shown
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(display.ax_.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_item_map_separates_planted_topics(topics):
    model, topic = topics
    assert silhouette_score(ItemMapDisplay.from_estimator(model).coordinates, topic) > 0.6


def test_labels_stay_text(topics):
    labels = ["$5 \\notacommand $10", "b", "c"]
    display = ItemMapDisplay.from_estimator(topics[0], items=[9, 2, 4], labels=labels)
    display.figure_.canvas.draw()
    assert [text.get_text() for text in display.ax_.texts] == labels


@pytest.mark.parametrize(
    ("options", "message"),
    [({"items": [0, -1]}, "holds -1"), ({"labels": ["a"]}, "1 texts for 60")],
)
def test_item_map_refuses_items_and_labels_that_do_not_fit(topics, options, message):
    with pytest.raises(ValueError, match=message):
        ItemMapDisplay.from_estimator(topics[0], **options)


def test_displays_take_a_recommender_and_its_ids():
    events = make_interactions(60, 20, as_frame=True, random_state=0).astype({"item": str})
    recommender = Recommender(ImplicitALS(3, reg=1, random_state=0)).fit(events)
    everything = ItemMapDisplay.from_estimator(recommender).coordinates
    backwards = ItemMapDisplay.from_estimator(recommender, items=recommender.item_ids_[::-1])
    np.testing.assert_allclose(backwards.coordinates[::-1], everything, atol=1e-4)
    losses = LossCurveDisplay.from_estimator(recommender).losses
    np.testing.assert_array_equal(losses, recommender.estimator_.loss_curve_)


@pytest.fixture(scope="module")
def results():
    shop = Recommender(ImplicitALS(4, reg=3), time="time", random_state=0)
    orders, cv = make_orders(80, 60, random_state=0), TimeSplit(time="time", n_splits=3)
    return backtest(shop, orders, cv=cv, exclude_seen=False)


def test_a_backtest_has_a_line_with_error_bars_for_the_model_and_each_baseline(results):
    display = BacktestDisplay.from_results(results, metric="recall")
    assert list(display.errorbars_) == ["model", "popular", "trending", "own history"]
    for name, (line, _, [bars]) in display.errorbars_.items():
        assert list(line.get_xdata()) == list(results)
        for result, bar in zip(results.values(), bars.get_segments(), strict=True):
            score, error = (of[name]["recall@10"] for of in (result.scores, result.standard_errors))
            np.testing.assert_allclose(bar[:, 1], [score - error, score + error])
    assert BacktestDisplay.from_results(results).ax_.get_ylabel() == "ndcg@10"
    with pytest.raises(ValueError, match="metric must be one of"):
        BacktestDisplay.from_results(results, metric="rmse")
    with pytest.raises(TypeError, match="for each cut"):
        BacktestDisplay.from_results(results[min(results)])


def test_names_in_a_backtest_stay_text(results):
    named = {f"$\\bad{number}$": result for number, result in enumerate(results.values())}
    display = BacktestDisplay.from_results(named, name=r"_$\bad$", metric="coverage")
    display.figure_.canvas.draw()
    assert display.ax_.get_legend().get_texts()[0].get_text() == r"_$\bad$"
