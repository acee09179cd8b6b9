"""Lists and explanations in raw ids. The caller holds `lock.reading`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from alsrec._context.columns import codes_of, read_request
from alsrec._context.layer import QueryInContext
from alsrec._core import Query, vectors
from alsrec._core.options import ListOptions
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS
from alsrec._data.filters import Filters, pair_lists
from alsrec._data.ids import IdIndex, Ids, IdType, read_ids
from alsrec._data.item_values import IdReader
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import make_table, series_kind
from alsrec._kernels.ranking import Found, Lists
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.visitors import Visitors, read_visitors


class Request(NamedTuple):
    """What kind of list was asked for."""

    n: int
    exclude_seen: bool
    filters: Filters

    @classmethod
    def read(
        cls, fitted: Fitted, side: int, n: int, options: ListOptions, exclude_seen: bool = False
    ) -> "Request":
        """For lists of users, or of items."""
        check_number("n", n, 1, whole=True)
        check_option("exclude_seen", exclude_seen, False, True)
        filters = read_options(fitted, options, side)
        return cls(min(n, fitted.shape[side]), bool(exclude_seen), filters)


def read_options(fitted: Fitted, options: ListOptions, side: int = ITEMS) -> Filters:
    names = SIDE_NAMES[side], (fitted.layout.names or SIDE_NAMES)[side]
    reader = IdReader(fitted.shape[side], index=fitted.ids[side], names=names)
    return options.read(reader, fitted.model.ranker())


def recommend(
    fitted: Fitted, users: Any, request: Request, candidates: Any, exclude: Any, context: Any
) -> Any:
    n, exclude_seen, filters = request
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


def for_visitors(fitted: Fitted, visitors: Visitors, request: Request, context: Any) -> Any:
    by_row = _is_by_row(context)
    rows = visitors.by_appearance() if by_row else np.arange(len(visitors.query))
    query, asked = _in_context(fitted, visitors.query, visitors.ids._replace(codes=rows), context)
    found = fitted.ranker_for(query).top_lists(query, *request)
    names = "user" if visitors.are_named else None, "item"
    return _ranked_table(visitors.kind, asked, names, fitted.ids[ITEMS], found, by_row)


def audience(fitted: Fitted, items: Any, request: Request, context: Any) -> Any:
    if _is_by_row(context):
        raise TypeError("recommend_users takes context as a dict, which holds for all users.")
    asked, kind = _read_asked(fitted, ITEMS, items)
    columns = _require(fitted.ids[ITEMS], asked, "Only known items have an audience.")
    index, rows = fitted.ids[USERS], np.arange(fitted.shape[USERS])
    users = fitted.query(rows, "leave out seen items" if request.exclude_seen else "recommend")
    placed = _in_context(fitted, users, Ids(rows, rows, IdType(), "users"), context)[0]
    if fitted.timeline and fitted.timeline.mix:
        # A mix gives all users one spread, so the shortest histories would score highest.
        found = fitted.model.ranker().audience_lists(users, columns, *request)
    else:
        found = fitted.ranker_for(placed).audience_lists(placed, columns, *request)
    return _ranked_table(kind, asked, ("item", "user"), index, found)


def user_vectors(
    fitted: Fitted, users: Any, history: Any, y: Any, sample_weight: Any
) -> np.ndarray:
    vectors.require_vectors(fitted.model.predictor_)
    predictor, n_threads = fitted.ranker()
    if history is not None:
        if users is not None:
            raise ValueError("user_vectors takes users or a history, but was given both.")
        visitors = read_visitors(fitted, history, y, sample_weight)
        return vectors.user_vectors(predictor, visitors.query, n_threads)[visitors.by_appearance()]
    if y is not None or sample_weight is not None:
        raise ValueError("y and sample_weight go with a history. Pass one, or leave them out.")
    index = fitted.ids[USERS]
    rows = np.arange(len(index)) if users is None else index.locate(read_ids(users, "users"))
    return vectors.user_vectors(predictor, fitted.query(rows, "give users' vectors"), n_threads)


def item_vectors(fitted: Fitted) -> np.ndarray:
    vectors.require_vectors(fitted.model.predictor_)
    return vectors.item_vectors(fitted.ranker().predictor)


def similar(fitted: Fitted, side: int, values: Any, request: Request, metric: str) -> Any:
    name, index = SIDE_NAMES[side], fitted.ids[side]
    asked, kind = _read_asked(fitted, side, values)
    rows = _require(index, asked, f"Only known {name}s have neighbours.")
    found = fitted.model.ranker().similar_lists(side, rows, request.n, request.filters, metric)
    return _ranked_table(kind, asked, (name, f"similar_{name}"), index, found)


def explain(fitted: Fitted, user: Any, item: Any, context: Any) -> Any:
    users, items, index = read_ids(user, "user"), read_ids(item, "item"), fitted.ids[ITEMS]
    if len(users.codes) != 1 or len(items.codes) != 1:
        raise ValueError("explain takes one user and one item. Call it for each pair.")
    query = fitted.query(fitted.ids[USERS].locate(users), "explain")
    column = index.require(items, "Only known items have an explanation.")
    ranker, pair = fitted.ranker(), (np.array([0]), column)
    lists = ranker._replace(predictor=ranker.predictor.for_lists())
    history, score = query.history, lists.pair_scores(query, *pair).item()
    shares, named = lists.predictor.explain(query, column.item(), lists.n_threads)
    if context is not None:  # It adds the same to a list's score as to a prediction.
        plain = ranker.pair_scores(query, *pair).item()
        query = _in_context(fitted, query, users, context)[0]
        added = fitted.ranker_for(query).pair_scores(query, *pair).item() - plain
        score, named = score + added, named | {"context": added}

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


def _require(index: IdIndex, asked: Ids, advice: str) -> np.ndarray:
    """The position of each distinct id."""
    return index.require(asked._replace(codes=np.arange(len(asked.distinct))), advice)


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
