"""Scores and recommendations as DataFrames, computed on the executors."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast
from pyspark.sql import Column, DataFrame, functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from sklearn.utils.validation import check_is_fitted

from alsrec._core.state import to_state
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS
from alsrec._data.ids import holds_text, read_ids
from alsrec._data.parameters import check_number, check_option
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.layout import Layout
from alsrec._recommender.locking import ReadWriteLock
from alsrec._recommender.recommender import Recommender
from alsrec.spark._cluster import task_slots, task_threads
from alsrec.spark._columns import Columns
from alsrec.spark._memory import Traffic, check_fits

_ROWS_AT_ONCE = 2**20
_USERS_PER_TASK = 2**18


def recommend(
    recommender: Recommender,
    users: DataFrame,
    n: int = 10,
    *,
    seen: DataFrame | None = None,
    exclude_seen: bool = True,
    allowed: Any = None,
    banned: Any = None,
) -> DataFrame:
    """Find the best items for each user. An unknown user gets those that suit most people.

    Parameters
    ----------
    recommender : Recommender
        Fitted here or on one machine, around any model. Later changes to it have no effect.
    users : pyspark.sql.DataFrame
        Whom to recommend to: one column of ids, or a table with the user column of `fit`. A user
        who is there many times gets one list.
    n : int, default=10
        The most items for each user.
    seen : pyspark.sql.DataFrame, default=None
        Pairs to leave out, with the id columns of `fit`: usually the training data. A recommender
        that holds no histories needs it.
    exclude_seen : bool, default=True
        Whether to leave out `seen`, and the histories that the recommender holds.
    allowed, banned : column of item ids in memory, default=None
        As in `Recommender.recommend`.

    Returns
    -------
    pyspark.sql.DataFrame
        Columns ``user``, ``item``, ``rank`` (from 1) and ``score``.

    Examples
    --------
    >>> import alsrec.spark
    >>> from alsrec import ImplicitALS, Recommender
    >>> from pyspark.sql import SparkSession
    >>> rows = [("ann", "tea"), ("ann", "milk"), ("bob", "tea")]
    >>> shop = Recommender(ImplicitALS(2)).fit(rows)
    >>> baskets = SparkSession.builder.getOrCreate().createDataFrame(rows, "a string, b string")
    >>> alsrec.spark.recommend(shop, baskets, seen=baskets).drop("score").collect()
    [Row(user='bob', item='milk', rank=1)]
    """
    check_number("n", n, 1, whole=True)
    check_option("exclude_seen", exclude_seen, False, True)
    fitted = _fitted(recommender)
    has_history = exclude_seen and fitted.by_user is not None
    if exclude_seen and seen is None and not has_history:
        raise ValueError(
            "This Recommender holds no histories, so it cannot leave out seen items. Pass the "
            "interactions as seen, fit with keep_history=True, or pass exclude_seen=False."
        )
    if seen is not None and not exclude_seen:
        raise ValueError("seen was given, but exclude_seen=False. Leave out one of them.")

    wanted = _ids(fitted, users, "users", USERS)
    asked = users.select(wanted).distinct()
    if seen is not None:
        pairs = seen.select(*(_ids(fitted, seen, "seen", side) for side in (USERS, ITEMS)))
        lists = pairs.groupBy("user").agg(functions.collect_list("item").alias("seen"))
        asked = lists if users is seen else asked.join(lists, "user", "left")
    filters = {
        name: _known_items(fitted, ids, name)
        for name, ids in (("allowed", allowed), ("banned", banned))
        if ids is not None
    }
    shared = _broadcast(recommender, users, has_history)
    item_type = pa.array(fitted.ids[ITEMS].raw()).type
    if pa.types.is_unsigned_integer(item_type):  # Spark has no such type.
        item_type = pa.int64()
    schema = (
        types.StructType([asked.schema["user"]])
        .add("item", from_arrow_type(item_type))
        .add("rank", types.IntegerType())
        .add("score", from_arrow_type(pa.from_numpy_dtype(fitted.dtype)))
    )
    arrow_schema = to_arrow_schema(schema)
    step = max(_ROWS_AT_ONCE // min(n, fitted.shape[ITEMS]), 1)

    def rank(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for start in range(0, len(batch), step):
                part = pa.table(batch.slice(start, step))
                found = _in_task(shared).recommend(
                    part["user"], n, exclude_seen=has_history, exclude=_pairs(part), **filters
                )
                yield from found.cast(arrow_schema).to_batches()

    # Spark would size the tasks by their bytes, and a few bytes of ids are a lot of work.
    slots = task_slots(users.sparkSession.sparkContext)
    n_tasks = slots * -(-fitted.shape[USERS] // (slots * _USERS_PER_TASK))
    return asked.repartition(n_tasks).mapInArrow(rank, schema)


def predict(recommender: Recommender, pairs: DataFrame, output: str = "prediction") -> DataFrame:
    """Score each pair of user and item. An unknown one is scored as typical, and never as NaN.

    Parameters
    ----------
    recommender : Recommender
        Fitted here or on one machine, around any model. Later changes to it have no effect.
    pairs : pyspark.sql.DataFrame
        With the id columns of `fit`.
    output : str, default="prediction"
        The name of the new column.

    Returns
    -------
    pyspark.sql.DataFrame
        `pairs`, with a further column of doubles.

    Examples
    --------
    >>> import alsrec.spark
    >>> from alsrec import ExplicitALS, Recommender
    >>> from pyspark.sql import SparkSession
    >>> critic = Recommender(ExplicitALS(2)).fit([("ann", "Up"), ("bob", "Jaws")], [5, 3])
    >>> spark = SparkSession.builder.getOrCreate()
    >>> pairs = spark.createDataFrame([("cy", "Alien")], "viewer string, film string")
    >>> round(alsrec.spark.predict(critic, pairs).first().prediction)
    4
    """
    fitted = _fitted(recommender)
    ids = [_ids(fitted, pairs, "pairs", side) for side in (USERS, ITEMS)]
    if output.lower() in map(str.lower, pairs.columns):
        raise ValueError(f"pairs already has a column {output!r}. Drop it, or name another.")
    shared = _broadcast(recommender, pairs, with_history=False)

    def score(users: pd.Series, items: pd.Series) -> pd.Series:
        table = pd.DataFrame({"user": users, "item": items})
        return pd.Series(_in_task(shared).predict(table), dtype=float)

    as_udf: Any = functions.pandas_udf  # Its stubs lack this documented form.
    return pairs.withColumn(output, as_udf(score, types.DoubleType())(*ids))


def _fitted(recommender: Recommender) -> Fitted:
    if not isinstance(recommender, Recommender):
        raise TypeError(f"recommender must be a Recommender, not {type(recommender).__name__}.")
    check_is_fitted(recommender)
    if recommender.fitted_.context is not None:
        raise ValueError("context does not run on Spark. Score on one machine, or fit without it.")
    return recommender.fitted_


def _ids(fitted: Fitted, frame: DataFrame, name: str, side: int) -> Column:
    """A side's id column, named "user" or "item"."""
    columns = Columns(frame, name)
    if name == "users" and len(frame.columns) == 1:
        key = 0
    else:
        key = fitted.layout.keys(columns.header)[side]
    ids, known = columns.ids(key, SIDE_NAMES[side]), fitted.ids[side].ids
    if columns.holds_text(key, SIDE_NAMES[side]) != holds_text(known):
        kind = "strings" if holds_text(known) else "numbers"
        raise TypeError(
            f"The known {SIDE_NAMES[side]} ids are {kind}, such as {known.item(0)!r}, but "
            f"{columns.describe(key, SIDE_NAMES[side])} holds none. Cast it to {kind}."
        )
    return ids


