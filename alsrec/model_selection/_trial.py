"""A fitted model and its test data in one form, whether they came as a table or as matrices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from alsrec._als.side import ITEMS, USERS, Rows
from alsrec._data.entries import Entries
from alsrec._data.labels import check_labels, labels_of
from alsrec._data.tables import Table
from alsrec._models.base import FactorModel
from alsrec._recommender.events import as_entries, read_values, read_weights
from alsrec._recommender.recommender import Recommender, _positions


@dataclass
class Trial:
    """Test events. Row r is ``users[r]``, and columns past the model's are unknown items."""

    model: FactorModel
    users: Rows
    #: Each of those users' row in `train`, or -1.
    positions: NDArray
    train: Entries
    #: What each of those users did in training.
    seen: Entries
    rows: NDArray
    columns: NDArray
    values: NDArray
    weights: NDArray | None
    #: What stands in for the item of each column, where that is not just the model's own rows.
    items: Rows | None = None
    exclude_seen: bool = True
    relevant_from: float | None = None

    def __post_init__(self) -> None:
        if not self.values.size or (self.weights is not None and not self.weights.any()):
            raise ValueError("The test set has no entries, or none with a positive weight.")

    @property
    def excluded(self) -> Entries | None:
        return self.seen if self.exclude_seen else None

    @cached_property
    def relevant(self) -> sparse.csr_array:
        """The mean weight of each pair that a list should hold."""
        width = max(self.seen.n_columns, int(self.columns.max()) + 1)
        weights = np.ones(self.values.size) if self.weights is None else self.weights
        kept = weights > 0
        cells, pair = np.unique(
            self.rows[kept].astype(np.int64) * width + self.columns[kept], return_inverse=True
        )
        weights, values = weights[kept], self.values[kept].astype(np.float64)
        sizes, totals = np.bincount(pair), np.bincount(pair, values)
        least = self.relevant_from
        if self.model._takes_ratings:
            liked = totals / sizes >= (values.mean() if least is None else least)
        else:
            liked = totals > 0 if least is None else totals >= least
        means = np.bincount(pair, weights) / sizes
        relevant = sparse.csr_array(
            (means[liked], np.divmod(cells[liked], width)), shape=(len(self.users), width)
        )
        if self.exclude_seen:
            relevant -= relevant * pattern(self.seen, width)
        if not relevant.nnz:
            raise ValueError(
                "The test set has no relevant pair that is new to its user. Check that it is not "
                "the training set, or pass exclude_seen=False to count repeats."
            )
        return relevant


def pattern(entries: Entries, width: int) -> sparse.csr_array:
    """True at each entry, whatever its value."""
    flags = np.ones(entries.values.size, dtype=bool)
    return replace(entries, values=flags, n_columns=width).to_csr()


def fitted_estimator(estimator: Any) -> Recommender | FactorModel:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Recommender | FactorModel):
        raise TypeError(f"An alsrec model or Recommender is needed, not {estimator!r}.")
    return estimator


@contextmanager
def table_trial(recommender: Recommender, X: Any, y: Any, weights: Any) -> Iterator[Trial]:
    """The trial of a test table. Updates wait until the block ends."""
    with recommender._reading() as fitted:
        users, items = fitted.layout.read(Table(X))
        values = read_values(y, users.codes.size, fitted.model)
        positions, columns = _positions(fitted, USERS, users), _positions(fitted, ITEMS, items)
        n_items, unknown = fitted.shape[ITEMS], columns < 0
        columns[unknown] = n_items + np.arange(unknown.sum())
        history = fitted.history("be evaluated")
        yield Trial(
            fitted.model,
            fitted.rows(USERS, positions),
            positions,
            train=as_entries(history.whole(fitted.shape)),
            seen=as_entries(history.rows(positions, n_items)),
            rows=users.codes,
            columns=columns[items.codes],
            values=np.ones(users.codes.size) if values is None else values,
            weights=read_weights(weights, users.codes.size),
            items=fitted.rows(ITEMS, np.r_[:n_items, np.full(unknown.sum(), -1)]),
        )


def matrix_trial(
    model: FactorModel,
    train: Any,
    test: Any,
    entry_weight: Any,
    test_weight: Any,
    user_features: Any,
) -> Trial:
    known, means = model._read_users(train, entry_weight, user_features)
    if np.shape(test) != known.shape:
        raise ValueError(
            f"The test matrix has shape {np.shape(test)}, but train has {known.shape}."
        )
    what = "The users of the test matrix and of train differ"
    check_labels(labels_of(test, "index"), labels_of(train, "index"), what)
    return _folded_in(model, known, model._read(test, test_weight), means)


def held_out_trial(model: FactorModel, X: Any, entry_weight: Any, user_features: Any) -> Trial:
    """The trial that `model.score` runs."""
    entries, means = model._read_users(X, entry_weight, user_features)
    held = entries.held_out(0.2)
    return _folded_in(model, entries.where(~held), entries.where(held), means)


def _folded_in(model: FactorModel, train: Entries, test: Entries, means: NDArray | None) -> Trial:
    tested = test.counts > 0
    positions = np.flatnonzero(tested)
    seen = train if tested.all() else train.where(tested.repeat(train.counts))
    seen = replace(seen, indptr=np.append(seen.indptr[positions], seen.indptr[-1]))
    rows = np.arange(positions.size).repeat(test.counts[positions])
    users = model._fold_in(USERS, seen, None if means is None else means[positions])
    return Trial(
        model, users, positions, train, seen, rows, test.indices, test.values, test.weights
    )
