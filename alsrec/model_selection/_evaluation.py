"""One call that evaluates a model beside baselines, and scorers for searches."""

import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from alsrec._core import BaseModel, Ranker, Validation
from alsrec._core.measures import RANKING, RATING_ERRORS, USUAL_MEASURES, check_name, score
from alsrec._core.options import ListOptions
from alsrec._core.reading import item_reader, read_entries, read_query
from alsrec._data.entries import ITEMS, USERS
from alsrec._data.filters import Filters, pair_lists, read_index_lists
from alsrec._data.ids import IdIndex
from alsrec._data.labels import check_labels, labels_of
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import Table
from alsrec._kernels.ranking import Lists
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.pairs import read_test
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.serving import read_options
from alsrec._recommender.timeline import Timeline
from alsrec.model_selection._comparison import GROUPINGS, compare
from alsrec.model_selection._report import Evaluation


def evaluate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    train: Any = None,
    metrics: str | Sequence[str] | None = None,
    n: int = 10,
    exclude_seen: bool = True,
    exclude: Any = None,
    allowed: Any = None,
    banned: Any = None,
    boost: Any = None,
    groups: Any = None,
    max_per_group: int | None = None,
    diversity: float = 0.0,
    reserved: Any = None,
    reserved_share: float | None = None,
    by: str | Sequence[str] | None = None,
    relevant_from: float | None = None,
    test_weight: Any = None,
    entry_weight: Any = None,
    user_features: Any = None,
) -> Evaluation:
    """Measure a fitted model on test data, beside simple baselines and with standard errors.

    Each test user's list is chosen from the whole catalogue. Unknown users count, with the answers
    that they would be served. Unknown items count as misses, except in AUC, which leaves them out.
    For a ``Recommender`` with ``context``, each test event is a query with a list of its own, and
    standard errors are clustered by user. The baselines are:

    - ``"popular"``, which ranks items as :class:`~alsrec.Popular` does.
    - ``"trending"``, for a ``Recommender`` with ``time``: items by their decayed number of events.
    - ``"own history"``, with ``exclude_seen=False``: the user's own items by count or, with
      ``time``, by decayed number of events. Trending or else popular items fill up the list.
    - ``"biases"``, for RMSE and MAE: the mean rating plus damped user and item biases.

    Those that decay use whichever of a few half-lives has the best NDCG on this very test, which
    flatters them.

    Parameters
    ----------
    estimator : Recommender, model or search
        A fitted estimator. A search stands for its ``best_estimator_``.
    X : table, or matrix of shape (n_users, n_items)
        The test data: a table for a ``Recommender``, and a matrix for a model.
    y : column of shape (n_events,), default=None
        The table's ratings or counts.
    train : matrix of shape (n_users, n_items), default=None
        For a model, the same users' training entries. They are folded in as by ``recommend``.
    metrics : str or list of str, default=None
        Any of ``"precision"``, ``"recall"``, ``"ndcg"``, ``"map"``, ``"mrr"``, ``"hit_rate"``,
        ``"coverage"``, ``"popularity_bias"``, ``"intra_list_diversity"``, ``"novelty"``,
        ``"gini"``, ``"auc"``, ``"rmse"`` and ``"mae"``, as defined in :mod:`alsrec.metrics`. None
        means the last two for a rating model, and otherwise the first eight. AUC is much slower,
        since it scores and sorts every item.
    n : int, default=10
        The length of each list.
    exclude_seen : bool, default=True
        Leave each user's training items out of the list, and out of what it should find.
    exclude : pairs, default=None
        More pairs to leave out of every list, the baselines' too, and out of what it should find.
        It takes the forms that the estimator's ``recommend`` does. RMSE and MAE ignore it.
    allowed, banned, boost, groups, max_per_group, diversity, reserved, reserved_share
        As in the estimator's ``recommend``. They change the lists and not what those should find,
        so the result shows what a rule costs. The baselines follow all but ``boost``. AUC, RMSE
        and MAE ignore them.
    by : {"repeat", "history"} or a list of both, default=None
        Also measure the same lists on parts of the test. ``"repeat"`` parts the pairs that are new
        to their user from those in training, and needs ``exclude_seen=False``. ``"history"`` parts
        users by their number of items in training.
    relevant_from : float, default=None
        The least rating, or total count, that a list should find. None means any positive count,
        or the mean test rating.
    test_weight : column of shape (n_events,) or matrix, default=None
        A weight for each test entry. Inverse propensities give self-normalised IPS estimates. In
        a ranking, a repeated pair has the mean weight of its rows.
    entry_weight, user_features : matrix, default=None
        For a model, those of ``train``, as they were given to ``fit``.

    Returns
    -------
    Evaluation
        Such as ``{"model": {"ndcg@10": 0.31}, "baseline": {"ndcg@10": 0.12}}``, where the
        baseline is popularity or the biases. Its attributes hold the rest, and it prints it all.

    Examples
    --------
    >>> from alsrec import ExplicitALS
    >>> from alsrec.datasets import make_ratings
    >>> from alsrec.model_selection import evaluate, mask_split
    >>> train, test = mask_split(make_ratings(random_state=0), random_state=0)
    >>> result = evaluate(ExplicitALS(8, random_state=0).fit(train), test, train=train)
    >>> result["model"]["rmse"] < result["baseline"]["rmse"]
    True
    """
    estimator = _fitted_estimator(estimator)
    names, groupings = _as_list(metrics), _as_list(by)
    _check_options(names, n, exclude_seen, relevant_from)
    for grouping in groupings:
        check_option("by", grouping, *GROUPINGS)
    options = ListOptions(
        allowed, banned, boost, groups, max_per_group, diversity, reserved, reserved_share
    )

    def report(ranker: Ranker, test: Validation, timeline: Timeline | None = None) -> Evaluation:
        test = replace(test, n=n, exclude_seen=exclude_seen, relevant_from=relevant_from)
        chosen = names or (RATING_ERRORS if test.feedback.is_predicted else USUAL_MEASURES)
        if "repeat" in groupings and exclude_seen and not set(chosen).issubset(RATING_ERRORS):
            raise ValueError(
                "by='repeat' needs lists that may hold repeats. Pass exclude_seen=False."
            )
        if set(chosen).intersection(RANKING) and not test.relevant.nnz:
            if exclude is not None and replace(test, excluded=None).relevant.nnz:
                raise ValueError("exclude holds every relevant pair of the test. Exclude fewer.")
            raise ValueError(
                "The test set has no relevant pair that is new to its user. Check that it is not "
                "the training set, or pass exclude_seen=False to count repeats."
            )
        return compare(ranker, test, chosen, groupings, timeline)

    if isinstance(estimator, Recommender):
        _refuse(estimator, train=train, entry_weight=entry_weight, user_features=user_features)
        with (fitted := estimator.fitted_).lock.reading():
            test = read_test(fitted, X, y, test_weight, exclude_seen)
            if exclude is not None:
                excluded = _excluded_pairs(fitted, X, exclude)
                excluded = excluded if test.owners is None else excluded[test.owners]
                test = replace(test, excluded=excluded)
            test = replace(test, filters=read_options(fitted, options))
            return report(fitted.ranker_for(test.users), test, fitted.timeline)
    if train is None or y is not None:
        raise ValueError(
            "A matrix model is evaluated as evaluate(model, test, train=train), with no y. "
            "For a table, wrap the model in Recommender."
        )
    known = read_query(estimator, train, entry_weight, user_features)
    if np.shape(X) != known.history.shape:
        raise ValueError(
            f"The test matrix has shape {np.shape(X)}, but train has {known.history.shape}."
        )
    what = "The users of the test matrix and of train differ"
    check_labels(labels_of(X, "index"), labels_of(train, "index"), what)
    held = read_entries(estimator, X, test_weight)
    test = Validation.of_matrices(estimator.feedback, known, held)
    if (lists := read_index_lists(exclude, "exclude", held.shape)) is not None:
        test = replace(test, excluded=_as_matrix(lists, held.shape)[np.flatnonzero(held.counts)])
    filters = options.read(item_reader(estimator), ranker := estimator.ranker())
    return report(ranker, replace(test, filters=filters))


