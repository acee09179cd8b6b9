import doctest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

pytest.importorskip("pyspark")

import alsrec.spark
from alsrec import ExplicitALS, ItemKNN, Recommender
from alsrec.spark import predict, recommend


@pytest.fixture(scope="module")
def whole(events):
    model = ExplicitALS(4, random_state=0)
    return Recommender(model, user="who", item="what").fit(events, events["rating"])


@pytest.fixture(scope="module")
def bare(whole):
    ids = whole.user_ids_, pd.Series(whole.item_ids_)
    return Recommender.from_model(whole.estimator_, *ids, user="who", item="what")


def assert_same_lists(found, expected):
    found, expected = (
        table.sort_values(["user", "rank"], ignore_index=True)
        for table in (found.toArrow().to_pandas(), expected)
    )
    assert_frame_equal(found, expected, check_dtype=False, rtol=1e-5)
    assert found["item"].tolist() == expected["item"].tolist()


def test_seen_items_are_left_out_of_every_users_list(whole, bare, frame):
    assert_same_lists(recommend(bare, frame, 55, seen=frame), whole.recommend(whole.user_ids_, 55))


def test_some_users_with_filters(whole, bare, frame, to_frame):
    users, banned = to_frame({"id": ["a0", "stranger", "a0"]}), [*whole.item_ids_[:9], 7]
    expected = whole.recommend(["a0", "stranger"], 3, banned=banned)
    assert_same_lists(recommend(bare, users, 3, seen=frame, banned=banned), expected)
    assert_same_lists(recommend(whole, users, 3, banned=banned), expected)
    assert_same_lists(
        recommend(whole, users, exclude_seen=False),
        whole.recommend(["a0", "stranger"], exclude_seen=False),
    )


def test_predictions_keep_the_columns_and_are_finite_for_unknown_ids(whole, to_frame):
    pairs = pd.DataFrame(
        {"a.b": [1, 2, 3], "what": [2**62 + 1, 2**62, 5], "who": ["a0", "?", "Z1"]}
    )
    found = predict(whole, to_frame(pairs)).toArrow().to_pandas()
    assert found.columns.tolist() == [*pairs.columns, "prediction"]
    assert np.isfinite(found["prediction"]).all()
    assert_allclose(found["prediction"], whole.predict(pairs), rtol=1e-6)


def test_a_model_that_scores_from_histories_is_served(events, frame, to_frame):
    knn = Recommender(ItemKNN(), user="who", item="what", dtype="float64").fit(events)
    users = [*knn.user_ids_, "stranger"]
    assert_same_lists(recommend(knn, to_frame({"id": users}), 5), knn.recommend(users, 5))
    assert_same_lists(recommend(knn, frame, 5, seen=frame), knn.recommend(knn.user_ids_, 5))
    pairs = pd.DataFrame({"who": ["a0", "?", "Z1", "Z1"], "what": [2**62 + 2, 2**62, 5, 2**62 + 3]})
    found = predict(knn, to_frame(pairs)).toArrow().to_pandas()
    assert_allclose(found["prediction"], knn.predict(pairs), rtol=1e-6)


def test_mistakes_are_refused_before_any_job(whole, bare, frame):
    with pytest.raises(ValueError, match=r"holds no histories.*Pass the interactions as seen"):
        recommend(bare, frame)
    with pytest.raises(ValueError, match="exclude_seen=False"):
        recommend(bare, frame, seen=frame, exclude_seen=False)
    with pytest.raises(TypeError, match="known item ids are numbers"):
        recommend(bare, frame, seen=frame.withColumn("what", frame.what.cast("string")))
    with pytest.raises(ValueError, match="already has a column 'rating'"):
        predict(whole, frame, "rating")


@pytest.mark.parametrize("name", alsrec.spark.__all__)
def test_the_example_in_the_docstring_runs(spark, name):
    (example,) = doctest.DocTestFinder(recurse=False).find(getattr(alsrec.spark, name), globs={})
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed


def test_context_is_refused_before_any_work():
    rows = [("ann", "tea", 8), ("bob", "tea", 9), ("bob", "jam", 8)]
    fitted = Recommender(alsrec.ImplicitALS(2), context=[2]).fit(rows)
    for function in (alsrec.spark.fit, predict, recommend):
        with pytest.raises(ValueError, match="context does not run on Spark"):
            function(fitted, None)
