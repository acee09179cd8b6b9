"""One call that evaluates a model beside a baseline, and scorers for searches."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from alsrec._core import BaseModel, Ranker, Validation
from alsrec._core.measures import LIST_MEASURES, RANKING, RATING_ERRORS, check_name, measure, score
from alsrec._core.reading import read_entries, read_query
from alsrec._data.labels import check_labels, labels_of
from alsrec._data.parameters import check_number, check_option
from alsrec._recommender.pairs import read_test
from alsrec._recommender.recommender import Recommender
from alsrec.model_selection._baselines import measure_baseline


class Evaluation(dict[str, dict[str, float]]):
    """What :func:`evaluate` returns: a dict with the measures of ``"model"`` and ``"baseline"``.

    It prints as a table, and ``pandas.DataFrame(evaluation)`` makes one of it.
    """

    def __repr__(self) -> str:
        lines = [f"{'':20}" + "".join(f"{column:>10}" for column in self)]
        for name in next(iter(self.values()), ()):
            lines.append(f"{name:20}" + "".join(f"{own[name]:10.4f}" for own in self.values()))
        return "\n".join(lines)


def evaluate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    train: Any = None,
    metrics: str | Sequence[str] | None = None,
    n: int = 10,
    exclude_seen: bool = True,
    relevant_from: float | None = None,
    test_weight: Any = None,
    entry_weight: Any = None,
    user_features: Any = None,
) -> Evaluation:
    """Measure a fitted model on test data, beside a baseline.

    The baseline ranks items as :class:`~alsrec.Popular` does, and predicts a rating as the mean
    plus damped user and item biases. Each test user's list is chosen from the whole catalogue.
    Unknown users count, with the answers that they would be served. Unknown items count as misses,
    except in AUC, which leaves them out.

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
        ``"coverage"``, ``"popularity_bias"``, ``"auc"``, ``"rmse"`` and ``"mae"``, as defined in
        :mod:`alsrec.metrics`. None means the last two for a rating model, and otherwise the first
        eight. AUC is much slower, since it scores and sorts every item.
    n : int, default=10
        The length of each list.
    exclude_seen : bool, default=True
        Leave each user's training items out of the list, and out of what it should find.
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
        Such as ``{"model": {"ndcg@10": 0.31}, "baseline": {"ndcg@10": 0.12}}``.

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
    names = [metrics] if isinstance(metrics, str) else list(() if metrics is None else metrics)
    _check_options(names, n, exclude_seen, relevant_from)

    def report(ranker: Ranker, test: Validation) -> Evaluation:
        test = replace(test, n=n, exclude_seen=exclude_seen, relevant_from=relevant_from)
        chosen = names or (RATING_ERRORS if test.feedback.is_predicted else LIST_MEASURES)
        if set(chosen).intersection(RANKING) and not test.relevant.nnz:
            raise ValueError(
                "The test set has no relevant pair that is new to its user. Check that it is not "
                "the training set, or pass exclude_seen=False to count repeats."
            )
        model = measure(ranker, test, chosen)
        return Evaluation(model=model, baseline=measure_baseline(test, chosen, ranker.n_threads))

    if isinstance(estimator, Recommender):
        _refuse(estimator, train=train, entry_weight=entry_weight, user_features=user_features)
        with (fitted := estimator.fitted_).lock.reading():
            return report(fitted.ranker(), read_test(fitted, X, y, test_weight, exclude_seen))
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
    return report(estimator.ranker(), Validation.of_matrices(estimator.feedback, known, held))


@dataclass(frozen=True)
class Scorer:
    """A measure to pass as ``scoring`` to scikit-learn's searches and cross-validation.

    A ``Recommender`` is scored on the test table, as by :func:`evaluate`. A matrix model is scored
    on users that it was not fitted to: as in its ``score``, about 80% of each one's entries are
    folded in and the rest are measured. Higher is better, so ``"rmse"``, ``"mae"`` and
    ``"popularity_bias"`` are negated. As in ``score``, a list scores 0 if no test pair is relevant.

    The ``sample_weight`` given to a search weights the measure too. A matrix model's
    ``entry_weight`` and ``user_features`` arrive only if metadata routing is enabled.

    Parameters
    ----------
    metric : str, default="ndcg"
        One of the names that :func:`evaluate` takes.
    n, exclude_seen, relevant_from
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

    def __post_init__(self) -> None:
        _check_options([self.metric], self.n, self.exclude_seen, self.relevant_from)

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
                return self._score(fitted.ranker(), test)
        _refuse(estimator, sample_weight=sample_weight)
        users = read_query(estimator, X, entry_weight, user_features)
        return self._score(estimator.ranker(), Validation.hold_out(estimator.feedback, users))

    def _score(self, ranker: Ranker, test: Validation) -> float:
        test = replace(
            test, n=self.n, exclude_seen=self.exclude_seen, relevant_from=self.relevant_from
        )
        return score(ranker, test, self.metric)

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the weights and features, where metadata routing is enabled."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sample_weight", "entry_weight", "user_features"):
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # A weighted search over several scorers calls this on each, with no fallback.
        return True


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
