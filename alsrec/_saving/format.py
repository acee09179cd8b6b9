"""Save and load models and Recommenders. doc/saving.rst describes the file."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from alsrec._context.columns import ContextColumn
from alsrec._context.context import Context
from alsrec._context.effect import Effect
from alsrec._context.log import ContextLog
from alsrec._core import BaseModel, require
from alsrec._core.reading import check_width
from alsrec._core.state import from_state, is_finite, to_state
from alsrec._data.entries import SIDE_NAMES, SIDES, Entries
from alsrec._data.features import read_features
from alsrec._data.feedback import Cells
from alsrec._data.parameters import check_option
from alsrec._data.tables import KINDS
from alsrec._kernels.sparse import is_canonical
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.history import History
from alsrec._recommender.keyed_features import NamedPair, read_keyed
from alsrec._recommender.layout import Layout
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.side_features import FeatureRows
from alsrec._recommender.timeline import Timeline
from alsrec._saving import version_1
from alsrec._saving.archive import damaged, read_archive, write_archive
from alsrec._saving.models import fitted_model, model_state, unfitted_model, unfitted_state
from alsrec._saving.stored_ids import id_index, id_state
from alsrec._saving.values import decode, encode


def save(model: BaseModel | Recommender, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or `Recommender` to one file, which holds no pickle.

    The write is atomic: after a full disk or a kill, `path` is still the old file, whole. The file
    of a `Recommender` holds its users' ids, histories and features.

    Parameters
    ----------
    model : fitted alsrec model or Recommender
        Other threads may go on serving from it. Updates wait until it is written.
    path : str or path-like
        The file to create or replace. No extension is added.

    Examples
    --------
    >>> import tempfile
    >>> import alsrec
    >>> events = [("ann", "tea"), ("ann", "milk"), ("bob", "tea")]
    >>> shop = alsrec.Recommender(alsrec.ImplicitALS(2)).fit(events)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     alsrec.save(shop, f"{folder}/shop.npz")
    ...     loaded = alsrec.load(f"{folder}/shop.npz")
    >>> loaded.recommend("bob")["item"].tolist()
    ['milk']
    """
    if not isinstance(model, BaseModel | Recommender):
        raise TypeError(
            f"save takes an alsrec model or Recommender and then a path, but got a "
            f"{type(model).__name__}. Of a search, save best_estimator_."
        )
    check_is_fitted(model)
    arrays: dict[str, np.ndarray] = {}
    if isinstance(model, BaseModel):
        write_archive(path, encode(model_state(model), "model", arrays), arrays)
        return
    with model.fitted_.lock.unchanging:
        write_archive(path, encode(_recommender_state(model), "model", arrays), arrays)


