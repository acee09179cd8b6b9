import pickle
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import timed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

pytest.importorskip("pyspark")

from pyspark import SparkContext
from pyspark.ml.recommendation import ALS

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.spark import fit, predict, recommend, user_vectors
from alsrec.spark._distributed import SparkRowSet

SHORT = {"max_iter": 2, "tol": 0}


def wrap(model, dtype="float64", **options):
    return Recommender(model, user="who", item="what", dtype=dtype, random_state=0, **options)


def assert_same_model(found, expected, tolerance=1e-7):
    assert_array_equal(found.user_ids_, expected.user_ids_, strict=True)
    assert_array_equal(found.item_ids_, expected.item_ids_, strict=True)
    pairs = pd.merge(
        pd.DataFrame({"who": [*expected.user_ids_, "stranger"]}),
        pd.DataFrame({"what": [*expected.item_ids_, 7]}),
        how="cross",
    )
    assert_allclose(found.predict(pairs), expected.predict(pairs), atol=tolerance)
    learned = {name: v for name, v in vars(expected.estimator_).items() if name.endswith("_")}
    for name, value in learned.items():
        close = value if isinstance(value, str) else pytest.approx(value, rel=tolerance)
        assert getattr(found.estimator_, name) == close, name


def before_solve(monkeypatch, number, action):
    solve, calls = SparkRowSet.solve, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return solve(*arguments)

    monkeypatch.setattr(SparkRowSet, "solve", interrupted)
    return calls


@pytest.mark.parametrize(
    ("model", "n_blocks", "dtype"),
    [
        (ExplicitALS(6, **SHORT), 1, "float64"),
        (ExplicitALS(6, reg=0.1, reg_scaling="weight", **SHORT), 3, "float32"),
        (ImplicitALS(**SHORT), None, "float64"),
        (ImplicitALS(6, reg=0.1, damping=0.6, nonnegative=True, **SHORT), 2, "float64"),
        (ImplicitALS(6, popularity_exponent=0.5, solver="cholesky", max_iter=1), 5, "float32"),
    ],
)
def test_equals_a_fit_on_one_machine(frame, events, held, model, n_blocks, dtype):
    expected = wrap(model, dtype).fit(events, events["rating"], events["trust"])
    found = fit(wrap(model, dtype), frame, weight="trust", n_blocks=n_blocks)
    assert_same_model(found, expected, 1e-7 if dtype == "float64" else 5e-4)
    assert held() == []
    with pytest.raises(ValueError, match="holds no histories"):
        found.recommend("a0")


def test_side_features_warm_start_and_histories_are_as_on_one_machine(frame, events):
    items = np.append(events["what"].unique(), 2**62 + 99)
    features = items, np.random.default_rng(0).normal(size=(len(items), 2))
    model = ImplicitALS(6, confidence="linear", max_iter=1, warm_start=True)
    expected = wrap(model, item_features=features).fit(events[:900])
    found = fit(pickle.loads(pickle.dumps(expected)), frame, None, keep_history=True)
    assert_same_model(found, expected.fit(events))
    assert (found.history_ != expected.history_).nnz == 0
    news = pd.DataFrame({"who": ["new", "a0"], "what": items[:2]})
    assert_same_model(found.partial_fit(news), expected.partial_fit(news))


@pytest.mark.parametrize(
    ("model", "half_life"),
    [
        (ImplicitALS(6, reg=0.02, reg_scaling="weight", **SHORT), "auto"),
        (ImplicitALS(6, reg=1, alpha=4, confidence="linear", max_iter=1), timedelta(days=9)),
        (ExplicitALS(3, reg=1, max_iter=1), timedelta(days=20)),
    ],
)
def test_time_is_as_on_one_machine(to_frame, held, model, half_life):
    shop = timed.shop().rename(columns={"user": "who", "item": "what"})
    shop["day"] = pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(shop["day"], "D")
    shop.loc[::17, "y"] = 0
    expected = wrap(model, time="day", half_life=half_life).fit(shop, shop["y"])
    found = fit(clone(expected), to_frame(shop), "y", keep_history=True, n_blocks=2)
    assert held() == []
    assert found.half_life_ == expected.half_life_
    assert found.fitted_.n_fitted == expected.fitted_.n_fitted
    news = shop[-5:].assign(who=999)
    for twin in (found, expected):
        twin.partial_fit(news, news["y"] + 1)
    assert_allclose(found.predict(shop), expected.predict(shop), atol=1e-5)
    assert_allclose(found.predict(news), expected.predict(news), atol=1e-5)


