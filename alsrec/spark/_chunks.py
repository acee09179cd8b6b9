"""Read a DataFrame once into compact chunks of events, and list the ids in them."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pandas.util import hash_array
from pyspark import RDD
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from alsrec._data.entries import ITEMS, USERS
from alsrec._data.feedback import Feedback
from alsrec._data.ids import Ids, IdType, holds_text, read_ids
from alsrec._data.tables import read_numbers
from alsrec._recommender.events import Events, read_events
from alsrec.spark._cluster import raise_errors, task_slots

_CHUNK_ROWS = 2**22


class IdCounts(NamedTuple):
    """The sorted, plain ids of one side, and the number of events of each."""

    ids: np.ndarray
    counts: np.ndarray
    type: IdType


def read_chunks(
    frame: DataFrame, names: dict[str, str], feedback: Feedback, dtype: np.dtype
) -> RDD:
    """An RDD of `Events`, or of the errors that reading them met.

    `names` says what errors call each of the frame's columns. Those are "user" and "item", and
    "value" and "weight" where there are any.
    """
    spark = frame.sparkSession
    large = str(spark.conf.get("spark.sql.execution.arrow.useLargeVarTypes")).lower() == "true"
    schema = to_arrow_schema(frame.schema, prefers_large_types=large)

    def encode(messages: Iterable[bytes]) -> Iterator[Events | Exception]:
        batches = (pa.ipc.read_record_batch(pa.py_buffer(part), schema) for part in messages)
        for table in _tables(batches):
            try:
                yield _read(table, names, feedback, dtype)
            except (TypeError, ValueError) as error:
                yield _reworded(error, names)

    # PySpark has no public way from Arrow batches to an RDD but mapInArrow(...).rdd, which takes
    # a second pool of Python workers, and twice as long.
    messages = frame._jdf.toArrowBatchRdd().toJavaRDD()  # noqa: SLF001
    return RDD(messages, spark.sparkContext, NoOpSerializer()).mapPartitions(encode)


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        n_rows += len(batch)
        if n_rows >= _CHUNK_ROWS:
            yield pa.Table.from_batches(held)
            held, n_rows = [], 0
    if n_rows:
        yield pa.Table.from_batches(held)


def _read(table: pa.Table, names: dict[str, str], feedback: Feedback, dtype: np.dtype) -> Events:
    users, items = (read_ids(table[key], names[key]) for key in ("user", "item"))
    may_lack = {"value": getattr(feedback, "missing_values", "auto") != "auto", "weight": False}
    values, weights = (
        read_numbers(table[key], names[key], allow_missing=may_lack[key]) if key in names else None
        for key in ("value", "weight")
    )
    events = read_events((users, items), values, weights, feedback, dtype)
    users, items = (ids._replace(codes=ids.codes.astype(np.int32)) for ids in events[:2])
    return events._replace(users=users, items=items)


def _reworded(error: Exception, names: dict[str, str]) -> Exception:
    """The error in terms of the whole DataFrame, where a chunk's row numbers mean nothing."""
    text = re.sub(r" \(first at row \d+\)| at row \d+", "", str(error))
    text = re.sub(r" has (?=\d+ (missing|negative))", " has at least ", text)
    subject, _, rest = text.partition(" ")
    column = {"y": "value", "sample_weight": "weight"}.get(subject)
    return type(error)(f"{names[column]} {rest}" if column else text)


def weight_scale(chunks: RDD) -> tuple[float, bool]:
    """`Events.weight_scale` of all the chunks."""
    largest, are_whole = zip(*chunks.map(Events.weight_scale).collect(), strict=True)
    return max(largest), all(are_whole)


def count_ids(chunks: RDD) -> tuple[IdCounts, IdCounts]:
    """Each side's ids. A shuffle merges the chunks' lists, so the driver gets each id once."""
    n_buckets = max(task_slots(chunks.context), chunks.getNumPartitions() // 8)
    pieces = chunks.flatMap(partial(_by_bucket, n_buckets=n_buckets))
    found = pieces.partitionBy(n_buckets, int).mapPartitions(_merge_bucket).collect()
    raise_errors(found)
    if not found:
        raise ValueError(
            "There is nothing to learn from: interactions has no rows, or each has a zero weight "
            "or count."
        )
    users, items = (_merged([part for s, part in found if s == side]) for side in (USERS, ITEMS))
    return users, items


def _by_bucket(chunk: Events | Exception, n_buckets: int) -> Iterator[tuple[int, Any]]:
    if isinstance(chunk, Exception):
        yield 0, chunk
        return
    for side, ids in enumerate((chunk.users, chunk.items)):
        counts = np.bincount(ids.codes, minlength=len(ids.distinct))
        for bucket, places in groups(_hashes(ids) % np.uint64(n_buckets), n_buckets):
            yield bucket, (side, IdCounts(ids.distinct[places], counts[places], ids.type))


def _hashes(ids: Ids) -> np.ndarray:
    # One number is held as int64 in some chunks and as an object in others.
    keys = ids.distinct if holds_text(ids.distinct) else ids.distinct.astype(float)
    return hash_array(keys, categorize=False)


def groups(labels: np.ndarray, n_labels: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each label that occurs, and its places in ascending order."""
    labels = labels.astype(np.min_scalar_type(n_labels), copy=False)  # Small ones radix-sort.
    order = np.argsort(labels, kind="stable")
    for label, places in enumerate(np.split(order, np.bincount(labels).cumsum()[:-1])):
        if len(places):
            yield label, places


def _merge_bucket(pieces: Iterable[tuple[int, Any]]) -> list[Any]:
    parts = [part for _, part in pieces]
    if errors := [part for part in parts if isinstance(part, Exception)]:
        return errors[:1]
    by_side = ([part for s, part in parts if s == side] for side in (USERS, ITEMS))
    return [(side, _merged(found)) for side, found in enumerate(by_side) if found]


def _merged(parts: list[IdCounts]) -> IdCounts:
    ids = read_ids(np.concatenate([part.ids for part in parts]), "ids")
    counts = np.bincount(ids.codes, np.concatenate([part.counts for part in parts]))
    return IdCounts(ids.distinct, counts.astype(np.int64), parts[0].type)