@dataclass(frozen=True)
class Scorer:
    """A measure to pass as ``scoring`` to scikit-learn's searches and cross-validation.

    A ``Recommender`` is scored on the test table, as by :func:`evaluate`. A matrix model is scored
    on users that it was not fitted to: as in its ``score``, about 80% of each one's entries are
    folded in and the rest are measured. Higher is better, so ``"rmse"``, ``"mae"``, ``"gini"`` and
    ``"popularity_bias"`` are negated. As in ``score``, a list scores 0 if no test pair is relevant.

    The ``sample_weight`` given to a search weights the measure too. A matrix model's
    ``entry_weight`` and ``user_features`` arrive only if metadata routing is enabled.

    Parameters
    ----------
    metric : str, default="ndcg"
        One of the names that :func:`evaluate` takes.
    n, exclude_seen, relevant_from
        As in :func:`evaluate`.
    allowed, banned, boost, groups, max_per_group, diversity, reserved, reserved_share
        As in :func:`evaluate`.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from alsrec import ImplicitALS, Recommender
    >>> from alsrec.datasets import make_interactions
    >>> from alsrec.model_selection import Scorer, UserKFold
    >>> events = make_interactions(as_frame=True, random_state=0)
    >>> recommender = Recommender(ImplicitALS(16))
    >>> cross_val_score(recommender, events, cv=UserKFold(3), scoring=Scorer("recall", n=20)).shape
    (3,)
    """

    metric: str = "ndcg"
    _: KW_ONLY
    n: int = 10
    exclude_seen: bool = True
    relevant_from: float | None = None
    allowed: Any = None
    banned: Any = None
    boost: Any = None
    groups: Any = None
    max_per_group: int | None = None
    diversity: float = 0.0
    reserved: Any = None
    reserved_share: float | None = None

    def __post_init__(self) -> None:
        _check_options([self.metric], self.n, self.exclude_seen, self.relevant_from)
        self._options().check()

    def _options(self) -> ListOptions:
        return ListOptions(*(getattr(self, name) for name in ListOptions._fields))

    def __repr__(self) -> str:
        """Rules appear only where they are set, and a long one only in part."""
        rules = self._options()._asdict().items()
        shown = [
            f"n={self.n}, exclude_seen={self.exclude_seen}, relevant_from={self.relevant_from}"
        ]
        shown += [f"{name}={reprlib.repr(rule)}" for name, rule in rules if _is_set(rule)]
        return f"Scorer(metric={self.metric!r}, {', '.join(shown)})"

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        entry_weight: Any = None,
        user_features: Any = None,
    ) -> float:
        """Score a fitted estimator on test data."""
        estimator = _fitted_estimator(estimator)
        if isinstance(estimator, Recommender):
            _refuse(estimator, entry_weight=entry_weight, user_features=user_features)
            with (fitted := estimator.fitted_).lock.reading():
                test = read_test(fitted, X, y, sample_weight, self.exclude_seen)
                filters = read_options(fitted, self._options())
                return self._score(fitted.ranker_for(test.users), test, filters)
        _refuse(estimator, sample_weight=sample_weight)
        users = read_query(estimator, X, entry_weight, user_features)
        filters = self._options().read(item_reader(estimator), ranker := estimator.ranker())
        return self._score(ranker, Validation.hold_out(estimator.feedback, users), filters)

    def _score(self, ranker: Ranker, test: Validation, filters: Filters) -> float:
        test = replace(
            test, n=self.n, exclude_seen=self.exclude_seen, relevant_from=self.relevant_from
        )
        return score(ranker, replace(test, filters=filters), self.metric)

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the weights and features, where metadata routing is enabled."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sample_weight", "entry_weight", "user_features"):
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # A weighted search over several scorers calls this on each, with no fallback.
        return True


