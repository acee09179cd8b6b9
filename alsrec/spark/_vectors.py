"""Users' vectors as a DataFrame."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, functions, types

from alsrec._core import Query, vectors
from alsrec._data.entries import ITEMS, SIDES, USERS, Entries
from alsrec._data.ids import read_ids
from alsrec._recommender import serving
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.recommender import Recommender
from alsrec.spark._columns import SPARK_TYPES, Columns
from alsrec.spark._shipping import Shipped, fitted_of, for_fold_in
from alsrec.spark._users import by_user, id_column


def user_vectors(
    recommender: Recommender,
    interactions: DataFrame,
    value: str | None = "rating",
    weight: str | None = None,
) -> DataFrame:
    """Work out each user's vector from their rows, on the executors. Only the items are sent.

    It is ``Recommender.user_vectors(history=...)``, so the users need not have been in the fit.
    For those who were, the same rows give the vectors that the fit ended with, unless they had
    side features.

    Parameters
    ----------
    recommender : Recommender
        Fitted here or on one machine, around a model that has vectors.
    interactions : pyspark.sql.DataFrame
        With the id columns of the fit, and its time column if it had one.
    value, weight : str or None, default="rating" and None
        As in `fit`.

    Returns
    -------
    pyspark.sql.DataFrame
        Columns ``user`` and ``vector``, an array whose products with ``item_vectors()`` are the
        scores. Write or cache it, since Spark computes it again for each use.

    Examples
    --------
    >>> import alsrec.spark
    >>> from alsrec import ImplicitALS, Recommender
    >>> from pyspark.sql import SparkSession
    >>> shop = Recommender(ImplicitALS(2)).fit([("ann", "tea"), ("ann", "milk"), ("bob", "tea")])
    >>> spark = SparkSession.builder.getOrCreate()
    >>> baskets = spark.createDataFrame([("cy", "tea")], "a string, b string")
    >>> vectors = alsrec.spark.user_vectors(shop, baskets, value=None)
    >>> alsrec.spark.recommend(shop, vectors, vectors=vectors, seen=baskets).first().item
    'milk'
    """
    fitted = fitted_of(recommender)
    vectors.require_vectors(fitted.model.predictor_)
    columns = Columns(interactions, "interactions")
    user, *fields = (id_column(fitted, interactions, "interactions", side) for side in SIDES)
    amounts = columns.amounts(value, weight, fitted.feedback.is_predicted)
    fields += [columns.numbers(key, name) for name, key in amounts.items()]
    if fitted.timeline is not None:
        clock = fitted.timeline.clock
        fields.append(columns.times(clock.position if clock.name is None else clock.name))
    with fitted.lock.unchanging:
        shipped = Shipped(for_fold_in(fitted), interactions)
    events = by_user(interactions.select(user, functions.struct(*fields).alias("event")), fitted)
    histories = events.groupBy("user").agg(functions.collect_list("event").alias("events"))
    schema = types.StructType([histories.schema["user"]]).add("vector", _vector_type(fitted))

    def fold_in(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (_fold_in(shipped.in_task(), batch) for batch in batches)

    return histories.mapInArrow(fold_in, schema)


def _fold_in(fitted: Fitted, batch: pa.RecordBatch) -> pa.RecordBatch:
    read_ids(pa.chunked_array([batch["user"]]), "The user column of interactions")
    events = pa.Table.from_struct_array(batch["events"].flatten())
    events = events.add_column(0, "user", pc.list_parent_indices(batch["events"]))
    amounts = (
        events[name] if name in events.column_names else None for name in ("value", "weight")
    )
    found = serving.user_vectors(fitted, None, events, *amounts)
    starts = np.arange(0, found.size + 1, found.shape[1], dtype=np.int32)
    column = pa.ListArray.from_arrays(starts, found.ravel())
    return pa.record_batch({"user": batch["user"], "vector": column})


def _vector_type(fitted: Fitted) -> types.ArrayType:
    return types.ArrayType(SPARK_TYPES[pa.from_numpy_dtype(fitted.dtype)])


class GivenVectors(NamedTuple):
    """The argument `vectors` of `recommend` and `predict`."""

    #: The columns "user" and "vector".
    frame: DataFrame
    #: The vector of a user who is not among them.
    typical: Column

    @classmethod
    def of(cls, fitted: Fitted, frame: DataFrame | None) -> Self | None:
        if frame is None:
            if not fitted.shape[USERS]:
                raise ValueError(
                    "This Recommender was fitted with keep_users=False, so it holds no users. "
                    "Pass the result of alsrec.spark.user_vectors as vectors."
                )
            return None
        vectors.require_vectors(fitted.model.predictor_)
        labels = Columns(frame, "vectors").names
        if not {"user", "vector"} <= set(labels):
            raise ValueError(
                "vectors needs the columns 'user' and 'vector', as user_vectors gives them, but "
                f"has {labels}."
            )
        frame, typical, kind = (
            frame.select("user", "vector"),
            _typical(fitted),
            _vector_type(fitted),
        )
        vector = functions.col("vector").cast(kind)
        fault = f"A row of vectors does not have {len(typical)} numbers: it is of another model."
        checked = functions.when(functions.size(vector) == len(typical), vector)
        checked = checked.otherwise(functions.raise_error(fault)).alias("vector")
        frame = frame.select(id_column(fitted, frame, "vectors", USERS), checked)
        return cls(frame, functions.lit(typical.tolist()).cast(kind))

    def join(self, frame: DataFrame, users: Column, name: str) -> DataFrame:
        """`frame`, with the vector of each of `users` in a further column."""
        key, vector = "_alsrec_user", "_alsrec_vector"
        joined = frame.withColumn(key, users).join(self.frame.toDF(key, vector), key, "left")
        return joined.withColumn(name, functions.coalesce(vector, self.typical)).drop(key, vector)


def _typical(fitted: Fitted) -> np.ndarray:
    nothing = Entries.empty((1, fitted.shape[ITEMS]), fitted.dtype)
    no_events = Entries.empty(nothing.shape, np.dtype("float32")) if fitted.timeline else None
    with fitted.lock.reading():
        predictor, n_threads = fitted.ranker()
        unknown = Query(nothing, np.array([-1]), events=no_events)
        return vectors.user_vectors(predictor, unknown, n_threads)[0]
