"""Arrays that gain rows in amortised constant time."""

import weakref

import numpy as np

_ALIGNMENT = 64

#: The buffers made here, by id. Only in these is the memory past a view known to be unused.
_buffers: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


def resized(array: np.ndarray, n_rows: int) -> np.ndarray:
    """`array` with zeros appended to make `n_rows` rows, sharing its memory where there is room.

    The result is a view of a larger buffer, so that the next call need not copy. Two owners of
    one array must therefore not both grow it.
    """
    shape = (n_rows, *array.shape[1:])
    row_size = int(np.prod(array.shape[1:]))
    buffer = _buffers.get(id(array.base))
    if buffer is None or not _has_room(buffer, array, n_rows * row_size):
        buffer = np.zeros((n_rows + n_rows // 8 + 16) * row_size + _ALIGNMENT, array.dtype)
        _buffers[id(buffer)] = buffer
        buffer[_start(buffer) :][: array.size].reshape(array.shape)[...] = array
    grown = buffer[_start(buffer) :][: n_rows * row_size].reshape(shape)
    grown[len(array) :] = 0
    return grown


def _start(buffer: np.ndarray) -> int:
    return -buffer.ctypes.data % _ALIGNMENT // buffer.itemsize


def _has_room(buffer: np.ndarray, view: np.ndarray, size: int) -> bool:
    room = buffer[_start(buffer) :]
    return view.flags.c_contiguous and view.ctypes.data == room.ctypes.data and size <= room.size