def _excluded_pairs(fitted: Fitted, X: Any, exclude: Any) -> csr_array:
    """The pairs of `exclude`, in the rows and columns that `read_test` gives to those of X."""
    tested_users, tested_items = fitted.layout.read(Table(X))
    users, items = fitted.layout.read_pairs(exclude, "exclude")
    fitted.ids[USERS].locate_distinct(users)  # Refuses lookalikes of known users.
    rows, in_test = (
        IdIndex(tested.distinct, tested.type).find_exactly(ids.distinct, "exclude")[ids.codes]
        for tested, ids in ((tested_users, users), (tested_items, items))
    )
    # An item that only the test has cannot be listed, but unless it is excluded it is a miss.
    is_new, n_items = fitted.ids[ITEMS].locate_distinct(tested_items) < 0, fitted.shape[ITEMS]
    new_columns = np.append(np.where(is_new, n_items + is_new.cumsum() - 1, -1), -1)
    columns = np.maximum(fitted.ids[ITEMS].locate(items), new_columns[in_test])
    shape = len(tested_users.distinct), n_items + int(is_new.sum())
    return _as_matrix(pair_lists(rows, columns, shape), shape)


def _is_set(rule: Any) -> bool:
    return rule is not None and not (np.isscalar(rule) and rule == 0)


def _as_matrix(lists: Lists, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(lists.indices), bool), lists.indices, lists.indptr), shape=shape)


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


def _fitted_estimator(estimator: Any) -> Recommender | BaseModel:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Recommender | BaseModel):
        raise TypeError(f"An alsrec model or Recommender is needed, not {estimator!r}.")
    check_is_fitted(estimator)
    return estimator


def _check_options(
    names: list[str], n: int, exclude_seen: bool, relevant_from: float | None
) -> None:
    for name in names:
        check_name(name)
    check_number("n", n, 1, whole=True)
    check_option("exclude_seen", exclude_seen, False, True)
    if relevant_from is not None:
        check_number("relevant_from", relevant_from, -float("inf"))


def _refuse(estimator: Any, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name} does not apply to {type(estimator).__name__}. Leave it out.")
