"""Read a DataFrame once into compact chunks of events."""

import pickle
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from alsrec._data.feedback import Feedback
from alsrec._data.ids import read_ids
from alsrec._data.tables import Table, read_numbers
from alsrec._recommender.events import Events, read_events
from alsrec._time.clock import Times

_CHUNK_ROWS = 2**22


def read_chunks(
    frame: DataFrame, names: dict[str, str], feedback: Feedback, dtype: np.dtype
) -> RDD:
    """An RDD of `Events`, or of the errors that reading them met.

    `names` says what errors call each of the frame's columns. Those are "user" and "item", and
    "value", "weight" and "time" where there are any.
    """

    def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in _tables(batches):
            try:
                chunk: Events | Exception = _read(table, names, feedback, dtype)
            except (TypeError, ValueError) as error:
                chunk = _reworded(error, names)
            yield pa.record_batch({"chunk": [pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL)]})

    return frame.mapInArrow(encode, "chunk binary").rdd.map(lambda row: pickle.loads(row.chunk))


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
    times = Times.read(Table(table.select(["time"])), 0).numbers if "time" in names else None
    events = read_events((users, items), values, weights, feedback, dtype, times=times)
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
