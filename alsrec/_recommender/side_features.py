"""The side features of one side's rows, kept so that the model can be fitted again."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from alsrec._core import Journal
from alsrec._data.features import Features


class FeatureRows:
    """Features as they were given, a batch at a time. A later batch overrides an earlier one."""

    def __init__(self, matrix: Features) -> None:
        self._batches = {0: (np.arange(matrix.shape[0]), matrix)}

    @classmethod
    def of(cls, users: Features | None, items: Features | None) -> tuple[Any, Any]:
        return None if users is None else cls(users), None if items is None else cls(items)

    def copy(self) -> "FeatureRows":
        twin = copy.copy(self)
        vars(twin).update(_batches=self._batches.copy())
        return twin

    def add(self, matrix: Features, rows: np.ndarray, journal: Journal) -> None:
        journal.put(self._batches, {len(self._batches): (rows, matrix)})

    def whole(self, n_rows: int) -> Features:
        """A matrix of all rows, with zeros (no features) for those that were never given any."""
        given, matrices = zip(*reversed(self._batches.values()), strict=True)
        rows, latest = np.unique(np.concatenate(given), return_index=True)
        if any(map(sparse.issparse, matrices)):
            stacked = sparse.vstack([*map(sparse.csr_array, matrices)], format="csr")
        else:
            stacked = np.vstack(matrices)
        shape = n_rows, stacked.shape[0]
        return sparse.csr_array((np.ones(len(rows)), (rows, latest)), shape) @ stacked
