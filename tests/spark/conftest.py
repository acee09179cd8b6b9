"""One Spark cluster for all these tests: two executor processes, on loopback."""

import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

# PySpark 4.0 leaves the socket of each collect to the garbage collector.
OF_PYSPARK = "ignore:PySpark does not yet:FutureWarning", "ignore:unclosed <socket:ResourceWarning"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.spark)
            item.add_marker(pytest.mark.filterwarnings(*OF_PYSPARK))


@pytest.fixture(scope="session")
def java():
    if not (shutil.which("java") or "JAVA_HOME" in os.environ):
        pytest.skip("Spark needs Java")


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    from pyspark.sql import SparkSession

    # Workers write their logs under SPARK_HOME.
    home = tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(find_spec("pyspark").origin).with_name(name))
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.locality.wait": "0s",
        "spark.log.level": "OFF",
        "spark.network.timeout": "1800s",
        "spark.shuffle.io.maxRetries": 0,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.worker.timeout": 1800,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
        with builder.getOrCreate() as session:
            yield session


@pytest.fixture(scope="session")
def events():
    """String users, 64-bit items, repeated pairs, zero weights and an item that everyone has."""
    random = np.random.default_rng(0)
    users = np.append(random.integers(150, size=1800), np.arange(150))
    items = np.append(1 + random.zipf(1.3, 1800) % 60, np.zeros(150, int))
    taste = random.normal(size=(150, 3))[users] * random.normal(size=(61, 3))[items]
    return pd.DataFrame(
        {
            "who": [f"{'aZé'[user % 3]}{user}" for user in users],
            "what": 2**62 + items,
            "rating": np.clip(3 + taste.sum(axis=1), 0.5, 6),
            "trust": random.integers(4, size=len(users)) / 2,
        }
    )


@pytest.fixture(scope="session")
def to_frame(spark):
    import pyarrow as pa

    return lambda table: spark.createDataFrame(pa.table(table))


@pytest.fixture(scope="session")
def frame(to_frame, events):
    return to_frame(events)


@pytest.fixture(autouse=True)
def few_power_steps(monkeypatch):
    """Each step is two jobs, and more of them would show nothing new."""
    monkeypatch.setattr("alsrec._als.start._STEPS", 2)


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


@pytest.fixture
def kill_an_executor(spark):
    """A function that does so. The test fails unless Spark has lost just one by its end."""

    def executors():
        return set(spark._jsc.sc().getExecutorIds().mkString(",").split(","))

    def kill():
        daemons = spark.sparkContext.parallelize(range(2), 2).map(lambda _: os.getppid()).collect()
        before.update(executors())
        parent = ["ps", "-o", "ppid=", "-p", str(daemons[0])]
        os.kill(int(subprocess.check_output(parent)), signal.SIGKILL)

    before = set()
    yield kill
    assert len(before - executors()) == 1
