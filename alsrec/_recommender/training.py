"""Fit a model to a table, from scratch or from an earlier fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from alsrec._als.side import ITEMS, USERS, Side
from alsrec._data.features import Features
from alsrec._data.ids import IdIndex, Ids
from alsrec._models.base import FactorModel
from alsrec._recommender.events import Events, Layout, add_up, as_entries
from alsrec._recommender.features import read_keyed
from alsrec._recommender.fitted import NAMES, Fitted, blank_rows


def train(
    model: FactorModel,
    events: Events,
    layout: Layout,
    features: tuple[Any, Any],
    previous: Fitted | None,
) -> Fitted:
    """Fit the unfitted `model`, starting from the rows that `previous` has for the same ids."""
    if not len(events.amounts):
        raise ValueError(
            "There is nothing to learn from: X has 0 samples, or each has a zero weight or count."
        )
    setup = set_up(model, (events.users, events.items), layout, features, previous)
    sums = add_up(events.users.codes, events.items.codes, events.amounts, setup.shape)
    entries = as_entries(sums)
    # Only a fit may drop weights of 1. Later, no weights would mean the fit's mean weight.
    if entries.weights is not None and (entries.weights == 1).all():
        entries = replace(entries, weights=None)
    model._fit_entries(entries, setup.features, setup.start)
    return setup.around(model, layout, sums)


class Setup(NamedTuple):
    """All that a fit needs besides the events, wherever those are held."""

    ids: tuple[IdIndex, IdIndex]
    features: tuple[Features | None, Features | None]
    feature_names: tuple[list[str] | None, list[str] | None]
    start: tuple[Side, Side] | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids[USERS]), len(self.ids[ITEMS])

    def around(self, model: FactorModel, layout: Layout, sums: csr_array | None) -> Fitted:
        fitted = Fitted.around(model, self.ids, layout, sums)
        return replace(fitted, feature_names=self.feature_names)


def set_up(
    model: FactorModel,
    ids: tuple[Ids, Ids],
    layout: Layout,
    features: tuple[Any, Any],
    previous: Fitted | None,
) -> Setup:
    users, user_features, user_names = _index(model, USERS, ids[USERS], features[USERS], layout)
    items, item_features, item_names = _index(model, ITEMS, ids[ITEMS], features[ITEMS], layout)
    start = None
    if previous is not None:
        with previous.lock.unchanging:
            start = _carried(previous, model, USERS, users), _carried(previous, model, ITEMS, items)
    return Setup((users, items), (user_features, item_features), (user_names, item_names), start)


def _index(
    model: FactorModel, side: int, ids: Ids, features: Any, layout: Layout
) -> tuple[IdIndex, Features | None, list[str] | None]:
    """The ids of the events and then those that have only features, and the features of all."""
    index, name = IdIndex(ids.distinct, ids.type), f"{NAMES[side]}_features"
    if features is None:
        return index, None, None
    if "item_features" not in model.get_params():
        raise ValueError(f"{type(model).__name__} takes no side features. Leave out {name}.")
    keyed = read_keyed(features, name, layout, side)
    positions = index.add(keyed.ids)
    if positions.min() >= len(ids.distinct):
        raise ValueError(
            f"{name} shares no id with X: it has ids such as {keyed.ids.distinct.item(0)!r}, and X "
            f"has {ids.distinct.item(0)!r}. Check that both use the same {NAMES[side]} ids."
        )
    return index, keyed.spread(positions, len(index)), keyed.names


def _carried(previous: Fitted, model: FactorModel, side: int, index: IdIndex) -> Side:
    old = previous.model
    if (type(old), old.item_factors_.shape[1]) != (type(model), model.n_components):
        raise ValueError(
            "warm_start needs the same model and n_components as the last fit, which had "
            f"{type(old).__name__} and {old.item_factors_.shape[1]}. Set warm_start=False."
        )
    positions = previous.ids[side].find(index.ids, f"The {NAMES[side]} column of X")
    rows = old._sides[side].rows.take(positions)
    new = np.flatnonzero(positions < 0)
    for name, array in blank_rows(old, side, len(new)).arrays().items():
        getattr(rows, name)[new] = array
    # Zero is a fixed point for new users who have only new items, so nudge every zero row off it.
    idle = np.union1d(new, np.flatnonzero(~rows.factors.any(axis=1)))
    size = 0.1 * old._sides[side].rows.factors.std()
    rows.factors[idle] += model._generator().normal(0, size, (len(idle), model.n_components))
    return replace(old._sides[side], rows=rows)
