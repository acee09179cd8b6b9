"""Factors in one byte each, from which a search can bound a score at a quarter of the traffic."""

import numpy as np

from alsrec._kernels.growing import resized

_BLOCK = 2048


class Sketch:
    """Row i is about ``terms[i, 0] * codes[i]``, and is at most ``terms[i, 1]`` away from that."""

    def __init__(self, factors: np.ndarray, items: np.ndarray) -> None:
        self.codes = np.empty((0, factors.shape[1]), np.int8)
        self.terms = np.empty((0, 2), np.float32)
        self.write(np.arange(len(items)), factors, items)

    def write(self, places: np.ndarray, factors: np.ndarray, items: np.ndarray) -> None:
        """Put these items' factors at `places`, which may go past the end."""
        if (size := int(places.max(initial=-1)) + 1) > len(self.codes):
            self.codes, self.terms = resized(self.codes, size), resized(self.terms, size)
        for start in range(0, len(items), _BLOCK):
            part = slice(start, start + _BLOCK)
            rows = factors[items[part]]
            units = np.maximum(np.abs(rows).max(axis=1) / 127, 1e-15).astype(np.float32)
            scaled = rows / units[:, None]
            self.codes[places[part]] = codes = np.rint(scaled)
            scaled -= codes
            # The extra half unit covers rounding, here and in the search.
            errors = units * (np.sqrt(np.vecdot(scaled, scaled)) + 0.5)
            self.terms[places[part]] = np.column_stack([units, errors])