def _known_items(fitted: Fitted, values: Any, name: str) -> Any:
    """A filter's ids, checked here so that an error does not wait for a job."""
    if isinstance(values, DataFrame):
        raise TypeError(f"{name} must be in the driver's memory. Pass its toPandas().")
    ids = read_ids(values, name).distinct
    return ids[fitted.ids[ITEMS].find(ids, name) >= 0]


def _broadcast(recommender: Recommender, frame: DataFrame, with_history: bool) -> Broadcast:
    """Send what scoring needs. Spark releases it once no DataFrame refers to it."""
    context, fitted = frame.sparkSession.sparkContext, _fitted(recommender)
    with fitted.lock.unchanging:
        predictor = fitted.model.predictor_.for_scoring()
        model = copy.copy(fitted.model).set_predictor(predictor)
        size = _n_bytes(to_state(predictor))
        timeline = fitted.timeline if fitted.ranker().predictor.needs_history else None
        if timeline is not None:
            log = timeline.whole(fitted.shape)
            timeline = timeline.select(predictor, log, np.arange(fitted.shape[ITEMS]))
            size += _n_bytes([log.arrays(), predictor.catalogue().factors])
        if with_history := with_history or fitted.ranker().predictor.needs_history:
            size += _n_bytes(fitted.entries("score on Spark").arrays())
        check_fits(dict(context.getConf().getAll()), [Traffic(size, 0)], "This Recommender")
        light = Recommender(model)
        light.fitted_ = replace(
            fitted,
            model=model,
            layout=Layout.expected("pyarrow", *SIDE_NAMES),
            by_user=fitted.by_user if with_history else None,
            by_item=None,
            timeline=timeline,
            features=(None, None),
            lock=ReadWriteLock(),
        )
        return context.broadcast(light)


def _n_bytes(state: Any) -> int:
    if isinstance(state, dict | list | tuple):
        return sum(map(_n_bytes, state.values() if isinstance(state, dict) else state))
    return getattr(state, "nbytes", 0)


def _in_task(shared: Broadcast) -> Recommender:
    recommender = shared.value
    recommender.estimator_.n_threads = task_threads()
    return recommender


def _pairs(users: pa.Table) -> pa.Table | None:
    """A row for each item of the lists in the column "seen", if there is one."""
    if "seen" not in users.column_names:
        return None
    lists = users["seen"].combine_chunks()
    owners = users["user"].take(pc.list_parent_indices(lists))
    return pa.table({"user": owners, "item": lists.flatten()})
