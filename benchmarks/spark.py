"""Time fits and recommendations beside MLlib's ALS, in one Spark session on this machine.

MLlib needs a native BLAS, such as Debian's libopenblas0-pthread. Both libraries read the same
Parquet files and minimise the same objective. A small workload runs first and pays for starting up.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from common import parser, print_table, print_versions, timed
from measures import ndcg_and_recall, table_ndcg
from public_data import PublicData, random_split
from time_splits import TASKS, best_baseline, cut, future_task, retail_days
from workloads import CACHE, workload
from pyarrow import parquet
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession

import alsrec.spark
from alsrec import ExplicitALS, ImplicitALS, Recommender

ALPHA, REG = 10.0, 0.1


def start_spark(cores: int) -> SparkSession:
    # Each task has one core, so MLlib's BLAS gets one thread, as Spark's guide advises.
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, OPENBLAS_NUM_THREADS="1"
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        # Or whichever library runs first would pay for growing the heap.
        "spark.driver.extraJavaOptions": "-Xms4g -XX:+AlwaysPreTouch",
        "spark.sql.shuffle.partitions": cores,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def require_native_blas(spark: SparkSession) -> None:
    netlib = spark._jvm.dev.ludovic.netlib
    loaded = [
        x.getInstance().getClass().getName() for x in (netlib.blas.BLAS, netlib.lapack.LAPACK)
    ]
    if not all("JNI" in name for name in loaded):
        sys.exit(f"MLlib has no native BLAS: it loaded {loaded}.")
    print("MLlib loaded", *loaded)


def load(spark: SparkSession, options: Any, name: str, folder: Path) -> DataFrame:
    matrix = workload(name, options.explicit).tocoo()
    print(f"{name}: {matrix.nnz:,} interactions of shape {matrix.shape}")
    table = pa.table({"user": matrix.row, "item": matrix.col, "rating": matrix.data})
    order = np.random.default_rng(0).permutation(matrix.nnz)
    paths = [str(folder / f"{name}-{number}.parquet") for number in range(options.threads)]
    for path, rows in zip(paths, np.array_split(order, len(paths)), strict=True):
        parquet.write_table(table.take(rows), path)
    return spark.read.parquet(*paths)


def fit_alsrec(frame: DataFrame, options: Any) -> Recommender:
    common = {"reg": REG, "reg_scaling": "count", "max_iter": options.sweeps, "tol": 0}
    if options.explicit:
        model = ExplicitALS(options.k, fit_bias=False, **common)
    else:
        model = ImplicitALS(options.k, alpha=ALPHA, confidence="linear", **common)
    return alsrec.spark.fit(Recommender(model, user="user", item="item", random_state=0), frame)


def fit_mllib(frame: DataFrame, options: Any) -> Any:
    # One block a core is faster here than its default of 10.
    blocks = {"numUserBlocks": options.threads, "numItemBlocks": options.threads}
    als = ALS(rank=options.k, maxIter=options.sweeps, regParam=REG, alpha=ALPHA, seed=0, **blocks)
    return als.setImplicitPrefs(not options.explicit).fit(frame)


def loss(options: Any, users: Any, items: Any) -> float:
    """The objective that both libraries minimise."""
    matrix = workload(options.workload, options.explicit).tocoo()
    users, items = users.astype(float), items.astype(float)
    total = 0.0 if options.explicit else ((users.T @ users) * (items.T @ items)).sum()
    for start in range(0, matrix.nnz, 10_000):
        part = slice(start, start + 10_000)
        x, y, r = users[matrix.row[part]], items[matrix.col[part]], matrix.data[part]
        s = (x * y).sum(axis=1)
        misfit = (r - s) ** 2 if options.explicit else (1 + ALPHA * r) * (1 - s) ** 2 - s**2
        total += misfit.sum() + REG * ((x**2).sum() + (y**2).sum())
    return total


def by_id(ids: Any, factors: Any) -> np.ndarray:
    placed = np.zeros((ids.max() + 1, factors.shape[1]))
    placed[ids] = factors
    return placed


def mllib_factors(frame: DataFrame) -> np.ndarray:
    table = frame.toArrow()
    return by_id(table["id"].to_numpy(), np.stack(table["features"].to_numpy()))


def consume(frame: DataFrame) -> None:
    frame.write.format("noop").mode("overwrite").save()


def compare(frame: DataFrame, options: Any) -> tuple[list[tuple[Any, ...]], Recommender, Any]:
    our_fit, ours = timed(partial(fit_alsrec, frame, options))
    their_fit, theirs = timed(partial(fit_mllib, frame, options))
    # MLlib leaves seen items in, which is less work.
    if options.users:
        users = frame.sparkSession.range(options.users).withColumnRenamed("id", "user")
        their_lists = partial(theirs.recommendForUserSubset, users, 10)
    else:
        users, their_lists = frame, partial(theirs.recommendForAllUsers, 10)
    our_top, _ = timed(lambda: consume(alsrec.spark.recommend(ours, users, seen=frame)))
    their_top, _ = timed(lambda: consume(their_lists()))
    rows = [("fit", our_fit, their_fit), ("top 10", our_top, their_top)]
    return [(*row, row[2] / row[1]) for row in rows], ours, theirs


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--workload", default="music")
    arguments.add_argument("--explicit", action="store_true", help="fit star ratings")
    arguments.add_argument("-k", type=int, default=64)
    arguments.add_argument("--sweeps", type=int, default=5)
    arguments.add_argument("--users", type=int, help="recommend to so many users, and not to all")
    options = arguments.parse_args()
    print_versions("pyspark", "pyarrow")
    with start_spark(options.threads) as spark, tempfile.TemporaryDirectory() as folder:
        require_native_blas(spark)
        for name in ("small", options.workload):
            rows, ours, theirs = compare(load(spark, options, name, Path(folder)), options)
            print_table(["seconds", "alsrec", "MLlib", "ratio"], rows)
        model = ours.estimator_
        factors = {
            "alsrec": map(
                by_id, (ours.user_ids_, ours.item_ids_), (model.user_factors_, model.item_factors_)
            ),
            "MLlib": map(mllib_factors, (theirs.userFactors, theirs.itemFactors)),
        }
        print_table(["library", "loss"], [(name, loss(options, *f)) for name, f in factors.items()])


if __name__ == "__main__":
    main()
