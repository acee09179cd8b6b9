"""Number the distinct values of a column, by the hash table of the column's own library."""

from typing import Any

import narwhals as nw
import numpy as np

from alsrec._data.tables import Column, kind_of, refuse_missing, to_array

_FEW = 100  # Up to here, a set is faster than np.unique.


def factorize(column: Column, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, and the distinct values in any order."""
    if isinstance(column, nw.Series):
        native, kind = column.to_native(), kind_of(column)
        if kind == "pyarrow":
            return _factorize_arrow(native, name)
        if hasattr(native.dtype, "pyarrow_dtype"):
            return _factorize_arrow(native.array.__arrow_array__(), name)
        if kind == "pandas":
            if isinstance(native.dtype, np.dtype) and _are_dense(ids := native.to_numpy()):
                return _factorize_dense(ids)
            codes, found = native.factorize(sort=column.dtype == nw.String and native.dtype != "O")
            refuse_missing(codes < 0, name, "ids")
            return codes, np.asarray(found)
        if column.null_count():
            refuse_missing(column.is_null().to_numpy(), name, "ids")
        if column.dtype in (nw.String, nw.Categorical, nw.Enum):
            found = native.unique().cast(str).sort()
            enum = nw.get_native_namespace(column).Enum(found)
            return native.cast(enum).to_physical().to_numpy().astype(np.intp), found.to_numpy()
        if column.dtype.is_nested():
            raise TypeError(f"it holds {column.dtype} values")
        column = to_array(column, name)
    if column.dtype.kind in "OUT":
        return _factorize_objects(column.tolist())
    if column.dtype.kind in "iu" and len(column) <= _FEW:
        found = np.array(sorted(set(column.tolist())), column.dtype)
        return found.searchsorted(column), found
    if _are_dense(column):
        return _factorize_dense(column)
    found, codes = np.unique(column, return_inverse=True)
    return codes, found


def _are_dense(ids: np.ndarray) -> bool:
    """Whether these are whole numbers so small that an array can stand in for a hash table."""
    return ids.dtype.kind in "iu" and len(ids) > _FEW and 0 <= ids.min() <= ids.max() < 2 * len(ids)


def _factorize_dense(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.zeros(2 * len(ids), bool)
    used[ids] = True
    found = np.flatnonzero(used)
    numbers = np.empty(found[-1] + 1, np.intp)
    numbers[found] = np.arange(len(found))
    return numbers[ids], found.astype(ids.dtype)


def _factorize_objects(values: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    positions: dict[Any, int] = {}
    codes = [positions.setdefault(value, len(positions)) for value in values]
    return np.array(codes, dtype=np.intp), np.fromiter(positions, object, len(positions))


def _factorize_arrow(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow as pa

    def widened(array: Any) -> Any:
        """Text with 64-bit offsets: `string` ends at 2 GiB, and few functions take views."""
        is_text = array.type in (pa.string(), pa.string_view())
        return array.cast(pa.large_string()) if is_text else array

    column = widened(column)
    if pa.types.is_dictionary(column.type):
        chunks = column.chunks or [pa.array([], column.type)]
        column = pa.chunked_array([widened(c.dictionary).take(c.indices) for c in chunks])
    if column.null_count:
        refuse_missing(column.is_null().to_numpy(), name, "ids")
    if not (pa.types.is_primitive(column.type) or pa.types.is_large_string(column.type)):
        return _factorize_objects(column.to_pylist())  # Such as UUIDs and decimals.
    if pa.types.is_integer(column.type) and _are_dense(ids := column.to_numpy()):
        return _factorize_dense(ids)
    encoded = column.dictionary_encode().combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False)
