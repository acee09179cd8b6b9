"""A Recommender with columns of context."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import alsrec
from alsrec import ExplicitALS, ImplicitALS, ItemKNN, Popular, Recommender
from alsrec._context import layer
from alsrec._recommender import updates
from alsrec._saving import format as saving
from alsrec.model_selection import Scorer, evaluate

N_USERS, N_ITEMS, MEALS = 200, 90, np.array(["breakfast", "lunch", "dinner"])
COLUMNS = ["meal", "noise"]


def meals(n=6000, seed=0):
    """A third of the items suit each meal, and each user has a usual order for each."""
    random = np.random.default_rng(seed)
    users, meal = random.integers(N_USERS, size=n), random.integers(3, size=n)
    kind = np.where(random.random(n) < 0.8, meal, random.integers(3, size=n))
    items = 3 * (2 * random.integers(N_ITEMS // 6, size=n) + users % 2) + kind
    items = np.where(random.random(n) < 0.3, (7 * users + 31 * meal) % N_ITEMS, items)
    columns = {"user": users, "item": items, "meal": MEALS[meal]}
    return pd.DataFrame(columns | {"noise": random.integers(5, size=n), "time": random.random(n)})


def ratings(table):
    """Each meal has an offset and a bias for each item. The noise has a spread of 0.3."""
    meal, random = table.meal.map(list(MEALS).index).to_numpy(), np.random.default_rng(1)
    of_items = np.random.default_rng(2).normal(0, 0.5, (N_ITEMS, 3))
    effect = 0.5 * (meal - 1) + of_items[table.item, meal]
    plain = 3 + 0.5 * (-1) ** (table.user + table.item // 3).to_numpy()
    return plain + effect + random.normal(0, 0.3, len(table))


def rows(table, y):
    return (table, ratings(table)) if y else (table,)


def make(model, time=None, context=COLUMNS, **options):
    return Recommender(model, time=time, context=context, random_state=0, **options)


BY_RATING = ExplicitALS(4, rank_by="rating")  # So that lists can be checked against `predict`.
CASES = {
    "als": (ImplicitALS(8), None),
    "als in time": (ImplicitALS(8), "time"),
    "knn": (ItemKNN(), None),
    "knn in time": (ItemKNN(), "time"),
    "popular": (Popular(), None),
    "ratings": (BY_RATING, None),
    "ratings in time": (BY_RATING, "time"),
}


@cache
def _fit(name):
    return make(*CASES[name]).fit(*rows(meals(), "ratings" in name))


def fit(name):
    return pickle.loads(pickle.dumps(_fit(name)))


@pytest.fixture(params=CASES)
def name(request):
    return request.param


TEST = meals(600, seed=5)


def test_the_column_that_matters_is_trusted_and_noise_is_not(name):
    fitted, test = fit(name), rows(TEST, "ratings" in name)
    assert any(fitted.context_weights_["meal"].values())
    assert not any(fitted.context_weights_["noise"].values())
    assert fitted.score(*test) > fitted.score(TEST.assign(meal=None), *test[1:]) + 0.05


def test_a_planted_effect_on_ratings_is_mostly_recovered():
    train, test = (table.assign(meal=table.meal.to_numpy()[::-1]) for table in (meals(), TEST))
    without, found = (
        make(ExplicitALS(4), context=context).fit(*rows(train, True)).score(*rows(test, True)) ** 2
        for context in (None, COLUMNS)
    )
    assert without - found > 0.75 * (without - 0.3**2)


@pytest.mark.parametrize("value", [None, np.nan, "", "supper"])
def test_a_missing_or_unseen_value_is_no_context(name, value):
    fitted = fit(name)
    plain = make(*CASES[name], context=None).fit(*rows(meals(), "ratings" in name))
    assert_array_equal(fitted.predict(TEST.assign(meal=value)), plain.predict(TEST))
    for context in (None, {}, {"meal": value}):
        pd.testing.assert_frame_equal(
            fitted.recommend([1, 2], context=context), plain.recommend([1, 2])
        )


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_lists_hold_the_best_of_all_predicted_scores(name, exclude_seen):
    fitted, users = fit(name), [3, 3, -5, 8, 3]
    asked = pd.DataFrame({"meal": ["lunch", "dinner", "lunch", None, "lunch"], "noise": 1})
    lists = fitted.recommend(users, 5, context=asked, exclude_seen=exclude_seen)
    assert list(lists.columns) == ["query", "user", "item", "rank", "score"]
    for query, found in lists.groupby("query"):
        pairs = pd.DataFrame({"user": users[query], "item": range(N_ITEMS), **asked.iloc[query]})
        scores = fitted.predict(pairs)
        if exclude_seen:
            scores[meals().query(f"user == {users[query]}").item] = -np.inf
        assert (found.user == users[query]).all()
        assert_allclose(found.score, np.sort(scores)[:-6:-1], rtol=1e-4, atol=1e-4)
        assert_allclose(found.score, scores[found.item], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("block", [10, 10**6])
def test_filters_follow_their_user_to_each_query(block, monkeypatch):
    monkeypatch.setattr(layer, "_BLOCK_ENTRIES", block)
    context = pd.DataFrame({"meal": MEALS, "noise": 0})
    options = {"candidates": {9: [1, 2], 4: [5, 6]}, "exclude": {4: [6]}, "exclude_seen": False}
    lists = fit("als").recommend([9, 4, 9], context=context, **options)
    assert lists.groupby("query").item.agg(set).tolist() == [{1, 2}, {5}, {1, 2}]


def test_visitors_take_a_context():
    fitted, history = fit("als in time"), meals().query("user in (4, 9)").sort_values("user")[::-1]
    assert (
        fitted.recommend_from_history([0, 1, 2], n=5, context={"meal": "lunch"}).item % 3 == 1
    ).all()
    context = pd.DataFrame({"meal": ["dinner", "breakfast"], "noise": 0})
    lists = fitted.recommend_from_history(history, n=2, context=context)
    assert lists.user.tolist() == [9, 9, 4, 4]
    assert (lists.item % 3).tolist() == [2, 2, 0, 0]


def test_an_explanation_adds_up_and_names_the_context(name):
    fitted = fit(name)
    pair = pd.DataFrame({"user": 3, "item": 4, "meal": ["lunch", None], "noise": 0})
    score, plain = fitted.predict(pair)
    parts = fitted.explain(3, 4, context={"meal": "lunch"})
    listed = fitted.recommend(3, allowed=[4], exclude_seen=False, context={"meal": "lunch"})
    assert parts.contribution.sum() == pytest.approx(listed.score[0], rel=1e-3, abs=1e-3)
    assert parts.query("source == 'context'").contribution.item() == pytest.approx(
        score - plain, abs=1e-3
    )


def test_each_test_event_is_a_query():
    fitted, banned = fit("als in time"), {user: [0, 1, 2] for user in range(0, N_USERS, 2)}
    test = TEST[(TEST.user % 2 == 1) | (TEST.item > 2)]
    for exclude in (banned, None):
        lists = fitted.recommend(test.user, context=test, exclude_seen=False, exclude=exclude)
        hits = lists[lists.item == test.item.to_numpy()[lists["query"]]]
        expected = (1 / np.log2(hits["rank"] + 1)).sum() / len(test)
        result = evaluate(
            fitted, test, exclude_seen=False, exclude=exclude, by=["repeat", "history"]
        )
        assert result["model"]["ndcg@10"] == pytest.approx(expected)
    assert Scorer(exclude_seen=False)(fitted, test) == pytest.approx(expected)
    assert 0.5 < Scorer("auc")(fitted, test) < 1


def test_ratings_are_evaluated_in_their_context():
    fitted, y = fit("ratings"), ratings(TEST)
    result = evaluate(fitted, TEST, y, by="history")
    assert result["model"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((fitted.predict(TEST) - y) ** 2))
    )
    assert result["baseline"]["rmse"] > result["model"]["rmse"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.to_numpy])
def test_any_kind_of_table_in_any_order_gives_the_same_scores(convert):
    table = meals().assign(noise=lambda t: (t.noise > 2).astype("boolean").mask(t.noise == 0))
    table["meal"] = table.meal.mask(table.index % 10 == 0).astype("category")
    expected = make(Popular()).fit(table).predict(table)
    found = make(Popular(), context=[2, 3]).fit(convert(table[::-1].reset_index(drop=True)))
    assert_allclose(found.predict(convert(table)), expected, rtol=1e-3, atol=1e-3)


def test_a_new_value_counts_from_the_next_refit(name):
    fitted, are_ratings = fit(name), "ratings" in name
    news = meals(2000, seed=7).eval("time = time + 1").query("meal == 'lunch'")
    y, news = rows(news, are_ratings)[1:], news.assign(meal="brunch")
    asked = TEST.assign(meal="brunch", user=-1)
    fitted.partial_fit(news, *y)
    assert_array_equal(fitted.predict(asked), fitted.predict(asked.assign(meal=None)))
    fitted.set_params(refit_after=1e-6).partial_fit(
        *rows(meals(3000, seed=8).eval("time = time + 2"), are_ratings)
    )
    change = fitted.predict(asked) - fitted.predict(asked.assign(meal=None))
    if are_ratings:
        as_lunch = fitted.predict(asked.assign(meal="lunch")) - fitted.predict(asked) + change
        assert np.corrcoef(change, as_lunch)[0, 1] > 0.6
    else:
        assert np.median(change[TEST.item % 3 == 1]) > 0 > np.median(change[TEST.item % 3 != 1])


def test_new_users_and_items_can_be_scored_in_context(name):
    fitted = fit(name)
    news = TEST[:3].assign(user=[500, 1, 500], item=[2, 700, 700], time=1.0)
    fitted.partial_fit(news, [3, 4, 2])
    lists = fitted.recommend([500, 1], N_ITEMS + 1, context={"meal": "lunch"}, exclude_seen=False)
    assert_allclose(
        lists.score, fitted.predict(lists.assign(meal="lunch", noise=0)), atol=1e-3, rtol=1e-4
    )


def test_one_pair_keeps_its_rating_in_each_context():
    table = pd.DataFrame(
        [(u, i, m) for u in range(40) for i in range(10) for m in MEALS],
        columns=["user", "item", "meal"],
    ).assign(time=np.random.default_rng(0).random(1200))
    y = 2.0 + table.meal.map(list(MEALS).index)
    for time in (None, "time"):
        fitted = make(ExplicitALS(2), time, "meal").fit(table, y + 0.1 * (table.item % 3))
        assert_allclose(np.diff(fitted.predict(table[:3])), 1, atol=0.2)


def test_a_failed_update_changes_nothing(monkeypatch):
    fitted = fit("als")
    before, context = fitted.predict(TEST), fitted.fitted_.context
    monkeypatch.setattr(updates, "_update_predictor", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitted.partial_fit(TEST[:5].assign(meal="supper"))
    with pytest.raises(ZeroDivisionError):
        fitted.remove_events(meals()[:5])
    assert (len(context.log), len(context.columns[0].index)) == (6000, 3)
    assert_array_equal(fitted.predict(TEST), before)


def test_removal_forgets_events_and_values(name):
    fitted, table = fit(name), meals()
    fitted.partial_fit(TEST[:1].assign(user=0, meal="secret", time=1.0), [3])
    fitted.remove_users([0, 5]).remove_items([1, 40]).remove_events(
        table.query("user == 7 and item > 40")
    )
    left = table.query(
        "user not in (0, 5) and item not in (1, 40) and not (user == 7 and item > 40)"
    )
    log, values = fitted.fitted_.context.log, fitted.fitted_.context.columns[0].index.ids
    assert_array_equal(fitted.user_ids_[log.users], left.user)
    assert_array_equal(fitted.item_ids_[log.items], left.item)
    assert_array_equal(values[log.codes[:, 0]], left.meal)
    assert "secret" not in values
    assert np.corrcoef(fitted.predict(left), _fit(name).predict(left))[0, 1] > 0.95


def test_setting_the_same_history_changes_nothing(name):
    fitted = fit(name).set_history(*rows(meals(), "ratings" in name))
    assert_allclose(fitted.predict(TEST), _fit(name).predict(TEST), rtol=1e-4, atol=1e-4)


def test_a_loaded_or_cloned_recommender_is_the_same(name, tmp_path):
    fitted, are_ratings = fit(name), "ratings" in name
    alsrec.save(fitted, tmp_path / "model.npz")
    twins = alsrec.load(tmp_path / "model.npz"), clone(fitted).fit(*rows(meals(), are_ratings))
    expected = fitted.partial_fit(*rows(TEST[:20], are_ratings)).predict(TEST)
    for twin in twins:
        assert twin.context_weights_ == fitted.context_weights_
        assert_allclose(
            twin.partial_fit(*rows(TEST[:20], are_ratings)).predict(TEST),
            expected,
            rtol=1e-4,
            atol=1e-4,
        )


@pytest.mark.parametrize(
    "damage",
    [
        lambda c: c["columns"][0]["effect"]["item_biases"]["keys"].__iadd__(N_ITEMS),
        lambda c: c["columns"][0]["effect"]["item_biases"]["keys"].fill(0),
        lambda c: c["columns"][0]["effect"].update(shifts=np.zeros((3, 2), "f4")),
        lambda c: c["columns"][0].update(position=9),
        lambda c: c["columns"].pop(),
        lambda c: c["events"]["items"].fill(N_ITEMS),
        lambda c: c["events"]["codes"].fill(3),
    ],
)
def test_a_damaged_file_is_refused(damage, monkeypatch, tmp_path):
    state = saving._context_state((fitted := fit("als")).fitted_.context)
    damage(state)
    monkeypatch.setattr(saving, "_context_state", lambda _: state)
    alsrec.save(fitted, tmp_path / "model.npz")
    with pytest.raises(ValueError, match="context"):
        alsrec.load(tmp_path / "model.npz")


def test_too_few_events_or_an_empty_column_teach_nothing(tmp_path):
    for table in (meals(20), meals(500).assign(meal=None, noise=1)):
        fitted = make(ImplicitALS(2), refit_after=None).fit(table)
        assert not any(w for own in fitted.context_weights_.values() for w in own.values())
        fitted.partial_fit(table[:2].assign(meal="tea"))
        alsrec.save(fitted.remove_events(table), tmp_path / "model.npz")
        assert (
            len(alsrec.load(tmp_path / "model.npz").recommend(1, 3, context={"meal": "tea"})) == 3
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.set_params(context=["mael"]).fit(TEST), "'mael' is not a column"),
        (lambda r: r.set_params(context=["meal", 2]).fit(TEST), "twice"),
        (lambda r: r.set_params(context=["user"]).fit(TEST), "also taken"),
        (lambda r: r.set_params(context=TEST).fit(TEST), "list of names"),
        (lambda r: r.fit(TEST.assign(meal=pd.Timestamp(0))), "holds times"),
        (lambda r: r.fit(TEST.assign(meal=["a", 1] * 300)), "holds int and str"),
        (lambda r: r.partial_fit(TEST[:5].assign(meal="tea", noise="x")), "holds strings"),
        (lambda r: r.partial_fit(TEST[["user", "item"]]), "lacks the context column 'meal'"),
        (lambda r: r.predict([(1, 2)]), "lacks the context column 'meal'"),
        (lambda r: r.recommend(1, context={"mael": 1}), "has the key 'mael'"),
        (lambda r: r.recommend(1, context={"meal": ["lunch"]}), "must be one value"),
        (lambda r: r.recommend([1, 2], context=TEST), "600 rows, but 2 users"),
        (
            lambda r: make(Popular(), context=None).fit(TEST).recommend(1, context={}),
            "without context",
        ),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fitted := fit("als"))
    assert_array_equal(fitted.predict(TEST), _fit("als").predict(TEST))
    assert len(fitted.fitted_.context.columns[0].index) == 3


@pytest.mark.parametrize("model", [BY_RATING, ImplicitALS(4), alsrec.BPR(4), alsrec.ImputedSVD(4)])
def test_context_works_with_weights_in_double_precision(model):
    table, y = rows(meals(), True)
    weights = np.random.default_rng(0).choice([0, 0.5, 2], len(table))
    fitted = make(model, dtype="float64").fit(table, np.abs(y), weights)
    assert any(fitted.context_weights_["meal"].values())
    assert len(fitted.fitted_.context.log) == np.count_nonzero(weights)
    lists = fitted.recommend([1, 2], context={"meal": "lunch"}, exclude_seen=False)
    assert_allclose(lists.score, fitted.predict(lists.assign(meal="lunch", noise=None)))


def test_an_empty_request_has_an_empty_answer(name):
    fitted, nobody = fit(name), TEST[:0]
    assert not len(fitted.predict(nobody))
    assert not len(fitted.recommend(nobody.user, context=nobody, exclude_seen=False))
    assert_array_equal(fitted.partial_fit(nobody, []).predict(TEST), _fit(name).predict(TEST))


def test_a_late_rating_is_kept_for_its_context():
    fitted = fit("ratings in time")
    before = fitted.history_
    fitted.partial_fit(meals()[:1].assign(time=0.0), [1])
    assert (fitted.history_ != before).nnz == 0
    assert len(fitted.fitted_.context.log) == 6001
