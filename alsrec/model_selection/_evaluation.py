"""One call that evaluates a model beside a baseline, and scorers for searches."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from alsrec._data.parameters import check_number, check_option
from alsrec._recommender.recommender import Recommender
from alsrec.model_selection._contenders import Baseline, Model
from alsrec.model_selection._measures import OF_LISTS, RATING, check_name, measure
from alsrec.model_selection._trial import (
    Trial,
    fitted_estimator,
    held_out_trial,
    matrix_trial,
    table_trial,
)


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

    The baseline ranks items by their number of training users, and predicts a rating as the mean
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
    estimator = fitted_estimator(estimator)
    names = [metrics] if isinstance(metrics, str) else list(() if metrics is None else metrics)
    _check_options(names, n, exclude_seen, relevant_from)
    opened: AbstractContextManager[Trial]
    if isinstance(estimator, Recommender):
        _refuse(estimator, train=train, entry_weight=entry_weight, user_features=user_features)
        opened = table_trial(estimator, X, y, test_weight)
    elif train is None or y is not None:
        raise ValueError(
            "A matrix model is evaluated as evaluate(model, test, train=train), with no y. "
            "For a table, wrap the model in Recommender."
        )
    else:
        opened = nullcontext(
            matrix_trial(estimator, train, X, entry_weight, test_weight, user_features)
        )
    with opened as trial:
        trial.exclude_seen, trial.relevant_from = exclude_seen, relevant_from
        names = names or list(RATING if trial.model._takes_ratings else OF_LISTS)
        return Evaluation(
            model=measure(Model(trial, n), names), baseline=measure(Baseline(trial, n), names)
        )


@dataclass(frozen=True)
class Scorer:
    """A measure to pass as ``scoring`` to scikit-learn's searches and cross-validation.

    A ``Recommender`` is scored on the test table, as by :func:`evaluate`. A matrix model is scored
    on users that it was not fitted to: as in its ``score``, about 80% of each one's entries are
    folded in and the rest are measured. Higher is better, so ``"rmse"``, ``"mae"`` and
    ``"popularity_bias"`` are negated.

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
        estimator = fitted_estimator(estimator)
        opened: AbstractContextManager[Trial]
        if isinstance(estimator, Recommender):
            _refuse(estimator, entry_weight=entry_weight, user_features=user_features)
            opened = table_trial(estimator, X, y, sample_weight)
        else:
            _refuse(estimator, sample_weight=sample_weight)
            opened = nullcontext(held_out_trial(estimator, X, entry_weight, user_features))
        with opened as trial:
            trial.exclude_seen, trial.relevant_from = self.exclude_seen, self.relevant_from
            [value] = measure(Model(trial, self.n), [self.metric]).values()
        return -value if self.metric in (*RATING, "popularity_bias") else value

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for the weights and features, where metadata routing is enabled."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sample_weight", "entry_weight", "user_features"):
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # A weighted search over several scorers calls this on each, with no fallback.
        return True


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
