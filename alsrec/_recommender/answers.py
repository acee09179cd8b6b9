"""Ranked positions as a table of raw ids."""

from typing import Any, NamedTuple

import numpy as np

from alsrec._data.ids import IdIndex, Ids, IdType, read_ids
from alsrec._data.tables import make_table, series_kind


class Query(NamedTuple):
    """The ids that were asked about, and the kind of table to answer in."""

    ids: Ids
    kind: str

    @classmethod
    def read(cls, values: Any, name: str, index: IdIndex, default_kind: str) -> "Query":
        """A series is answered in its own kind and type. Other ids follow the training table."""
        ids, kind = read_ids(values, name), series_kind(values)
        return cls(ids, kind) if kind else cls(ids._replace(type=index.type), default_kind)


def ranked_table(
    query: Query,
    names: tuple[str | None, str],
    index: IdIndex,
    found: np.ndarray,
    scores: np.ndarray,
) -> Any:
    """A row for each result of each row of the query. `found` has a list for each distinct id."""
    asked, places = np.nonzero(found[query.ids.codes] >= 0)
    lists = query.ids.codes[asked]
    ids: dict[str, tuple[np.ndarray, IdType]] = {}
    if names[0]:
        ids[names[0]] = query.ids.type.restore(query.ids.distinct)[lists], query.ids.type
    ids[names[1]] = index.raw(found[lists, places]), index.type
    columns = {name: column for name, (column, _) in ids.items()}
    categorical = [name for name, (_, id_type) in ids.items() if id_type.categorical]
    columns |= {"rank": places + 1, "score": scores[lists, places]}
    return make_table(query.kind, columns, categorical)
