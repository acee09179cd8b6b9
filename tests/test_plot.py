import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GridSearchCV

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
