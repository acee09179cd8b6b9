"""Factors in one byte each, from which a search can bound a score at a quarter of the traffic."""

import numpy as np

from alsrec._kernels.growing import resized

_BLOCK = 2048


class Sketch:
    """Each item's scaled factors are about its unit times its codes, and within its error of that.

    The item at place ``p * panel + i`` has the codes ``codes[p, :, i]``, and the unit and the error
    ``terms[p, :, i]``.
    """

    def __init__(self, n_factors: int, panel: int) -> None:
        self.codes = np.empty((0, n_factors, panel), np.int8)
        self.terms = np.empty((0, 2, panel), np.float32)

    def write(
        self, places: np.ndarray, items: np.ndarray, factors: np.ndarray, scale: np.ndarray | None
    ) -> None:
        """Put these items at `places`, which may go past the end."""
        panels, lanes = np.divmod(places, self.codes.shape[2])
        if (size := int(panels.max(initial=-1)) + 1) > len(self.codes):
            self.codes, self.terms = resized(self.codes, size), resized(self.terms, size)
        for start in range(0, len(items), _BLOCK):
            part = slice(start, start + _BLOCK)
            rows = factors[items[part]] * (1 if scale is None else scale[items[part], None])
            units = np.maximum(np.abs(rows).max(axis=1) / 127, 1e-15).astype(np.float32)
            scaled = rows / units[:, None]
            self.codes[panels[part], :, lanes[part]] = codes = np.rint(scaled)
            scaled -= codes
            # The extra half unit covers rounding, here and in the search.
            errors = units * (np.sqrt(np.vecdot(scaled, scaled)) + 0.5)
            self.terms[panels[part], :, lanes[part]] = np.column_stack([units, errors])
