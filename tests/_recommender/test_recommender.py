import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from events import ALL_MODELS, MODELS, each_model, fitted, make_events, small
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from alsrec import ExplicitALS, ImplicitALS, ItemKNN, Popular, Recommender
from alsrec.metrics import ndcg_at_n
from alsrec.model_selection import UserKFold, evaluate


@pytest.mark.filterwarnings("ignore:.*that were not in fit")
@parametrize_with_checks(
    [
        Recommender(model)
        for model in (*(als(2, max_iter=3) for als in MODELS), Popular(), ItemKNN())
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_only_a_rating_model_makes_a_regressor():
    assert is_regressor(Recommender(ExplicitALS()))
    assert not is_regressor(Recommender(ImplicitALS()))


@each_model
def test_it_learns_what_the_model_learns_from_the_merged_matrix(model):
    events = make_events()
    weights = np.random.default_rng(0).integers(1, 4, len(events))
    rec = fitted(model, events, weights, dtype="float64")
    pairs = events.assign(sum=events.y * weights, weight=weights).groupby(["who", "what"])
    sums, totals = (pairs[name].sum().unstack().fillna(0).to_numpy() for name in ("sum", "weight"))
    plain = small(model).set_params(random_state=0)
    if model is ExplicitALS:
        plain.fit(sums / np.maximum(totals, 1), entry_weight=totals)
    else:
        plain.fit(sums)
    np.testing.assert_allclose(rec.estimator_.item_factors_, plain.item_factors_, atol=1e-9)
    assert rec.user_ids_.tolist() == sorted(set(events.who))


@pytest.mark.parametrize(
    "convert",
    [
        lambda events: events.sample(frac=1, random_state=0),
        lambda events: events.astype({"who": object, "what": float}),
        lambda events: events.astype({"who": "category", "what": "category"}),
        lambda events: events.astype({"what": "int16"}),
        pl.from_pandas,
        lambda events: pl.from_pandas(events).cast({"who": pl.Categorical, "what": pl.UInt64}),
        lambda events: pa.Table.from_pandas(events),
    ],
)
def test_any_table_gets_the_same_answer_in_its_own_kind_and_types(convert):
    events = make_events()
    expected = fitted(ImplicitALS, events).recommend(["u03", "u01"], 3)
    table = convert(events)
    answer = fitted(ImplicitALS, table).recommend(["u03", "u01"], 3)
    assert type(answer) is type(table)
    given, answer = nw.from_native(table), nw.from_native(answer)
    assert answer.to_dict(as_series=False) == expected.to_dict("list")
    assert (answer["user"].dtype, answer["item"].dtype) == (given["who"].dtype, given["what"].dtype)


def test_arrays_get_a_structured_array():
    rec = Recommender(ImplicitALS(2)).fit(np.array([[2**62, 5], [2**62 + 1, 6]]))
    assert rec.recommend(2**62 + 1)[["user", "item", "rank"]].tolist() == [(2**62 + 1, 5, 1)]


def test_later_tables_are_read_by_name():
    events = make_events()
    rec = fitted(ExplicitALS, events)
    np.testing.assert_array_equal(rec.predict(events[["what", "who"]]), rec.predict(events))
    with pytest.raises(ValueError, match="'who' is not a column"):
        rec.predict(events.rename(columns={"who": "name"}))


def test_bare_pairs_are_user_then_item_unless_that_is_unclear():
    events, pair = make_events(), [("u01", 100)]
    expected = fitted(ExplicitALS, events).predict(pair)
    assert fitted(ExplicitALS, events[["y", "what", "who"]]).predict(pair) == expected
    rec = Recommender(ImplicitALS(2), user="who", item="what").fit(events[["what", "who"]])
    with pytest.raises(ValueError, match="order of these pairs is unclear"):
        rec.predict(pair)


@pytest.mark.parametrize(
    "labels",
    [
        ["movie", "userId", "y"],
        ["InvoiceNo", "StockCode", "CustomerID"],
        ["Unnamed: 0", "who", "what"],
    ],
)
def test_default_positions_that_the_names_contradict_are_refused(labels):
    with pytest.raises(ValueError, match="looks like the wrong one"):
        Recommender(ImplicitALS(2)).fit(make_events().set_axis(labels, axis=1))


def test_a_rating_of_zero_is_a_rating_and_a_count_of_zero_teaches_nothing():
    events = make_events()
    events.loc[events.who == "u00", "y"] = 0
    assert "u00" in fitted(ExplicitALS, events).user_ids_
    rec, seen = fitted(ImplicitALS, events), events.what[events.who == "u00"]
    assert "u00" in rec.user_ids_
    assert rec.recommend("u00").item.equals(rec.recommend("stranger", banned=seen).item)


def test_unknown_ids_get_the_biases():
    rec = fitted(lambda k: ExplicitALS(k, reg=3), make_events())
    model, user, item = rec.estimator_, rec.user_ids_[2], rec.item_ids_[3]
    expected = model.global_bias_ + np.array([model.item_bias_[3], model.user_bias_[2], 0])
    found = rec.predict([("new", item), (user, -1), ("new", -1)])
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_an_unknown_user_gets_popular_items():
    events = make_events()
    popular = events.drop_duplicates(["who", "what"]).what.value_counts().index
    assert set(fitted(ImplicitALS, events).recommend("new", 3)["item"]) <= set(popular[:6])


def test_a_rating_model_scores_minus_the_rmse():
    events = make_events()
    rec, test, weights = fitted(ExplicitALS, events[50:]), events[:50], np.arange(50)
    rmse = root_mean_squared_error(test.y, rec.predict(test), sample_weight=weights)
    assert rec.score(test, test.y, weights) == pytest.approx(-rmse)


def test_a_ranking_model_scores_ndcg_on_unseen_pairs_and_misses_unknown_items():
    events = make_events()
    train, test = events[80:], pd.concat([events[:80], events[:1].assign(what=0)])
    rec = fitted(ImplicitALS, train)
    fresh = test.merge(train[["who", "what"]], how="left", indicator=True)
    relevant = pd.crosstab(*fresh[fresh._merge == "left_only"][["who", "what"]].T.to_numpy())
    relevant = relevant.reindex(columns=range(events.what.max() + 1), fill_value=0)
    lists = rec.recommend(relevant.index)["item"].to_numpy().reshape(-1, 10)
    assert rec.score(test) == pytest.approx(ndcg_at_n(relevant.to_numpy(), lists))


@pytest.mark.parametrize("model", ALL_MODELS)
def test_every_model_is_evaluated_on_the_lists_that_it_serves(model):
    events = make_events().drop_duplicates(["who", "what"])
    rec, test = fitted(model, events[80:]), events[:80]
    served = rec.recommend(test.who.unique(), 5).merge(
        test, left_on=["user", "item"], right_on=["who", "what"]
    )
    result = evaluate(rec, test, test.y, metrics="precision", n=5, relevant_from=1)
    assert result["model"]["precision@5"] == pytest.approx(len(served) / 5 / test.who.nunique())


def test_a_search_tunes_the_inner_model():
    events = make_events()
    rec = Recommender(ExplicitALS(2), user="who", item="what", random_state=0)
    search = GridSearchCV(rec, {"estimator__reg": [1e-4, 5]}, cv=UserKFold(3, random_state=0))
    assert search.fit(events, events.y).best_params_ == {"estimator__reg": 5}


@each_model
def test_folds_of_a_sorted_table_warn_and_name_the_splitter(model):
    events = make_events().sort_values("who")
    with pytest.warns(UserWarning, match="UserKFold"):
        cross_val_score(Recommender(model(2)), events, events.y, cv=2)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (ExplicitALS, lambda X: (X, None), "learns from ratings"),
        (ExplicitALS, lambda X: (X, X.y.astype(str)), "y holds text"),
        (ExplicitALS, lambda X: (X, X.y * 1e39), "overflows float32"),
        (ExplicitALS, lambda X: (X[:0], X.who[:0]), "nothing to learn from"),
        (ImplicitALS, lambda X: (X, -X.y), "negative values"),
        (ImplicitALS, lambda X: (X, X.y, -X.y), "sample_weight has .* negative"),
        (ImplicitALS, lambda X: (X, X.y, 0 * X.y), "nothing to learn from"),
        (ImplicitALS, lambda X: (X.assign(who=X.who.shift()), X.y), "'who' has 1 missing"),
        (ImplicitALS, lambda X: (sparse.eye_array(3), None), "sparse matrix"),
    ],
)
def test_bad_input_is_explained_and_leaves_the_last_fit(model, change, message):
    events = make_events()
    rec = fitted(model, events)
    before = rec.predict(events)
    with pytest.raises((TypeError, ValueError), match=message):
        rec.fit(*change(events))
    np.testing.assert_array_equal(rec.predict(events), before)


@each_model
def test_a_model_without_histories_never_recommends_seen_items_unasked(model):
    events = make_events()
    whole = fitted(model, events)
    ids = whole.user_ids_, pd.Series(whole.item_ids_)
    rec = Recommender.from_model(whole.estimator_, *ids, user="who", item="what")
    for call in (
        lambda: rec.recommend("u01"),
        lambda: rec.explain("u01", events.what[0]),
        lambda: rec.partial_fit(events, events.y),
        lambda: rec.remove_users("u01"),
    ):
        with pytest.raises(ValueError, match=r"holds no histories.*set_history"):
            call()
    expected = whole.recommend("u01")
    assert rec.recommend("u01", exclude_seen=False, exclude=events).equals(expected)
    assert rec.set_history(events, events.y).recommend("u01").equals(expected)
    with pytest.raises(ValueError, match="user_ids has 2 ids"):
        Recommender.from_model(whole.estimator_, ["a", "b"], whole.item_ids_)
