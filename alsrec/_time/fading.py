"""How a pair's weight in the model falls with its age."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._core import saved
from alsrec._data.entries import Entries
from alsrec._kernels.timing import summarize
from alsrec._time.log import latest_by_row

_MOST_HALVINGS = 5.5  # However old a pair is, it keeps 2% of a new one's weight.


@dataclass(frozen=True)
class Fading:
    """Age is counted back from the user's own latest event, so one who is away keeps a taste."""

    half_life: float = saved("half_life")
    #: The weight at an age of 0, such that those of the fit have a mean of 1.
    scale: float = saved("scale")

    @classmethod
    def fit(cls, entries: Entries, log: Entries, half_life: float) -> tuple[Self, Entries]:
        """The fading for these users' histories, and the histories with it."""
        weights = cls(half_life, 1.0).weights(entries, log, None)
        self = cls(half_life, 1 / float(weights.mean(dtype=float)))
        weights *= self.scale
        return self, _times(entries, weights)

    def __call__(self, entries: Entries, log: Entries, latest: np.ndarray | None = None) -> Entries:
        """Weigh some users' histories. For those of items, pass every user's `latest` moment."""
        return _times(entries, self.weights(entries, log, latest))

    def weights(self, entries: Entries, log: Entries, latest: np.ndarray | None) -> np.ndarray:
        ages = np.asarray(summarize(log, entries, "last").last)
        ages -= (
            latest_by_row(log).repeat(entries.counts) if latest is None else latest[entries.indices]
        )
        np.maximum(ages, -_MOST_HALVINGS * self.half_life, out=ages)
        ages /= self.half_life
        weights = np.exp2(ages, out=ages)
        weights *= self.scale
        return weights


def _times(entries: Entries, weights: np.ndarray) -> Entries:
    weights = weights.astype(entries.values.dtype, copy=False)
    if entries.weights is not None:
        weights *= entries.weights
    return replace(entries, weights=weights)
