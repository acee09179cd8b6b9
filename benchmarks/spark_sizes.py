"""Measure a Spark fit's broadcasts and its Python workers' memory, beside the manual's formulas."""

import os
import resource
from unittest.mock import patch

import numpy as np
from common import parser, print_table
from pyspark import Broadcast
from spark import start_spark

import alsrec.spark
from alsrec import ImplicitALS, Recommender
from alsrec.spark._memory import half_step_traffic

SHAPE, K, BLOCKS = (600_000, 50_000), 64, 12


def main() -> None:
    cores = parser(__doc__).parse_args().threads
    sizes, destroy = [], Broadcast.destroy

    def measuring(shared: Broadcast) -> None:
        sizes.append(os.path.getsize(shared._path))
        destroy(shared)

    with start_spark(cores) as spark, patch.object(Broadcast, "destroy", measuring):

        def peak_after_fit(n_users: int) -> int:
            rows = spark.range(n_users, numPartitions=cores)
            frame = rows.selectExpr("id as user", f"id % {SHAPE[1]} as item")
            model = ImplicitALS(K, alpha=10, reg=1, confidence="linear", max_iter=1)
            alsrec.spark.fit(Recommender(model), frame, None, n_blocks=BLOCKS)
            tasks = spark.sparkContext.parallelize(range(BLOCKS), BLOCKS)
            return (
                1024 * tasks.map(lambda _: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).max()
            )

        idle, peak = peak_after_fit(100), peak_after_fit(SHAPE[0])
    users, items = half_step_traffic(SHAPE, K, np.dtype("float32"), False, (False, False))
    rows = [
        ("users' B", users.broadcast, sizes[-2]),  # The last broadcast to go holds the ids.
        ("items' B", items.broadcast, sizes[-3]),
        ("a worker", 2 * max(users.broadcast, items.broadcast), peak - idle),
    ]
    print_table(["MB", "formula", "measured"], [(n, a / 1e6, b / 1e6) for n, a, b in rows])


if __name__ == "__main__":
    main()
