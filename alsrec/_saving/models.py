"""A model's class, parameters and predictor, as plain values."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import clone

from alsrec._core import BaseModel, require
from alsrec._core.state import from_state, to_state


def unfitted_state(model: BaseModel) -> dict[str, Any]:
    """Models among the parameters, as in a Blend, lose whatever they were fitted to."""
    return {"class": _class_name(type(model)), "parameters": clone(model).get_params(deep=False)}


def model_state(model: BaseModel) -> dict[str, Any]:
    if not model.__sklearn_is_fitted__():
        return unfitted_state(model)
    model.check_parameters()  # What `load` would refuse must not replace a good file.
    return unfitted_state(model) | {"predictor": to_state(model.predictor_)}


def unfitted_model(state: dict[str, Any]) -> BaseModel:
    """A model of a class that is already imported: a file never causes an import."""
    classes = {_class_name(kind): kind for kind in _subclasses(BaseModel)}
    if state["class"] not in classes:
        raise ImportError(
            f"The file holds a model of class {state['class']}, which is not known here. Upgrade "
            "alsrec or, for a class of your own, import it before load."
        )
    return classes[state["class"]](**state["parameters"])


def fitted_model(state: dict[str, Any]) -> BaseModel:
    model = unfitted_model(state)
    model.check_parameters()
    predictor = from_state(model.predictor_class, state["predictor"])
    are_fitted = all(name.endswith("_") and name[0] != "_" for name in predictor.attributes)
    require(are_fitted, "it sets attributes that no fit does")
    predictor.check()
    return model.set_predictor(predictor)


def _class_name(kind: type) -> str:
    is_ours = kind.__module__.startswith("alsrec.")
    return kind.__name__ if is_ours else f"{kind.__module__}.{kind.__qualname__}"


def _subclasses(kind: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
