"""Spark Connect, in a process of its own, since one process cannot have both kinds of session."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest


def serve():
    import numpy as np
    from pyspark.sql import SparkSession

    from alsrec import ImplicitALS, Recommender
    from alsrec.spark import fit, predict, recommend, user_vectors

    rows = [("ann", "tea"), ("ann", "milk"), ("bob", "tea"), ("cy", "jam")]
    shop = Recommender(ImplicitALS(2, reg=0.1), random_state=0).fit(rows)
    settings = {"spark.ui.enabled": False, "spark.sql.shuffle.partitions": 1}
    with SparkSession.builder.remote("local[1]").config(map=settings).getOrCreate() as spark:
        baskets = spark.createDataFrame(rows, "who string, what string")
        with pytest.raises(TypeError, match="fit needs a classic Spark session"):
            fit(shop, baskets, None)
        expected = sorted(shop.recommend(shop.user_ids_)[["user", "item", "rank"]].tolist())
        for vectors in (None, user_vectors(shop, baskets, None)):
            lists = recommend(shop, baskets, seen=baskets, vectors=vectors).drop("score")
            assert sorted(map(tuple, lists.collect())) == expected
            scored = predict(shop, baskets, vectors=vectors).collect()
            scores = shop.predict([row[:2] for row in scored])
            np.testing.assert_allclose([row.prediction for row in scored], scores, atol=1e-4)


def test_scoring_runs_and_fitting_is_refused(java, tmp_path):
    if not (find_spec("pyspark") and find_spec("grpc")):
        pytest.skip("needs pyspark[connect]")
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    environment.pop("SPARK_HOME", None)
    subprocess.run([sys.executable, __file__], check=True, cwd=tmp_path, env=environment)


if __name__ == "__main__":
    serve()
