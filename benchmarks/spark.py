"""Time fits and recommendations beside MLlib's ALS, in one Spark session on this machine.

MLlib needs a native BLAS, such as Debian's libopenblas0-pthread. Both libraries read the same
Parquet files and minimise the same objective. A small workload runs first and pays for starting up.
alsrec is timed with as many sweeps as MLlib, and with the fewest that reach MLlib's loss.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from common import median_time, parser, print_table, print_versions, timed
from pyarrow import parquet
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession
from workloads import workload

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


def fit_alsrec(frame: DataFrame, options: Any, sweeps: int, keep_users: bool = True) -> Recommender:
    common = {"reg": REG, "reg_scaling": "count", "max_iter": sweeps, "tol": 0}
    if options.explicit:
        model = ExplicitALS(options.k, fit_bias=False, **common)
    else:
        model = ImplicitALS(options.k, alpha=ALPHA, confidence="linear", **common)
    recommender = Recommender(model, user="user", item="item", random_state=0)
    return alsrec.spark.fit(recommender, frame, keep_users=keep_users)


def fit_mllib(frame: DataFrame, options: Any) -> Any:
    # One block a core is faster here than its default of 10.
    blocks = {"numUserBlocks": options.threads, "numItemBlocks": options.threads}
    als = ALS(rank=options.k, maxIter=options.sweeps, regParam=REG, alpha=ALPHA, seed=0, **blocks)
    return als.setImplicitPrefs(not options.explicit).fit(frame)


def loss(name: str, options: Any, users: Any, items: Any) -> float:
    """The objective that both libraries minimise."""
    matrix = workload(name, options.explicit).tocoo()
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


def our_factors(ours: Recommender) -> Iterator[np.ndarray]:
    factors = ours.estimator_.user_factors_, ours.estimator_.item_factors_
    return map(by_id, (ours.user_ids_, ours.item_ids_), factors)


def compare(name: str, frame: DataFrame, options: Any, repeats: int) -> Iterator[tuple[Any, ...]]:
    """Rows of seconds, each the median of `repeats` runs."""

    def median(function: Callable[[], Any]) -> tuple[float, Any]:
        first, result = timed(function)
        return median_time(function, repeats, [first]), result

    their_fit, theirs = median(partial(fit_mllib, frame, options))
    target = loss(name, options, *map(mllib_factors, (theirs.userFactors, theirs.itemFactors)))
    yield "MLlib", options.sweeps, their_fit, 1.0, target

    for sweeps in range(1, 4 * options.sweeps):
        if loss(name, options, *our_factors(fit_alsrec(frame, options, sweeps))) <= target:
            break
    for n_sweeps in {options.sweeps: None, sweeps: None}:
        seconds, ours = median(partial(fit_alsrec, frame, options, n_sweeps))
        found = loss(name, options, *our_factors(ours))
        yield "alsrec", n_sweeps, seconds, their_fit / seconds, found
    seconds, of_items = median(partial(fit_alsrec, frame, options, sweeps, keep_users=False))
    table = alsrec.spark.user_vectors(of_items, frame).toArrow()
    users = by_id(table["user"].to_numpy(), np.stack(table["vector"].to_numpy())[:, :-2])
    found = loss(name, options, users, by_id(of_items.item_ids_, of_items.item_vectors()[:, :-2]))
    yield "keep_users=False", sweeps, seconds, their_fit / seconds, found

    # MLlib leaves seen items in, which is less work.
    asked = frame.sparkSession.range(options.users).withColumnRenamed("id", "user")
    their_top, _ = median(lambda: consume(theirs.recommendForUserSubset(asked, 10)))
    yield "MLlib, top 10", "", their_top, 1.0, ""
    our_top, _ = median(lambda: consume(alsrec.spark.recommend(ours, asked, seen=frame)))
    yield "alsrec, top 10", "", our_top, their_top / our_top, ""


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--workload", default="music")
    arguments.add_argument("--explicit", action="store_true", help="fit star ratings")
    arguments.add_argument("-k", type=int, default=64)
    arguments.add_argument("--sweeps", type=int, default=5)
    arguments.add_argument("--users", type=int, default=16384, help="how many get a top 10")
    arguments.add_argument("--repeats", type=int, default=3)
    options = arguments.parse_args()
    print_versions("pyspark", "pyarrow")
    with start_spark(options.threads) as spark, tempfile.TemporaryDirectory() as folder:
        require_native_blas(spark)
        for name, repeats in (("small", 1), (options.workload, options.repeats)):
            rows = compare(name, load(spark, options, name, Path(folder)), options, repeats)
            print_table(["", "sweeps", "seconds", "ratio", "loss"], rows, width=16)


if __name__ == "__main__":
    main()
