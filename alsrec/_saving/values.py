"""Parameters and fitted values as JSON, with their arrays set aside by name."""

import math
import operator
from datetime import timedelta
from typing import Any

import numpy as np
from scipy import sparse

from alsrec._core import BaseModel, require
from alsrec._data.entries import Entries
from alsrec._data.sparse_input import check_structure
from alsrec._data.tables import in_seconds
from alsrec._saving.archive import as_bytes, from_bytes
from alsrec._saving.models import fitted_model, model_state, unfitted_model


def encode(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`. Its arrays go into `arrays`, under names that start with `path`."""
    if isinstance(value, timedelta | np.timedelta64):
        return {"$seconds": in_seconds(value)}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: encode(part, f"{path}/{key}", arrays) for key, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [encode(part, f"{path}/{i}", arrays) for i, part in enumerate(value)]
        return parts if isinstance(value, list) else {"$tuple": parts}
    if isinstance(value, BaseModel):
        return {"$model": encode(model_state(value), path, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"$random_state": encode(value.get_state(), path, arrays)}
    if isinstance(value, Entries):  # SciPy would widen the indices, and a load would copy them.
        return {"$entries": _encode_rows(value.values, value, path, arrays)}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return {"$csr": _encode_rows(matrix.data, matrix, path, arrays)}
    if not hasattr(value, "__array__"):
        raise TypeError(f"Cannot save {path}, which is a {type(value).__name__}. Use pickle.")
    array = np.asarray(value, order="C")
    if array.dtype == object:
        arrays[path] = as_bytes(array.tolist())
        return {"$objects": path}
    arrays[path] = array
    return {"$array": path}


def _encode_rows(data: np.ndarray, matrix: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    parts = {"data": data, "indices": matrix.indices, "indptr": matrix.indptr}
    return encode(parts | {"shape": matrix.shape}, path, arrays)


def decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The value that `encode` was given. Dataframes become arrays, and `Entries` lose weights."""
    match node:
        case list():
            return [decode(part, arrays) for part in node]
        case {"$float": text}:
            return float(text)
        case {"$seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"$tuple": parts}:
            return tuple(decode(parts, arrays))
        case {"$model": state}:
            return (fitted_model if "predictor" in state else unfitted_model)(decode(state, arrays))
        case {"$random_state": state}:
            return _random_state(*decode(state, arrays))
        case {"$csr": parts}:
            return _csr(**decode(parts, arrays))
        case {"$entries": parts}:
            return _entries(**decode(parts, arrays))
        case {"$objects": path}:
            return np.array(from_bytes(arrays[path]), dtype=object)
        case {"$array": path}:
            return np.require(arrays[path], arrays[path].dtype.newbyteorder("="), ["C", "ALIGNED"])
        case dict():
            return {key: decode(part, arrays) for key, part in node.items()}
    return node


def _random_state(
    name: str, key: np.ndarray, position: int, has_gauss: int, gauss: float
) -> np.random.RandomState:
    if not 0 <= position <= len(key):  # NumPy would read memory at that place.
        raise ValueError("a random_state is out of range")
    random = np.random.RandomState()
    random.set_state((name, key, position, has_gauss, gauss))
    return random


def _csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), shape=shape)
    check_structure(matrix, "A saved matrix")
    return matrix


def _entries(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> Entries:
    n_rows, n_columns = map(operator.index, shape)
    fits = (indptr.dtype, indices.dtype) == (np.int64, np.int32) and indptr.shape == (n_rows + 1,)
    fits = fits and indptr[0] == 0 and data.shape == indices.shape == (indptr[-1],)
    require(fits and (indptr[1:] >= indptr[:-1]).all(), "a matrix's rows do not match its entries")
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    require(indices.view(np.uint32).max(initial=0) < n_columns, "an index is outside its matrix")
    return Entries(indptr, indices, data, n_columns)
