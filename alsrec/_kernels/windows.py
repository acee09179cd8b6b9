"""Products with the matrix that weighs the items before each basket. _windows.pyx states it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from alsrec._kernels import dense
from alsrec._kernels._levels import load_kernel
from alsrec._kernels.threads import batches

if TYPE_CHECKING:
    from alsrec._kernels import _windows
else:
    _windows = load_kernel("_windows")


@dataclass(frozen=True)
class Baskets:
    """One user's baskets after another's. `inputs` and `outputs` come from `dense.aligned`."""

    #: int64 offsets into the int32 items.
    starts: np.ndarray
    items: np.ndarray
    #: uint8: how many of the baskets before each one are in its window.
    depth: np.ndarray
    #: float32, by step and by basket.
    decay: np.ndarray
    norm: np.ndarray

    def queries(self, wanted: np.ndarray, inputs: np.ndarray, n_threads: int) -> np.ndarray:
        """The vector of the window before each of the `wanted` baskets."""
        found = dense.aligned(len(wanted), inputs.shape[1], inputs.dtype)
        n_threads = min(n_threads, len(wanted) // _windows.TILE + 1)
        for part in batches(len(found), self._work(inputs), n_threads):
            _windows.queries(self, wanted[part].astype(np.int32), inputs, found[part], n_threads)
        return found

    def scores(self, inputs: np.ndarray, outputs: np.ndarray, n_threads: int) -> np.ndarray:
        """Each event's score, from the window before its basket."""
        found = np.empty(len(self.items), inputs.dtype)
        for first, last in self._ranges(inputs, n_threads):
            _windows.scores(self, first, last, inputs, outputs, found, n_threads)
        return found

    def spread(
        self,
        inputs: np.ndarray,
        outputs: np.ndarray,
        diagonal: np.ndarray,
        pulls: np.ndarray | None,
        n_threads: int,
    ) -> np.ndarray:
        """``A' (A inputs diag(diagonal) + P outputs)``, where P has `pulls` at the events."""
        totals = dense.aligned(len(inputs), inputs.shape[1], inputs.dtype)
        for first, last in self._ranges(inputs, n_threads):
            _windows.spread(self, first, last, inputs, outputs, diagonal, pulls, totals, n_threads)
        return totals

    def _work(self, inputs: np.ndarray) -> float:
        return 4 * inputs.shape[1] * len(self.decay) * len(self.items) / len(self.depth)

    def _ranges(self, inputs: np.ndarray, n_threads: int) -> Iterator[tuple[int, int]]:
        for part in batches(len(self.depth), self._work(inputs), n_threads, _windows.TILE):
            yield part.start, part.stop
