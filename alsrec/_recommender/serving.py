"""The methods of Recommender that rank and explain."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from alsrec._als.side import ITEMS, USERS, Rows
from alsrec._data.filters import Filters, pair_lists
from alsrec._data.ids import IdIndex, Ids, IdType, read_ids
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import Table, is_table, make_table, series_kind
from alsrec._kernels.ranking import Lists
from alsrec._recommender.answers import Query, ranked_table
from alsrec._recommender.events import add_up, as_entries, read_events
from alsrec._recommender.fitted import NAMES, Fitted, featureless


class ServingMixin:
    """Any number of threads may call these at once, and beside an update."""

    _fitted: Fitted

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        allowed: Any = None,
        banned: Any = None,
        candidates: Any = None,
        exclude: Any = None,
    ) -> Any:
        """Find the best items for each user. An unknown user gets those that suit most people.

        The result is exact. Items with one score come in the order of `item_ids_`.

        Parameters
        ----------
        users : id or column of ids
            Whom to recommend to.
        n : int, default=10
            The most items for each user. Where the filters leave fewer, the list is shorter.
        exclude_seen : bool, default=True
            Whether to leave out the items in a user's history.
        allowed, banned : column of item ids, default=None
            The only items to choose from, and items to leave out, for every user. Unknown items
            are ignored.
        candidates, exclude : table of (user, item) pairs or {user: items}, default=None
            The same for each user alone. A user who has no candidates gets no items.

        Returns
        -------
        table
            Columns ``user``, ``item``, ``rank`` (from 1) and ``score``. It is of the same library
            as `users` if that is a series, and otherwise as the table given to `fit`.
        """
        check_option("exclude_seen", exclude_seen, False, True)
        with self._reading() as fitted:
            query = Query.read(users, "users", fitted.ids[USERS], fitted.layout.kind)
            positions = fitted.ids[USERS].find(query.ids.distinct, "users")
            filters = _filters(fitted.ids[ITEMS], allowed, banned)._replace(
                candidates=_pairs(fitted, query.ids, candidates, "candidates"),
                excluded=_pairs(fitted, query.ids, exclude, "exclude"),
            )
            seen = None
            if exclude_seen:
                other_way = ", or pass it here as exclude, with exclude_seen=False"
                history = fitted.history("leave out seen items", other_way)
                seen = history.lists(positions, fitted.shape[ITEMS])
            found = _top(fitted, fitted.rows(USERS, positions), n, seen, filters)
            return ranked_table(query, NAMES, fitted.ids[ITEMS], *found)

    def recommend_from_history(
        self,
        history: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n: int = 10,
        exclude_seen: bool = True,
        allowed: Any = None,
        banned: Any = None,
    ) -> Any:
        """Find the best items for visitors known only by what they did. The model does not change.

        Parameters
        ----------
        history : column of item ids, or table
            One visitor's items, or the events of many, laid out as in `fit`. Unknown items are
            ignored, and so is anything that the model holds about these users.
        y, sample_weight : column of the same length, default=None
            As in `fit`.
        n, exclude_seen, allowed, banned
            As in `recommend`.

        Returns
        -------
        table
            As in `recommend`. For one visitor's items, it has no ``user`` column.
        """
        check_option("exclude_seen", exclude_seen, False, True)
        with self._reading() as fitted:
            model, index = fitted.model, fitted.ids[ITEMS]
            if of_many := is_table(history):
                table = Table(history, "history")
                visitors, items = fitted.layout.read(table)
                kind = None if table.kind == "numpy" else table.kind
            else:
                items, kind = read_ids(history, "history"), series_kind(history)
                visitors = Ids(np.zeros_like(items.codes), np.zeros(1, np.int64), IdType(), "")
            visited = visitors._replace(distinct=np.arange(len(visitors.distinct)))
            events = read_events(visited, items, y, sample_weight, model, fitted.dtype)
            rows, columns = events.users.distinct[events.users.codes], index.locate(events.items)
            known, shape = columns >= 0, (len(visited.distinct), len(index))
            entries = as_entries(add_up(rows[known], columns[known], events.amounts[known], shape))
            solved = model._fold_in(USERS, entries, featureless(model, USERS, shape[USERS]))

            seen = Lists(entries.indptr, entries.indices) if exclude_seen else None
            filters = _filters(index, allowed, banned)
            found = _top(fitted, fitted.fill_in(USERS, solved), n, seen, filters)
            query = Query(visitors._replace(codes=visited.distinct), kind or fitted.layout.kind)
            return ranked_table(query, ("user" if of_many else None, "item"), index, *found)

    def similar_items(
        self, items: Any, n: int = 10, *, allowed: Any = None, banned: Any = None
    ) -> Any:
        """Find the items whose factors have the highest cosine with those of each of `items`.

        Parameters
        ----------
        items : id or column of ids
            Known items. An item is not its own neighbour.
        n, allowed, banned
            As in `recommend`.

        Returns
        -------
        table
            Columns ``item``, ``similar_item``, ``rank`` and ``score``, which is the cosine.
        """
        return self._similar(ITEMS, items, n, allowed, banned)

    def similar_users(
        self, users: Any, n: int = 10, *, allowed: Any = None, banned: Any = None
    ) -> Any:
        """Find the users whose factors have the highest cosine with those of each of `users`.

        Parameters
        ----------
        users : id or column of ids
            Known users.
        n, allowed, banned
            As in `similar_items`, for users.

        Returns
        -------
        table
            Columns ``user``, ``similar_user``, ``rank`` and ``score``, which is the cosine.
        """
        return self._similar(USERS, users, n, allowed, banned)

    def explain(self, user: Any, item: Any) -> Any:
        """Split the score of one pair into contributions that add up to it.

        Parameters
        ----------
        user, item : id
            The item must be known.

        Returns
        -------
        table
            Columns ``source``, ``item`` and ``contribution``. Each item in the user's history has
            a row with source ``"history"``, largest contribution first. Two more rows, which name
            the explained item, appear where they are not zero. ``"baseline"`` is what biases,
            priors, side features or popularity give. ``"drift"`` is the gap between the user's
            stored factors and a fresh solve, which opens as other users' events move the items.
        """
        with self._reading() as fitted:
            ids = read_ids(user, "user"), read_ids(item, "item")
            if len(ids[USERS].codes) != 1 or len(ids[ITEMS].codes) != 1:
                raise ValueError("explain takes one user and one item. Call it for each pair.")
            row = fitted.ids[USERS].locate(ids[USERS])
            column = fitted.ids[ITEMS].require(ids[ITEMS], "Only known items have an explanation.")
            sources, items, contributions = _explanation(fitted, row, column)
            columns = {
                "source": sources,
                "item": fitted.ids[ITEMS].raw(items),
                "contribution": contributions,
            }
            categorical = ["item"] if fitted.ids[ITEMS].type.categorical else []
            return make_table(fitted.layout.kind, columns, categorical)

    @contextmanager
    def _reading(self) -> Iterator[Fitted]:
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        fitted = self._fitted
        with fitted.lock.reading():
            yield fitted

    def _similar(self, side: int, values: Any, n: int, allowed: Any, banned: Any) -> Any:
        with self._reading() as fitted:
            name, index = NAMES[side], fitted.ids[side]
            query = Query.read(values, f"{name}s", index, fitted.layout.kind)
            each_once = query.ids._replace(codes=np.arange(len(query.ids.distinct)))
            rows = index.require(each_once, f"Only known {name}s have neighbours.")
            filters = _filters(index, allowed, banned)
            found = fitted.model._similar(side, rows, _capped(n, index), filters)
            return ranked_table(query, (name, f"similar_{name}"), index, *found)


def _capped(n: int, index: IdIndex) -> int:
    check_number("n", n, 1, whole=True)
    return min(n, len(index))


def _top(
    fitted: Fitted, users: Rows, n: int, seen: Lists | None, filters: Filters
) -> tuple[np.ndarray, np.ndarray]:
    return fitted.model._top(users, _capped(n, fitted.ids[ITEMS]), seen, filters)


def _filters(index: IdIndex, allowed: Any, banned: Any) -> Filters:
    def known(values: Any, name: str) -> np.ndarray | None:
        if values is None:
            return None
        positions = index.find(read_ids(values, name).distinct, name)
        return np.sort(positions[positions >= 0])

    return Filters(known(allowed, "allowed"), known(banned, "banned"))


def _pairs(fitted: Fitted, asked: Ids, pairs: Any, name: str) -> Lists | None:
    """A list for each distinct user who was `asked` about."""
    if pairs is None:
        return None
    users, items = fitted.layout.read_pairs(pairs, name)
    queries = IdIndex(asked.distinct, asked.type).locate(users)
    shape = len(asked.distinct), fitted.shape[ITEMS]
    return pair_lists(queries, fitted.ids[ITEMS].locate(items), shape)


def _explanation(
    fitted: Fitted, row: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    model, first = fitted.model, np.zeros(1, np.intp)
    entries = as_entries(fitted.history("explain").rows(row, fitted.shape[ITEMS]))
    score = fresh_score = model._pair_scores(fitted.rows(USERS, row), first, column).item()
    parts = np.empty(0)
    if len(entries.indices):
        parts = model._contributions(entries, column.item()).astype(np.float64)
        fresh = model._fold_in(USERS, entries, fitted.feature_means(USERS, row))
        fresh_score = model._pair_scores(fitted.fill_in(USERS, fresh), first, column).item()
    order = np.argsort(-parts, kind="stable")

    rounding = np.sqrt(np.finfo(fitted.dtype).eps) * (np.abs(parts).sum() + abs(score))
    drift = score - fresh_score if abs(score - fresh_score) > rounding else 0.0
    baseline = score - drift - parts.sum()
    others = {"baseline": baseline if abs(baseline) > rounding else 0.0, "drift": drift}
    others = {source: part for source, part in others.items() if part}
    return (
        np.array(["history"] * len(order) + list(others), dtype=object),
        np.append(entries.indices[order], column.repeat(len(others))),
        np.append(parts[order], list(others.values())),
    )
