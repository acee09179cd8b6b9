import doctest

import numpy as np
import pandas as pd
import pytest
import timed
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

pytest.importorskip("pyspark")

import alsrec.spark
from alsrec import ExplicitALS, ImplicitALS, ItemKNN, Recommender
from alsrec.spark import predict, recommend, user_vectors


@pytest.fixture(scope="module")
def whole(events):
    model = ExplicitALS(4, random_state=0)
    return Recommender(model, user="who", item="what").fit(events, events["rating"])


@pytest.fixture(scope="module")
def bare(whole):
    ids = whole.user_ids_, pd.Series(whole.item_ids_)
    return Recommender.from_model(whole.estimator_, *ids, user="who", item="what")


def assert_same_lists(found, expected, tolerance=1e-5):
    found, expected = (
        table.sort_values(["user", "rank"], ignore_index=True)
        for table in (found.toArrow().to_pandas(), expected)
    )
    assert_frame_equal(found, expected, check_dtype=False, rtol=tolerance)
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


@pytest.mark.oldest_spark
def test_rows_that_a_join_drops_are_not_scored(whole, spark, to_frame, tmp_path):
    clicks = to_frame({"who": ["a0", "robot"], "what": [2**62, None]})
    clicks.write.parquet(path := str(tmp_path / "clicks"))
    pairs = spark.read.parquet(path).join(to_frame({"who": ["a0"]}), "who")
    assert [row.who for row in predict(whole, pairs).filter("prediction > -9").collect()] == ["a0"]


@pytest.mark.oldest_spark
def test_no_shuffle_depends_on_the_order_of_rows(bare, frame, capsys):
    vectors = user_vectors(bare, frame)
    recommend(bare, frame, seen=frame, vectors=vectors).explain()
    plan = capsys.readouterr().out
    assert "hashpartitioning" in plan
    assert "RoundRobin" not in plan


@pytest.mark.oldest_spark
def test_vectors_stand_in_for_the_users(whole, frame, events, spark, to_frame, tmp_path):
    user_vectors(whole, frame).write.parquet(path := str(tmp_path / "vectors"))
    vectors = spark.read.parquet(path)
    table = vectors.toArrow().to_pandas()
    assert_allclose(np.stack(table["vector"]), whole.user_vectors(table["user"]), atol=1e-4)

    stored = to_frame({"user": whole.user_ids_, "vector": list(whole.user_vectors())})
    found = recommend(whole, stored, 3, seen=frame, vectors=stored)
    assert_same_lists(found, whole.recommend(whole.user_ids_, 3))
    pairs = pd.DataFrame({"what": [2**62 + 1, 2**62, 5], "who": ["a0", "?", "Z1"]})
    found = recommend(whole, to_frame(pairs), seen=frame, vectors=stored)
    assert_same_lists(found, whole.recommend(pairs["who"]))
    found = predict(whole, to_frame(pairs), vectors=vectors).toArrow().to_pandas()
    assert found.columns.tolist() == ["what", "who", "prediction"]
    assert sorted(found["who"]) == sorted(pairs["who"])
    assert_allclose(found["prediction"], whole.predict(found), atol=1e-4)

    short = vectors.selectExpr("user", "slice(vector, 1, 3) as vector")
    with pytest.raises(Exception, match="does not have 10 numbers: it is of another model"):
        predict(whole, to_frame(pairs), vectors=short).collect()


@pytest.mark.oldest_spark
def test_a_recommender_with_time_is_served(to_frame):
    shop = timed.shop()
    fitted, frame = timed.fit(ImplicitALS, shop, half_life=30), to_frame(shop)
    found = recommend(fitted, frame, 3, exclude_seen=False)
    assert_same_lists(found, fitted.recommend(fitted.user_ids_, 3, exclude_seen=False))
    vectors = user_vectors(fitted, frame, "y")
    found = recommend(fitted, to_frame({"id": [0, 5, -1]}), 3, seen=frame, vectors=vectors)
    assert_same_lists(found, fitted.recommend([0, 5, -1], 3), 1e-3)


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
    with pytest.raises(ValueError, match="needs the columns 'user' and 'vector'"):
        predict(whole, frame, vectors=frame)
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
    fitted = Recommender(ImplicitALS(2), context=[2]).fit(rows)
    for function in (alsrec.spark.fit, predict, recommend, user_vectors):
        with pytest.raises(ValueError, match="context does not run on Spark"):
            function(fitted, None)
