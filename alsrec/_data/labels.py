"""Catch wide frames whose labels do not line up. scikit-learn checks only string columns."""

from typing import Any

import numpy as np


def labels_of(frame: Any, axis: str) -> np.ndarray | None:
    """A frame's `"columns"` or `"index"`, as numbers or strings, or None if it has none."""
    labels = getattr(frame, axis, None) if hasattr(frame, "columns") else None
    if labels is None or not hasattr(labels, "to_numpy"):
        return None
    labels = labels.to_numpy()
    return labels if labels.dtype.kind in "iuf" else np.array([str(label) for label in labels])


def check_labels(found: np.ndarray | None, expected: np.ndarray | None, what: str) -> None:
    """Refuse labels that differ, where both are known and are as many."""
    if found is None or expected is None or len(found) != len(expected):
        return
    if found.dtype.kind == "U" or expected.dtype.kind == "U":
        found, expected = found.astype(str), expected.astype(str)
    if (found != expected).any():
        place = (found != expected).argmax()
        raise ValueError(
            f"{what}: position {place} is {found[place].item()!r}, not {expected[place].item()!r}. "
            "Put them in the same order, as with DataFrame.reindex."
        )
