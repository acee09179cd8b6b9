"""Lists and explanations in raw ids. The caller holds `lock.reading`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from alsrec._context.columns import codes_of, read_request
from alsrec._context.layer import QueryInContext
from alsrec._core import Query
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS, Entries
from alsrec._data.filters import Filters, pair_lists
from alsrec._data.ids import IdIndex, Ids, IdType, read_ids
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import Table, is_table, make_table, series_kind
from alsrec._kernels.ranking import Found, Lists
from alsrec._recommender.events import read_events
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.timed_events import extended_log, in_order


class ListOptions(NamedTuple):
    """What kind of list was asked for."""

    n: int
    exclude_seen: bool
    filters: Filters

    @classmethod
    def read(
        cls, index: IdIndex, n: int, allowed: Any, banned: Any, exclude_seen: bool = False
    ) -> "ListOptions":
        check_number("n", n, 1, whole=True)
        check_option("exclude_seen", exclude_seen, False, True)
        filters = Filters(_known(index, allowed, "allowed"), _known(index, banned, "banned"))
        return cls(min(n, len(index)), bool(exclude_seen), filters)


def recommend(
    fitted: Fitted, users: Any, options: ListOptions, candidates: Any, exclude: Any, context: Any
) -> Any:
    n, exclude_seen, filters = options
    asked, kind = _read_asked(fitted, USERS, users)
    filters = filters._replace(
        candidates=_pairs(fitted, asked, candidates, "candidates"),
        excluded=_pairs(fitted, asked, exclude, "exclude"),
    )
    purpose = "leave out seen items" if exclude_seen else "recommend"
    can_do_without = exclude_seen and not fitted.ranker().predictor.needs_history
    alternative = ", or pass it here as exclude, with exclude_seen=False" * can_do_without
    query = fitted.query(fitted.ids[USERS].locate_distinct(asked), purpose, alternative)
    if by_row := _is_by_row(context):
        filters = filters.for_queries(asked.codes, fitted.shape[ITEMS])
    query, asked = _in_context(fitted, query, asked, context)
    found = fitted.ranker_for(query).top_lists(query, n, exclude_seen, filters)
    return _ranked_table(kind, asked, SIDE_NAMES, fitted.ids[ITEMS], found, by_row)


def for_visitors(
    fitted: Fitted, history: Any, y: Any, sample_weight: Any, options: ListOptions, context: Any
) -> Any:
    index, timeline, times = fitted.ids[ITEMS], fitted.timeline, None
    if of_many := is_table(history):
        table = Table(history, "history")
        visitors, items = fitted.layout.read(table)
        visitors.refuse_lookalikes()
        kind = None if table.kind == "numpy" else table.kind
        if timeline is not None:
            times = timeline.clock.read(table, fitted.layout.keys(table)).numbers
    else:
        items, kind = read_ids(history, "history"), series_kind(history)
        visitors = Ids(np.zeros_like(items.codes), np.zeros(1, np.int64), IdType(), "")
        times = None if timeline is None else np.arange(len(items.codes), dtype=np.float64)
    # Visitors go by number, so that one whose rows are all dropped keeps a place.
    numbers = np.arange(len(visitors.distinct))
    ids = visitors._replace(distinct=numbers), items
    events = read_events(ids, y, sample_weight, fitted.feedback, fitted.dtype, times=times)
    events = events.standing(fitted.feedback)
    cells = events.cells(events.users.distinct[events.users.codes], index.locate(events.items))
    known, shape, log = cells.columns >= 0, (len(numbers), len(index)), None
    entries = fitted.feedback.merge(cells := cells.take(known), shape)
    if timeline is not None and events.times is not None:
        times, clock = events.times[known], timeline.clock
        users = cells.rows if fitted.model.reads_order else None
        moments = clock.moments(times, users) if of_many else in_order(times)
        empty = Entries.empty(shape, moments.dtype)  # `log_of` would pass over all items.
        log = extended_log(empty, empty, cells, moments, fitted.feedback)
    features = fitted.model.predictor_.no_features(USERS, len(numbers))
    query = Query(
        entries, None, features, fitted.feedback, log, timeline.fading if timeline else None
    )
    if (by_row := _is_by_row(context)) and of_many:
        numbers = np.argsort(np.unique(visitors.codes, return_index=True)[1])
    query, asked = _in_context(fitted, query, visitors._replace(codes=numbers), context)
    found, names = (
        fitted.ranker_for(query).top_lists(query, *options),
        ("user" if of_many else None, "item"),
    )
    return _ranked_table(kind or fitted.layout.kind, asked, names, index, found, by_row)


def similar(fitted: Fitted, side: int, values: Any, options: ListOptions, metric: str) -> Any:
    name, index = SIDE_NAMES[side], fitted.ids[side]
    asked, kind = _read_asked(fitted, side, values)
    each_once = asked._replace(codes=np.arange(len(asked.distinct)))
    rows = index.require(each_once, f"Only known {name}s have neighbours.")
    found = fitted.model.ranker().similar_lists(side, rows, options.n, options.filters, metric)
    return _ranked_table(kind, asked, (name, f"similar_{name}"), index, found)


def explain(fitted: Fitted, user: Any, item: Any, context: Any) -> Any:
    users, items, index = read_ids(user, "user"), read_ids(item, "item"), fitted.ids[ITEMS]
    if len(users.codes) != 1 or len(items.codes) != 1:
        raise ValueError("explain takes one user and one item. Call it for each pair.")
    query = fitted.query(fitted.ids[USERS].locate(users), "explain")
    column = index.require(items, "Only known items have an explanation.")
    predictor, n_threads = ranker = fitted.ranker()
    history, score = query.history, ranker.pair_scores(query, np.array([0]), column).item()
    shares, named = predictor.explain(query, column.item(), n_threads)
    if context is not None:
        query, plain = _in_context(fitted, query, users, context)[0], score
        score = fitted.ranker_for(query).pair_scores(query, np.array([0]), column).item()
        named = named | {"context": score - plain}

    rounding = np.sqrt(np.finfo(fitted.dtype).eps) * (np.abs(shares).sum() + abs(score))
    named = {source: part for source, part in named.items() if abs(part) > rounding}
    if abs(baseline := score - shares.sum() - sum(named.values())) > rounding:
        named = {"baseline": baseline} | named
    order = np.argsort(-shares, kind="stable")
    columns = {
        "source": np.array(["history"] * len(order) + list(named), dtype=object),
        "item": index.raw(np.append(history.indices[order], column.repeat(len(named)))),
        "contribution": np.append(shares[order], list(named.values())),
    }
    return make_table(fitted.layout.kind, columns, ["item"] if index.type.categorical else [])


def _is_by_row(context: Any) -> bool:
    return not (context is None or isinstance(context, Mapping))


def _in_context(fitted: Fitted, users: Query, asked: Ids, context: Any) -> tuple[Query, Ids]:
    """The queries and their ids: one for each distinct user, or for each row of a table."""
    if context is None:
        return users, asked
    if fitted.context is None:
        raise ValueError(
            "This Recommender was fitted without context, so it cannot take one. Name the "
            "columns as Recommender(context=[...]) and fit again."
        )
    columns, owners = fitted.context.columns, np.arange(len(asked.distinct))
    values = read_request(columns, context, fitted.layout.n_columns, len(asked.codes))
    codes = codes_of(columns, values)
    if not _is_by_row(context):
        return QueryInContext(users, owners, codes.repeat(len(owners), axis=0)), asked
    each = asked._replace(codes=np.arange(len(codes)), distinct=asked.distinct[asked.codes])
    return QueryInContext(users, asked.codes, codes), each


def _known(index: IdIndex, values: Any, name: str) -> np.ndarray | None:
    if values is None:
        return None
    positions = index.locate_distinct(read_ids(values, name))
    return np.sort(positions[positions >= 0])


def _read_asked(fitted: Fitted, side: int, values: Any) -> tuple[Ids, str]:
    """The ids, and the kind of table to answer in: a series' own, or that of the training table."""
    ids, kind = read_ids(values, f"{SIDE_NAMES[side]}s"), series_kind(values)
    return (ids, kind) if kind else (ids._replace(type=fitted.ids[side].type), fitted.layout.kind)


