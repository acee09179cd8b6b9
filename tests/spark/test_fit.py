import os
import pickle
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

pytest.importorskip("pyspark")

from pyspark import SparkContext

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.spark import fit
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


@pytest.fixture
def held(spark, monkeypatch):
    """A function that lists the caches and broadcasts of this test that are still alive."""
    context, made = spark.sparkContext, []
    broadcast = context.broadcast

    def recording(value):
        made.append(broadcast(value))
        return made[-1]

    monkeypatch.setattr(context, "broadcast", recording)
    before = set(context._jsc.getPersistentRDDs())
    return lambda: [
        *(set(context._jsc.getPersistentRDDs()) - before),
        *(shared for shared in made if shared._jbroadcast.isValid()),
    ]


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
        (ImplicitALS(6, **SHORT), None, "float64"),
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
        ((wrap(ImplicitALS(), item_features=frame), frame), TypeError, "toPandas"),
    ]:
        with pytest.raises(error, match=message):
            fit(*arguments)


def test_factors_that_cannot_be_broadcast_are_refused(spark, held):
    wide = spark.range(30_000).selectExpr("id as who", "id % 7 as what")
    with pytest.raises(MemoryError, match=r"30,000 users .* spark.executor.memory from "):
        fit(wrap(ImplicitALS(4096)), wide, None)
    assert held() == []


def test_killing_an_executor_changes_nothing(spark, frame, events, monkeypatch):
    def python_daemons():
        return spark.sparkContext.parallelize(range(2), 2).map(lambda _: os.getppid()).collect()

    def kill():
        parent = ["ps", "-o", "ppid=", "-p", str(python_daemons()[0])]
        os.kill(int(subprocess.check_output(parent)), signal.SIGKILL)

    def executors():
        return set(spark._jsc.sc().getExecutorIds().mkString(",").split(","))

    recommender, before = (
        wrap(ImplicitALS(6, reg=1, confidence="linear", user_shrinkage=1, **SHORT)),
        executors(),
    )
    calls = before_solve(monkeypatch, 3, kill)
    fit(recommender, frame, n_blocks=2)
    assert len(calls) == 5
    assert len(before) == 2
    assert len(before - executors()) == 1
    assert_same_model(recommender, clone(recommender).fit(events, events["rating"]))
