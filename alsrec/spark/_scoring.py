"""Scores and recommendations as DataFrames, computed on the executors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, functions, types

from alsrec._core import Query
from alsrec._core.options import ListOptions
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.filters import pair_lists
from alsrec._data.ids import IdIndex, holds_text, read_ids
from alsrec._data.parameters import check_option
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.serving import Request
from alsrec.spark._columns import SPARK_TYPES, quoted
from alsrec.spark._shipping import Shipped, fitted_of, for_vectors, with_users
from alsrec.spark._users import by_user, id_column
from alsrec.spark._vectors import GivenVectors

_ROWS_AT_ONCE = 2**20


def recommend(
    recommender: Recommender,
    users: DataFrame,
    n: int = 10,
    *,
    seen: DataFrame | None = None,
    vectors: DataFrame | None = None,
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
    vectors : pyspark.sql.DataFrame, default=None
        A result of `user_vectors`, to use in place of all that the recommender holds of its
        users. One that holds no users needs it.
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
    check_option("exclude_seen", exclude_seen, False, True)
    fitted = fitted_of(recommender)
    given = GivenVectors.of(fitted, vectors)
    has_history = exclude_seen and fitted.by_user is not None and given is None
    if exclude_seen and seen is None and not has_history:
        cause = "vectors come with" if given else "This Recommender holds"
        raise ValueError(
            f"{cause} no histories, so seen items cannot be left out. Pass the interactions as "
            f"seen{', fit with keep_history=True' * (not given)}, or pass exclude_seen=False."
        )
    if seen is not None and not exclude_seen:
        raise ValueError("seen was given, but exclude_seen=False. Leave out one of them.")
    for name, ids in (("allowed", allowed), ("banned", banned)):
        if isinstance(ids, DataFrame):
            raise TypeError(f"{name} must be in the driver's memory. Pass its toPandas().")

    if given and users is vectors:
        asked = given.frame
    else:
        asked = users.select(id_column(fitted, users, "users", USERS)).distinct()
    if seen is not None:
        pairs = seen.select(*(id_column(fitted, seen, "seen", side) for side in (USERS, ITEMS)))
        lists = pairs.groupBy("user").agg(functions.collect_list("item").alias("seen"))
        asked = lists if users is seen else asked.join(lists, "user", "left")
    if given and users is not vectors:
        asked = given.join(asked, functions.col("user"), "vector")

    with fitted.lock.unchanging:
        n, _, filters = Request.read(fitted, ITEMS, n, ListOptions(allowed, banned))
        if given:
            light = for_vectors(fitted, fitted.ranker().predictor.for_lists())
        else:
            light = with_users(fitted, has_history)
        shipped, item_type = Shipped(light, users), _arrow_type(fitted.ids[ITEMS])
    schema = (
        types.StructType([asked.schema["user"]])
        .add("item", SPARK_TYPES[item_type])
        .add("rank", types.IntegerType())
        .add("score", SPARK_TYPES[pa.from_numpy_dtype(fitted.dtype)])
    )
    request, step = Request(n, has_history, filters), max(_ROWS_AT_ONCE // n, 1)

    def rank(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for start in range(0, len(batch), step):
                yield _lists(shipped.in_task(), batch.slice(start, step), request, item_type)

    return by_user(asked, fitted).mapInArrow(rank, schema)


def predict(
    recommender: Recommender,
    pairs: DataFrame,
    output: str = "prediction",
    *,
    vectors: DataFrame | None = None,
) -> DataFrame:
    """Score each pair of user and item. An unknown one is scored as typical, and never as NaN.

    Parameters
    ----------
    recommender : Recommender
        Fitted here or on one machine, around any model. Later changes to it have no effect.
    pairs : pyspark.sql.DataFrame
        With the id columns of `fit`.
    output : str, default="prediction"
        The name of the new column.
    vectors : pyspark.sql.DataFrame, default=None
        As in `recommend`.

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
    fitted = fitted_of(recommender)
    given, names = GivenVectors.of(fitted, vectors), pairs.columns
    users, items = (id_column(fitted, pairs, "pairs", side) for side in (USERS, ITEMS))
    if output.lower() in map(str.lower, names):
        raise ValueError(f"pairs already has a column {output!r}. Drop it, or name another.")
    with fitted.lock.unchanging:
        predictor = fitted.ranker().predictor
        light = for_vectors(fitted, predictor) if given else with_users(fitted, False)
        shipped = Shipped(light, pairs)
    if given:  # The vectors wait in the column that the scores will replace.
        pairs, users = given.join(pairs, users, output), quoted(output)

    def score(users: pd.Series, items: pd.Series) -> pd.Series:
        model = shipped.in_task()
        columns = model.ids[ITEMS].locate(read_ids(items, "The item column of pairs"))
        query, rows = _query(model, pa.array(users), "The user column of pairs")
        return pd.Series(model.ranker().pair_scores(query, rows, columns), dtype=float)

    as_udf: Any = functions.pandas_udf  # Its stubs lack this documented form.
    # Or Spark may move it below a join or a filter, to rows that `pairs` does not have.
    scorer = as_udf(score, types.DoubleType()).asNondeterministic()
    return pairs.withColumn(output, scorer(users, items))


def _lists(
    fitted: Fitted, batch: pa.RecordBatch, request: Request, item_type: pa.DataType
) -> pa.RecordBatch:
    """The lists for a batch of distinct users, who may have the columns "seen" and "vector"."""
    (n, exclude_seen, filters), names, index = request, batch.schema.names, fitted.ids[ITEMS]
    query, rows = _query(fitted, batch["vector" if "vector" in names else "user"], "users")
    if "seen" in names:
        owners = rows[pc.list_parent_indices(batch["seen"]).to_numpy()]
        items = index.locate(read_ids(pa.chunked_array([batch["seen"].flatten()]), "seen"))
        filters = filters._replace(excluded=pair_lists(owners, items, (len(query), len(index))))
    found = fitted.ranker().top_lists(query, n, exclude_seen, filters)
    owners, ranks, places = found.listed(rows)
    columns = {
        "user": batch["user"].take(np.argsort(rows)[owners]),
        "item": pa.array(index.at(found.items[places]), item_type),
        "rank": (ranks + 1).astype(np.int32),
        "score": found.scores[places],
    }
    return pa.record_batch(columns)


def _query(fitted: Fitted, users: pa.Array, name: str) -> tuple[Query, np.ndarray]:
    """The query for a column of ids or of vectors, and the place of each row in it."""
    if isinstance(users, pa.ListArray):
        vectors = users.flatten().to_numpy().reshape(len(users), -1)
        nothing = Entries.empty((len(users), fitted.shape[ITEMS]), fitted.dtype)
        return Query(nothing, features=vectors), np.arange(len(users))
    ids = read_ids(pa.chunked_array([users]), name)
    return fitted.query(fitted.ids[USERS].locate_distinct(ids), "score on Spark"), ids.codes


def _arrow_type(index: IdIndex) -> pa.DataType:
    """A type that Spark has, for these ids."""
    ids = index.ids
    if holds_text(ids):
        return pa.string()
    if ids.dtype == object:  # Numbers that int64 cannot hold.
        return pa.float64() if float in map(type, ids) else pa.decimal128(38)
    own = pa.array(index.raw()).type
    return own if own in SPARK_TYPES else pa.int64()