def _pairs(fitted: Fitted, asked: Ids, pairs: Any, name: str) -> Lists | None:
    """A list for each distinct user who was `asked` about."""
    if pairs is None:
        return None
    users, items = fitted.layout.read_pairs(pairs, name)
    fitted.ids[USERS].locate_distinct(users)  # Refuses lookalikes of known users.
    queries = IdIndex(asked.distinct, asked.type).find_exactly(users.distinct, name)[users.codes]
    shape = len(asked.distinct), fitted.shape[ITEMS]
    return pair_lists(queries, fitted.ids[ITEMS].locate(items), shape)


def _ranked_table(
    kind: str,
    asked: Ids,
    names: tuple[str | None, str],
    index: IdIndex,
    found: Found,
    by_row: bool = False,
) -> Any:
    """A row for each result of each id `asked` about. `found` has each distinct id once."""
    lists, ranks, places = found.listed(asked.codes)
    ids: dict[str, tuple[np.ndarray, IdType]] = {}
    if names[0]:
        ids[names[0]] = asked.type.restore(asked.distinct)[lists], asked.type
    ids[names[1]] = index.raw(found.items[places]), index.type
    columns = {name: column for name, (column, _) in ids.items()}
    categorical = [name for name, (_, id_type) in ids.items() if id_type.categorical]
    columns |= {"rank": ranks + 1, "score": found.scores[places]}
    return make_table(kind, {"query": lists} | columns if by_row else columns, categorical)