def load(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """Read a file that `save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like
    mmap : bool, default=False
        Whether to map the file into memory instead of copying it, so that all processes that load
        it share one copy. Updates never change the file. While it is in use, replace it only with
        `save` or by renaming another onto it. Its arrays' checksums are not tested. See
        :ref:`mapped`.

    Returns
    -------
    model or Recommender
        It gives the same answers as the one that was saved, and takes updates in the same way.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, of another kind, or from a newer format version.

    Examples
    --------
    >>> import tempfile
    >>> import alsrec
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     alsrec.save(alsrec.ImplicitALS(2).fit([[1, 0], [1, 1]]), f"{folder}/model.npz")
    ...     alsrec.load(f"{folder}/model.npz")
    ImplicitALS(n_components=2)
    """
    check_option("mmap", mmap, False, True)
    version, node, arrays = read_archive(path, mmap)
    try:
        state = decode(node, arrays)
        state = version_1.migrate(state) if version == 1 else state
        if state["class"] == "Recommender":
            return _recommender(state, mmap)
        return fitted_model(state)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise damaged(path, error) from error


def _recommender_state(recommender: Recommender) -> dict[str, Any]:
    fitted, parameters = recommender.fitted_, recommender.get_params(deep=False)
    parameters["estimator"] = unfitted_state(recommender.estimator)
    parameters["dtype"] = np.dtype(recommender.dtype).name
    layout, entries = fitted.layout, fitted.by_user and fitted.entries()
    state = {
        "class": "Recommender",
        "parameters": parameters,
        "estimator": model_state(fitted.model),
        "layout": {
            "kind": layout.kind,
            "n_columns": layout.n_columns,
            "positions": layout.positions,
            "names": layout.names,
        },
        "history": entries and {"values": entries, "weights": entries.weights},
        "weight_limit": fitted.feedback.weight_limit,
        "n_fitted": fitted.n_fitted,
        "n_changed": fitted.n_changed,
        "timeline": to_state(fitted.timeline),
        "events": fitted.timeline and fitted.timeline.whole(fitted.shape),
        "context": fitted.context and _context_state(fitted.context),
    }
    for side, name in enumerate(SIDE_NAMES):
        state[f"{name}s"] = id_state(fitted.ids[side]) | {
            "feature_names": fitted.feature_names[side],
            "features": fitted.feature_matrix(side),
        }
        if parameters[key := f"{name}_features"] is not None:
            parameters[key] = read_keyed(parameters[key], key, layout, side).as_pair()
    return state


def _context_state(context: Context) -> dict[str, Any]:
    columns = [
        {"position": column.position, "name": column.name, "effect": to_state(effect)}
        | id_state(column.index)
        for column, effect in zip(context.columns, context.effects, strict=True)
    ]
    return {"columns": columns, "events": to_state(context.log) if len(context.log) else None}


def _recommender(state: dict[str, Any], mapped: bool) -> Recommender:
    parameters, layout, history = state["parameters"], state["layout"], state["history"]
    users, items = state["users"], state["items"]
    require(layout["kind"] in KINDS, "the kind of table is unknown")
    model, limit = fitted_model(state["estimator"]), float(state["weight_limit"])
    require(limit > 0, "the limit on weights is not positive")
    fitted = Fitted(
        model,
        replace(model.feedback, weight_limit=limit),
        (id_index(users, mapped), id_index(items, mapped)),
        Layout(layout["kind"], layout["n_columns"], layout["positions"], layout["names"]),
        None,
        (users["feature_names"], items["feature_names"]),
        FeatureRows.of(users["features"], items["features"]),
        int(state["n_fitted"]),
        int(state["n_changed"]),
    )
    sizes = fitted.model.predictor_.n_users, fitted.model.predictor_.n_items
    if (sizes[0], fitted.shape[0]) == (1, 0):  # Spark kept the users, and left only their mean.
        sizes = None, sizes[1]
    require(all(sizes[s] in (None, fitted.shape[s]) for s in SIDES), "the number of ids is wrong")
    for side, (name, saved) in enumerate(zip(SIDE_NAMES, (users, items), strict=True)):
        if (
            matrix := read_features(saved["features"], f"{name}_features", fitted.shape[side])
        ) is not None:
            check_width(model, side, matrix)
        if (pair := parameters[f"{name}_features"]) is not None:
            parameters[f"{name}_features"] = NamedPair.of(pair[0], pair[1], saved["feature_names"])
    if history is not None:
        fitted.by_user = History(_history(fitted, history["values"], history["weights"]))
    if state["timeline"] is not None:
        timeline, log = from_state(Timeline, state["timeline"]), _as_entries(state["events"])
        require(0 <= timeline.clock.position < layout["n_columns"], "the time column is wrong")
        is_rating = fitted.feedback.is_predicted
        fitted.timeline = timeline.loaded(model.predictor_, log, fitted.entries(), is_rating)
    if state.get("context") is not None:
        fitted.context = _context(fitted, state["context"])
    parameters["estimator"] = unfitted_model(parameters["estimator"])
    recommender = Recommender(**parameters)
    recommender.fitted_ = fitted
    return recommender


def _context(fitted: Fitted, state: dict[str, Any]) -> Context:
    columns = [ContextColumn(c["position"], c["name"], id_index(c)) for c in state["columns"]]
    if state["events"] is None:
        none = np.empty(0, fitted.dtype)
        log = ContextLog.of(Cells(none, none, none, None), None, np.empty((0, len(columns)), "i4"))
    else:
        log = from_state(ContextLog, state["events"])
    context = Context(columns, log, [from_state(Effect, c["effect"]) for c in state["columns"]])
    factors = fitted.ranker().predictor.catalogue().factors
    context.check(fitted.shape, fitted.layout.n_columns, factors)
    return context


def _as_entries(matrix: Any) -> Entries:
    """Files of version 1 have SciPy's matrices."""
    return matrix if isinstance(matrix, Entries) else Entries.from_csr(matrix)


def _history(fitted: Fitted, values: Any, weights: np.ndarray | None) -> Entries:
    entries = replace(_as_entries(values), weights=weights)
    require(entries.shape == fitted.shape, "the histories do not match the ids")
    require(is_canonical(entries.indptr, entries.indices, 1), "the histories are out of order")
    for array in entries.arrays()[1:]:
        fits = array.shape == entries.indices.shape and array.dtype == fitted.dtype
        require(fits and is_finite(array), "the histories hold a wrong value")
    are_right = not fitted.feedback.is_predicted if weights is None else weights.min(initial=1) > 0
    require(are_right, "the histories' weights are wrong")
    return entries
