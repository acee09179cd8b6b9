"""Dataclass fields that say how a saved file holds them, and the checks that follow from that."""

import math
from dataclasses import field, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

_BLOCK = 2**18


def saved(name: str, shape: str = "", dtype: Any = None, **options: Any) -> Any:
    """A field that files hold under `name`, which must never change.

    An array states its `shape`, such as "n 1+k", and its `dtype` unless that is the model's float
    type. k is the same throughout a predictor, and any other size throughout its dataclass. A field
    that is added after a release needs a default, which older files get.
    """
    return field(metadata={"name": name, "shape": shape, "dtype": dtype}, **options)


def to_state(value: Any) -> Any:
    """The saved fields of a dataclass, as nested dicts and lists."""
    if is_dataclass(value):
        kept = (part for part in fields(value) if part.metadata)
        return {part.metadata["name"]: to_state(getattr(value, part.name)) for part in kept}
    return [*map(to_state, value)] if isinstance(value, tuple) else value


def from_state(kind: Any, state: Any, shared: dict[str, Any] | None = None) -> Any:
    """Undo `to_state`, checking every type and shape before a kernel can rely on it."""
    shared, sizes, values = {} if shared is None else shared, dict[str, int](), {}

    def restore(annotation: Any, value: Any, name: str, shape: str, dtype: Any) -> Any:
        if get_origin(annotation) is UnionType:  # With None.
            if value is None:
                return None
            annotation = get_args(annotation)[0]
        if get_origin(annotation) is tuple:
            parts = zip(get_args(annotation), value, strict=True)
            return tuple(restore(*part, name, shape, dtype) for part in parts)
        if is_dataclass(annotation):
            return from_state(annotation, value, shared)
        expected = (int, float) if annotation is float else get_origin(annotation) or annotation
        require(isinstance(value, expected), f"{name} has the wrong type")
        if isinstance(value, np.ndarray):
            if dtype is None:
                dtype = shared.setdefault("dtype", "f8" if value.dtype == "f8" else "f4")
            fits = value.dtype == dtype and value.ndim == len(shape.split())
            for word, size in zip(shape.split(), value.shape, strict=False):
                extra, _, symbol = word.rpartition("+")
                size -= int(extra or 0)
                fits &= 0 < size == (shared if symbol == "k" else sizes).setdefault(symbol, size)
            require(fits, f"{name} should be {np.dtype(dtype)} of shape ({shape})")
            require(is_finite(value), f"{name} should be finite")
        require(annotation is not float or math.isfinite(value), f"{name} should be finite")
        return value

    annotations = get_type_hints(kind)
    for part in fields(kind):
        if (name := part.metadata.get("name")) in state:
            values[part.name] = restore(annotations[part.name], state[name], **part.metadata)
    return kind(**values)


def is_finite(array: np.ndarray) -> bool:
    """A block at a time, since a mask of a large mapped array would be private memory."""
    if array.dtype.kind != "f":
        return True
    blocks = np.array_split(array.reshape(-1), array.size // _BLOCK + 1)
    return all(np.isfinite(block).all() for block in blocks)


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