@pytest.mark.parametrize("implicit", [False, True])
def test_the_manuals_settings_give_mllibs_objective(to_frame, events, implicit):
    """MLlib ends by solving its users exactly, so from its items we must find the same users."""
    pairs = events.assign(who=events["who"].factorize()[0], what=events["what"].factorize()[0])
    frame = to_frame(pairs.drop_duplicates(["who", "what"]))
    als = ALS(rank=3, maxIter=1, regParam=0.1, alpha=2, implicitPrefs=implicit, seed=0)
    theirs = als.setUserCol("who").setItemCol("what").setNumBlocks(1).fit(frame)
    users, items = (
        np.array([features for _, features in sorted(factors.collect())])
        for factors in (theirs.userFactors, theirs.itemFactors)
    )

    same = {"reg": 0.1, "reg_scaling": "count", "max_iter": 1}
    if implicit:
        model = ImplicitALS(3, alpha=2, confidence="linear", allow_negative=True, **same)
    else:
        model = ExplicitALS(3, fit_bias=False, **same)
    predictor = (ours := fit(wrap(model), frame)).estimator_.predictor_
    predictor.rows[1].factors, predictor.grams = items, (users.T @ users, items.T @ items)
    found = [vector[:3] for _, vector in sorted(user_vectors(ours, frame).collect())]
    assert_allclose(found, users, atol=1e-4)


@pytest.mark.oldest_spark
def test_ids_are_told_apart_as_on_one_machine(spark):
    """Whatever their collation, and in decimals too long for int64."""
    rows = [("ann", 10**30), ("Ann", 10**30 + 1), ("bob", 10**30), ("bob", 7)]
    rows = [(who, Decimal(what)) for who, what in rows]
    frame = spark.createDataFrame(rows, "who string, what decimal(38, 2)")
    frame = frame.selectExpr("who collate UTF8_LCASE as who", "what")
    model = ImplicitALS(2, reg=0.1, alpha=1, confidence="linear", max_iter=1)
    found, expected = fit(wrap(model), frame, None), wrap(model).fit(frame.toArrow())
    assert_same_model(found, expected)
    lists = recommend(found, frame, seen=frame).select("user", "item").collect()
    everything = {(who, what) for who, _ in rows for _, what in rows}
    assert sorted(map(tuple, lists)) == sorted(everything - set(rows))
    scored = predict(found, frame).toArrow()
    assert_allclose(scored["prediction"], expected.predict(scored), atol=1e-7)


def test_a_failure_releases_everything_and_keeps_the_old_model(frame, events, held, monkeypatch):
    recommender = wrap(ExplicitALS(2, reg=1)).fit(events[:99], events["rating"][:99])
    before = pickle.dumps(recommender)

    def fail(*arguments):
        assert len(held()) == 3  # The blocks, the ids and this half-step's factors.
        raise KeyboardInterrupt

    before_solve(monkeypatch, 2, lambda: monkeypatch.setattr(SparkContext, "runJob", fail))
    with pytest.raises(KeyboardInterrupt):
        fit(recommender, frame)
    assert held() == []
    assert pickle.dumps(recommender) == before


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((None, 1, 1.0), "column 'who' has at least 1 missing .* ids. Drop"),
        (("b", 1, None), "column 'rating' has at least 1 missing .* values. Drop"),
        (("b", 1, -1.0), "^interactions column 'rating' has at least 1 negative values, but"),
        (("a", 1, 3e38), "A value or weight is too large"),
    ],
)
def test_bad_rows_get_a_plain_error(to_frame, held, row, message):
    table = dict(zip(("who", "what", "rating"), zip(("a", 1, 3e38), row, strict=True), strict=True))
    with pytest.raises(ValueError, match=message):
        fit(wrap(ImplicitALS(2), "float32"), to_frame(table))
    assert held() == []


def test_no_rows_get_a_plain_error(frame):
    with pytest.raises(ValueError, match="nothing to learn from"):
        fit(wrap(ImplicitALS(2)), frame.limit(0))


def test_bad_arguments_are_refused(frame, events):
    clicks = wrap(ImplicitALS(2))
    for arguments, error, message in [
        ((ImplicitALS(), frame), TypeError, "Wrap the model"),
        ((clicks, events), TypeError, "must be a Spark DataFrame"),
        ((clicks, frame.drop("rating")), ValueError, "pass value=None"),
        ((clicks, frame.drop("who")), ValueError, "user='who' is not a column of interactions"),
        ((clicks, frame, "who"), TypeError, "column 'who' is of type string"),
        ((clicks, frame.withColumn("what", frame.what > 0)), TypeError, "Cast it to string"),
        ((wrap(ExplicitALS()), frame, None), ValueError, "learns from ratings"),
        ((wrap(ExplicitALS(early_stopping=True)), frame), ValueError, "early_stopping"),
        ((wrap(ImplicitALS(), time="trust"), frame), ValueError, "Pass keep_history=True"),
        ((wrap(ImplicitALS(), item_features=frame), frame), TypeError, "toPandas"),
    ]:
        with pytest.raises(error, match=message):
            fit(*arguments)


def test_factors_that_cannot_be_broadcast_are_refused(spark, held):
    wide = spark.range(30_000).selectExpr("id as who", "id % 7 as what")
    with pytest.raises(MemoryError, match=r"30,000 users .* spark.executor.memory from "):
        fit(wrap(ImplicitALS(4096)), wide, None)
    assert held() == []


def test_killing_an_executor_changes_nothing(frame, events, monkeypatch, kill_an_executor):
    recommender = wrap(ImplicitALS(6, reg=1, confidence="linear", user_shrinkage=1, **SHORT))
    calls = before_solve(monkeypatch, 3, kill_an_executor)
    fit(recommender, frame, n_blocks=2)
    assert len(calls) > 3
    assert_same_model(recommender, clone(recommender).fit(events, events["rating"]))
