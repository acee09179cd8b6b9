"""Changes that are undone unless all of them succeed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from alsrec._kernels._guards import run_or_undo
from alsrec._kernels.growing import resized


class Journal:
    """Makes changes in place and remembers how to reverse them.

    Each way back is noted before its change and does no harm without it, since Ctrl-C can come
    between any two steps.
    """

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def on_failure(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def set(self, owner: object, name: str, value: Any) -> None:
        """``owner.name = value``"""
        old = getattr(owner, name)
        self.on_failure(lambda: setattr(owner, name, old))
        setattr(owner, name, value)

    def write(self, owner: object, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        """``owner.name[rows] = values``, where rows past the end are appended."""
        array = getattr(owner, name)
        size = max(len(array), int(rows.max()) + 1)
        if size > len(array) or not array.flags.writeable:  # joblib can load arrays read-only.
            self.set(owner, name, array := resized(array, size))
        old = array[rows]
        self.on_failure(lambda: array.__setitem__(rows, old))
        array[rows] = values

    def put(self, mapping: dict[Any, Any], changes: dict[Any, Any]) -> None:
        """``mapping.update(changes)``"""
        old = {key: mapping[key] for key in changes if key in mapping}

        def undo() -> None:
            for key in changes:
                mapping.pop(key, None)
            mapping.update(old)

        self.on_failure(undo)
        mapping.update(changes)

    def run(self, change: Callable[["Journal"], None]) -> None:
        """Call `change` with this journal, and undo its work if it raises."""
        run_or_undo(change, self, self._undo)
