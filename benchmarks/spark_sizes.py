"""Measure the bytes that a Spark fit moves and holds, beside the manual's formulas.

The fit runs on two executor processes, under a driver with a small heap. By default the users'
factors are far larger than the driver and stay on the executors, one of which is killed halfway.
That needs Linux, about 10 GB of memory and 20 GB of disk.
"""

import json
import os
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from common import parser, print_table, print_versions, timed
from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession

import alsrec.spark
from alsrec import ImplicitALS, Recommender
from alsrec.spark._memory import half_step_traffic, row_bytes
from alsrec.spark._resident_sides import ResidentUsers

N_ITEMS, PER_USER, K, BLOCKS, HEAP_MIB = 20_000, 2, 128, 32, 512
FLOAT = np.dtype("float32")


@contextmanager
def cluster(home: Path) -> Iterator[SparkSession]:
    # Workers write their logs under SPARK_HOME.
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(find_spec("pyspark").origin).with_name(name))
    os.environ.update(SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{HEAP_MIB}m",
        "spark.eventLog.compress": False,
        "spark.eventLog.dir": str(home),
        "spark.eventLog.enabled": True,
        "spark.eventLog.rolling.enabled": False,
        "spark.executor.memory": "2g",
        "spark.log.level": "OFF",
        "spark.shuffle.io.maxRetries": 0,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    builder = SparkSession.builder.master("local-cluster[2,1,2048]").config(map=settings)
    with builder.getOrCreate() as spark:
        yield spark


def clicks(spark: SparkSession, n_users: int) -> DataFrame:
    rows = spark.range(PER_USER * n_users, numPartitions=8)
    return rows.selectExpr(f"id div {PER_USER} as user", f"pmod(hash(id), {N_ITEMS}) as item")


def fit(frame: DataFrame, keep_users: bool) -> tuple[Recommender, int]:
    """The fitted recommender, and the bytes of its largest broadcast."""
    sizes, destroy = [], Broadcast.destroy

    def measuring(shared: Broadcast) -> None:
        sizes.append(os.path.getsize(shared._path))
        destroy(shared)

    # A given start spares the four lighter sweeps, which move the same bytes as the others.
    start = np.random.default_rng(0).normal(0, 0.03, (N_ITEMS, K))
    model = ImplicitALS(K, alpha=10, reg=1, confidence="linear", max_iter=2, tol=0, init=start)
    with patch.object(Broadcast, "destroy", measuring):
        options = {"keep_users": keep_users, "n_blocks": BLOCKS}
        return alsrec.spark.fit(Recommender(model), frame, None, **options), max(sizes)


def status(process: Any, field: str) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def solve_and_lose_an_executor(
    users: ResidentUsers, *arguments: Any, solve: Any = ResidentUsers.solve
):
    """After the users' second half-step, so that the lost blocks need both again."""
    losses = solve(users, *arguments)
    if users.state.depth == 2:
        tasks = users.state.blocks.context.parallelize([0], 1)
        os.kill(tasks.map(lambda _: status(os.getppid(), "PPid")).first(), signal.SIGKILL)
    return losses


def largest_stages(home: Path) -> tuple[int, int, int]:
    """The most bytes that a stage shuffled, and returned, and the number of executors lost."""
    shuffled, returned, n_lost = Counter(), Counter(), 0
    for event in map(json.loads, next(home.glob("app-*")).read_text().splitlines()):
        n_lost += event["Event"] == "SparkListenerExecutorRemoved"
        if event["Event"] == "SparkListenerTaskEnd" and not event["Task Info"]["Failed"]:
            stage, metrics = (event["Stage ID"], event["Stage Attempt ID"]), event["Task Metrics"]
            shuffled[stage] += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            returned[stage] += metrics["Result Size"]
    return max(shuffled.values()), max(returned.values()), n_lost


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--users", type=int, default=7_000_000)
    arguments.add_argument("--keep-users", action="store_true", help="try it with 100,000 users")
    options = arguments.parse_args()
    n_users, f = options.users, row_bytes(K, FLOAT)
    print_versions("pyspark")
    with tempfile.TemporaryDirectory() as folder:
        with (
            cluster(Path(folder)) as spark,
            patch.object(ResidentUsers, "solve", solve_and_lose_an_executor),
        ):
            seconds, (fitted, sent) = timed(lambda: fit(clicks(spark, n_users), options.keep_users))
            java = spark._jvm.ProcessHandle.current().pid()
            peaks = [1024 * status(process, "VmHWM") for process in (java, "self")]
        shuffled, returned, n_lost = largest_stages(Path(folder))

    on_driver = n_users * options.keep_users, N_ITEMS
    traffic = np.max(half_step_traffic(on_driver, K, FLOAT, False, (False, False)), axis=0)
    rows = [("broadcast, B", traffic[0], sent), ("result, R", traffic[1], returned)]
    if not options.keep_users:
        rows.append(("shuffle, S", n_users * PER_USER * (f + 16 + 8), shuffled))
    rows += [
        ("users' factors", n_users * f, np.nan),
        ("driver: Java", HEAP_MIB * 2**20, peaks[0]),
        ("driver: Python", np.nan, peaks[1]),
    ]
    print_table(["MB", "formula", "measured"], [(n, a / 1e6, b / 1e6) for n, a, b in rows], 16)
    print(f"{seconds:.0f} s, executors lost: {n_lost}, losses: {fitted.estimator_.loss_curve_}")


if __name__ == "__main__":
    main()
