"""An evaluation that reveals each session one basket at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from alsrec._core import Query, Ranker, Validation
from alsrec._core.measures import LIST_MEASURES, RANKING, USUAL_MEASURES, Answers
from alsrec._core.options import ListOptions
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.feedback import Cells
from alsrec._data.parameters import check_option
from alsrec._data.tables import Table
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.serving import read_options
from alsrec._recommender.timed_events import are_current, are_latest, extended_log
from alsrec._recommender.timeline import Timeline
from alsrec.model_selection._comparison import compare
from alsrec.model_selection._evaluation import _as_list, _check_options, _fitted_estimator
from alsrec.model_selection._report import Evaluation

#: The events in the histories of one block of queries, and as how many a query's vectors count.
_BLOCK_EVENTS, _EVENTS_PER_QUERY = 2**20, 100


def evaluate_sessions(
    recommender: Any,
    X: Any,
    y: Any = None,
    *,
    metrics: str | Sequence[str] | None = None,
    n: int = 10,
    exclude_seen: bool = True,
    relevant_from: float | None = None,
    **rules: Any,
) -> Evaluation:
    """Measure how well each test basket is foretold from everything that its user did before.

    A basket is a user's events of one time. Its list is the one that ``recommend_from_history``
    gives for the user's training events, if any, and earlier test baskets. The model does not
    change, so unknown items count as misses. Each basket counts once, and standard errors are
    clustered by user. The baselines are those of :func:`evaluate`, and see the same histories.

    Every basket's history is read in full, so the time grows with the square of a session's length.
    Drop users with many thousands of baskets, such as robots.

    Parameters
    ----------
    recommender : Recommender or search
        Fitted with ``time``, around any model. A search stands for its ``best_estimator_``.
    X : table of shape (n_events, n_columns)
        The test events, laid out as in ``fit``, in any order. Users may be unknown.
    y : column of shape (n_events,), default=None
        Their ratings or counts.
    metrics : str or list of str, default=None
        Any of the measures of lists in :func:`evaluate`, with the same default.
    n : int, default=10
        The length of each list.
    exclude_seen : bool, default=True
        Leave the items of a basket's history out of its list, and out of what that should find.
    relevant_from : float, default=None
        As in :func:`evaluate`.
    **rules
        Those of :func:`evaluate`, from ``allowed`` to ``reserved_share``.

    Returns
    -------
    Evaluation
        As from :func:`evaluate`.

    Examples
    --------
    >>> from alsrec import Recommender, SequentialALS
    >>> from alsrec.datasets import make_orders
    >>> from alsrec.model_selection import TimeSplit, evaluate_sessions
    >>> events = make_orders(random_state=0)
    >>> earlier, later = next(TimeSplit(time="time").split(events))
    >>> shop = Recommender(SequentialALS(32), time="time", random_state=0).fit(events.iloc[earlier])
    >>> result = evaluate_sessions(shop, events.iloc[later], metrics="ndcg")
    >>> result["model"]["ndcg@10"] > result["baseline"]["ndcg@10"]
    True
    """
    recommender, names = _fitted_estimator(recommender), _as_list(metrics) or list(USUAL_MEASURES)
    for name in names:
        check_option("metrics", name, *LIST_MEASURES)
    _check_options(names, n, exclude_seen, relevant_from)
    fitted = recommender.fitted_ if isinstance(recommender, Recommender) else None
    if fitted is None or (timeline := fitted.timeline) is None:
        raise ValueError(
            "evaluate_sessions needs a Recommender that was fitted with times, as in "
            'Recommender(model, time="time"). Without them, use evaluate.'
        )
    with fitted.lock.reading():
        sessions = _Sessions(fitted, timeline, Table(X), y)
        test = sessions.validation(n, exclude_seen, relevant_from)
        test = replace(test, filters=read_options(fitted, ListOptions(**rules)))
        if set(names).intersection(RANKING) and not test.relevant.nnz:
            raise ValueError(
                "The test set has no relevant pair that is new to its user. Check that it is not "
                "the training set, or pass exclude_seen=False to count repeats."
            )
        return compare(fitted.ranker(), test, names, [], timeline, partial(_Answers, sessions))


class _Sessions:
    """The test events, by user and then by time. Each basket is a query."""

    def __init__(self, fitted: Fitted, timeline: Timeline, table: Table, y: Any) -> None:
        self._fitted, self._timeline = fitted, timeline
        users, items = fitted.layout.read(table)
        times = timeline.clock.read(table, fitted.layout.keys(table)).numbers
        values = fitted.feedback.read_values(y, len(times))
        order = np.lexsort((times, users.codes))
        order = order[~np.isnan(values[order])]
        codes, times = users.codes[order], times[order]
        opens = np.ones(len(order), bool)
        opens[1:] = (codes[1:] != codes[:-1]) | (times[1:] != times[:-1])
        columns = fitted.ids[ITEMS].locate_distinct(items)
        columns[columns < 0] = fitted.shape[ITEMS] + np.arange(np.count_nonzero(columns < 0))

        #: Each basket's user, counted within the test, and that user's row in training or -1.
        self.users = codes[opens]
        self._rows = fitted.ids[USERS].locate_distinct(users)[self.users]
        #: Their rows are the baskets. A column past the model's is an unknown item.
        self._events = Cells(opens.cumsum() - 1, columns[items.codes[order]], values[order], None)
        self._moments = timeline.clock.moments(times)
        #: Answers that have no lists yet.
        self.waiting: list[_Answers] = []

    def validation(self, n: int, exclude_seen: bool, relevant_from: float | None) -> Validation:
        """The test. It holds no histories, so a basket's seen items are marked as `excluded`."""
        fitted, feedback, events = self._fitted, self._fitted.feedback, self._events
        log = partial(self._timeline.whole, fitted.shape)
        everyone = Query(fitted.entries("be evaluated"), None, None, feedback, log)
        blank = Query(Entries.empty((len(self.users), fitted.shape[ITEMS]), fitted.dtype))
        test = Validation(feedback, blank, everyone, events, n, exclude_seen, relevant_from)
        test = replace(test, owners=self.users)
        if not exclude_seen:
            return test
        width = max(fitted.shape[ITEMS], int(events.columns.max()) + 1)
        pairs = self.users[events.rows] * np.int64(width) + events.columns
        _, firsts, pairs = np.unique(pairs, return_index=True, return_inverse=True)
        trained = replace(everyone.seen, n_columns=width)
        are_seen = trained.find(self._rows[events.rows], events.columns) >= 0
        seen = events.take(are_seen | (events.rows > events.rows[firsts][pairs]))
        excluded = seen.add_up(np.ones(len(seen.rows)), (len(self.users), width))
        return replace(test, excluded=excluded.pattern(width))

    def answer(self, n: int, exclude_seen: bool) -> None:
        """Make the lists of all who are waiting, so that histories are built once for them all."""
        parts: list[list[np.ndarray]] = [[] for _ in self.waiting]
        for query in self._queries():
            for answers, lists in zip(self.waiting, parts, strict=True):
                lists.append(answers.ranker.top(query, n, exclude_seen, answers.test.filters)[0])
        while self.waiting:
            self.waiting.pop().found = np.concatenate(parts.pop())

    def _queries(self) -> Iterator[Query]:
        """All baskets' histories, a block at a time: together they grow as a session's square."""
        events, (_, n_items) = self._events, self._fitted.shape
        users, known = self.users[events.rows], np.flatnonzero(events.columns < n_items)
        known = known[np.lexsort((events.columns[known], users[known]))]
        indptr = np.searchsorted(users[known], np.arange(users[-1] + 2))
        numbers = Entries(indptr, events.columns[known].astype(np.int32), known, n_items)
        n_trained = np.append(self._timeline.whole(self._fitted.shape).counts, 0)[self._rows]
        blocks = (n_trained + numbers.counts[self.users] + _EVENTS_PER_QUERY).cumsum()
        starts = np.flatnonzero(np.diff(blocks // _BLOCK_EVENTS, prepend=-1))
        for start, stop in pairwise([*starts, len(self.users)]):
            own = numbers.take(self.users[start:stop])
            earlier = own.where(events.rows[own.values] < start + own.row_numbers())
            yield self._query(self._rows[start:stop], earlier)

    def _query(self, rows: np.ndarray, revealed: Entries) -> Query:
        """The training histories at `rows`, each with the test events whose numbers it is given."""
        fitted, feedback = self._fitted, self._fitted.feedback
        trained = fitted.query(rows, "be evaluated")
        values = self._events.values[revealed.values].astype(fitted.dtype)
        cells = Cells(revealed.row_numbers(), revealed.indices, values, None)
        moments = self._moments[revealed.values]
        if feedback.is_predicted:  # Only a pair's latest rating stands.
            kept = are_latest(cells.rows, cells.columns, self._events.rows[revealed.values])
            kept &= are_current(trained.events, cells.rows, cells.columns, moments)
            cells, moments = cells.take(kept), moments[kept]
        seen = feedback.add(trained.seen, feedback.merge(cells, revealed.shape))
        log = extended_log(trained.events, trained.seen, cells, moments, feedback)
        features = fitted.model.predictor_.no_features(USERS, len(rows))
        return Query(seen, None, features, feedback, log, self._timeline.fading)


class _Answers(Answers):
    """A list for each basket, and measures whose independent units are still the users."""

    found: np.ndarray

    def __init__(self, sessions: _Sessions, ranker: Ranker, test: Validation) -> None:
        super().__init__(ranker, test)
        self._sessions = sessions
        sessions.waiting.append(self)

    @cached_property
    def lists(self) -> np.ndarray:
        if not hasattr(self, "found"):
            self._sessions.answer(self.test.n, self.test.exclude_seen)
        return self.found
