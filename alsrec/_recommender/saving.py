"""Save and load models and Recommenders. doc/saving.rst describes the file."""

import os
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from alsrec._als.side import Prior, Rows, Side
from alsrec._data.ids import IdIndex, IdType
from alsrec._models.base import FactorModel
from alsrec._recommender.archive import damaged, read_archive, write_archive
from alsrec._recommender.consistency import check_fitted, check_model
from alsrec._recommender.events import Layout
from alsrec._recommender.features import read_keyed
from alsrec._recommender.fitted import NAMES, Fitted
from alsrec._recommender.history import History
from alsrec._recommender.recommender import Recommender
from alsrec._recommender.values import decode, encode

_SIDES = ("users", "items")


def save(model: FactorModel | Recommender, path: str | os.PathLike[str]) -> None:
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
    if not isinstance(model, FactorModel | Recommender):
        raise TypeError(
            f"save takes an alsrec model or Recommender and then a path, but got a "
            f"{type(model).__name__}. Of a search, save best_estimator_."
        )
    check_is_fitted(model)
    arrays: dict[str, np.ndarray] = {}
    if isinstance(model, FactorModel):
        write_archive(path, encode(_model_state(model), "model", arrays), arrays)
        return
    with model._as_only_writer() as fitted:
        write_archive(path, encode(_recommender_state(model, fitted), "model", arrays), arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like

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
    node, arrays = read_archive(path)
    try:
        state = decode(node, arrays)
        return _recommender(state) if state["class"] == "Recommender" else _model(state)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise damaged(path, error) from error


def _unfitted_state(model: FactorModel) -> dict[str, Any]:
    return {"class": _class_name(type(model)), "parameters": model.get_params(deep=False)}


def _model_state(model: FactorModel) -> dict[str, Any]:
    model._check_parameters()  # What `load` would refuse must not replace a good file.
    state = _unfitted_state(model)
    state["attributes"] = {name: value for name, value in vars(model).items() if _is_learned(name)}
    for name, side in zip(_SIDES, model._sides, strict=True):
        prior = {part.name: getattr(side.prior, part.name) for part in fields(side.prior)}
        state[name] = {"rows": side.rows.arrays(), "prior": prior, "gram": side.gram}
    return state


def _recommender_state(recommender: Recommender, fitted: Fitted) -> dict[str, Any]:
    parameters = recommender.get_params(deep=False)
    parameters["estimator"] = _unfitted_state(recommender.estimator)
    parameters["dtype"] = np.dtype(recommender.dtype).name
    state = {
        "class": "Recommender",
        "parameters": parameters,
        "estimator": _model_state(fitted.model),
        "layout": fitted.layout._asdict(),
        "history": fitted.by_user and fitted.by_user.whole(fitted.shape),
    }
    for side, name in enumerate(_SIDES):
        state[name] = {
            "ids": fitted.ids[side].ids,
            "id_type": fitted.ids[side].type._asdict(),
            "typical": fitted.typical[side].arrays(),
            "feature_names": fitted.feature_names[side],
        }
        if parameters[key := f"{NAMES[side]}_features"] is not None:
            parameters[key] = read_keyed(parameters[key], key, fitted.layout, side).as_pair()
    return state


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _class_name(kind: type) -> str:
    is_ours = kind.__module__.startswith("alsrec.")
    return kind.__name__ if is_ours else f"{kind.__module__}.{kind.__qualname__}"


def _subclasses(kind: type[FactorModel]) -> Iterator[type[FactorModel]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _unfitted(state: dict[str, Any]) -> FactorModel:
    """A model of a class that is already imported: a file never causes an import."""
    classes = {_class_name(kind): kind for kind in _subclasses(FactorModel)}
    if state["class"] not in classes:
        raise ImportError(
            f"The file holds a model of class {state['class']}, which is not known here. Upgrade "
            "alsrec or, for a class of your own, import it before load."
        )
    return classes[state["class"]](**state["parameters"])


def _model(state: dict[str, Any]) -> FactorModel:
    model = _unfitted(state)
    if not all(map(_is_learned, state["attributes"])):
        raise ValueError("it sets attributes that no fit does")
    model.__dict__.update(state["attributes"])
    users, items = (
        Side(Rows(**side["rows"]), Prior(**side["prior"]), side["gram"])
        for side in (state[name] for name in _SIDES)
    )
    model._sides = users, items
    check_model(model)
    return model


def _recommender(state: dict[str, Any]) -> Recommender:
    parameters, users, items = state["parameters"], state["users"], state["items"]
    recommender = Recommender(**parameters | {"estimator": _unfitted(parameters["estimator"])})
    recommender._fitted = Fitted(
        _model(state["estimator"]),
        (_id_index(users), _id_index(items)),
        Layout(**state["layout"]),
        (Rows(**users["typical"]), Rows(**items["typical"])),
        None if state["history"] is None else History(state["history"]),
        (users["feature_names"], items["feature_names"]),
    )
    check_fitted(recommender._fitted, state["history"])
    return recommender


def _id_index(side: dict[str, Any]) -> IdIndex:
    return IdIndex(side["ids"], IdType(**side["id_type"]))
