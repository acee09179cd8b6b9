"""Jobs, and the caches and broadcasts that they hold."""

import gc
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache, partial
from math import ceil, log
from typing import Any

import numpy as np
from pyspark import RDD, Broadcast, SparkContext, StorageLevel, TaskContext
from pyspark.sql import DataFrame

from alsrec._kernels.threads import thread_count

_BRANCHES = 16  # Of the tree in which sums are taken.


class Resources(ExitStack):
    """Caches and broadcasts that are released on leaving the context, after a failure too."""

    def __init__(self, context: SparkContext) -> None:
        super().__init__()
        self.context = context

    def cache(self, rdd: RDD) -> RDD:
        self.callback(rdd.unpersist)
        # The elements are bytes already. The other levels would compress them again.
        return rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER)

    def broadcast(self, value: Any) -> Broadcast:
        shared = self.context.broadcast(value)
        self.callback(shared.destroy)
        return shared


def gather(rdd: RDD, function: Callable[[Any], Any], partitions: Iterable[int]) -> list[Any]:
    """`function` of each element of some partitions, in one job."""
    return rdd.context.runJob(rdd, partial(_task, function), list(partitions))


def map_blocks(rdd: RDD, function: Callable[[int, Any], Any]) -> RDD:
    """`function` of the number and the one element of each partition."""
    return rdd.mapPartitionsWithIndex(lambda n, elements: _task(partial(function, n), elements))


def add_up(rdd: RDD) -> tuple[np.ndarray, ...]:
    """The sums of tuples of arrays, taken in a tree so that few of them reach the driver."""
    total = rdd.treeReduce(_add, depth=max(ceil(log(rdd.getNumPartitions(), _BRANCHES)), 1))
    raise_errors([total])
    return total


def _add(first: Any, second: Any) -> Any:
    errors = (part for part in (first, second) if isinstance(part, Exception))
    return next(errors, None) or tuple(map(np.add, first, second))


def _task(function: Callable[[Any], Any], elements: Iterable[Any]) -> Iterable[Any]:
    _freeze_modules()
    return map(function, elements)


@cache
def _freeze_modules() -> None:
    """Spare the imported libraries from the full collection that a worker runs after each task."""
    gc.collect()
    gc.freeze()


def raise_errors(results: Iterable[Any]) -> None:
    """Raise the first exception among the results of tasks.

    Tasks return their complaints about the data. Raised there, one would be retried, and would
    arrive as a page of Java stack trace.
    """
    for result in results:
        if isinstance(result, Exception):
            raise result


def context_of(frame: DataFrame) -> SparkContext | None:
    """None under Spark Connect."""
    return getattr(frame.sparkSession, "sparkContext", None)


def task_slots(context: SparkContext) -> int:
    """How many tasks the cluster runs at once."""
    cpus = float(context.getConf().get("spark.task.cpus", "1"))
    return max(int(context.defaultParallelism / cpus), 1)


def task_threads() -> int:
    """The cores that Spark gave the running task."""
    task = TaskContext.get()
    assert task is not None
    return thread_count(max(task.cpus(), 1))
