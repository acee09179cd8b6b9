"""Checks of parameters and of sizes, with errors that say what is allowed."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    whole: bool = False,
    above: bool = False,
    auto: bool = False,
) -> None:
    """Require a finite number from `low` (or `above` it) to `high`, or `"auto"` if allowed."""
    if auto and isinstance(value, str) and value == "auto":
        return
    kinds = (int, Integral) if whole else (float, int, Real)  # The abstract ones are slow to test.
    numeric = isinstance(value, kinds) and not isinstance(value, bool)
    if numeric and (value > low if above else value >= low) and value <= high and value < math.inf:
        return
    wanted = f"{'an integer' if whole else 'a number'} {'above' if above else 'of at least'} {low}"
    wanted += (f" and at most {high}" if high < math.inf else "") + (', or "auto"' if auto else "")
    raise ValueError(f"{name} must be {wanted}, but is {value!r}.")


def check_option(name: str, value: Any, *options: Any) -> None:
    if not (isinstance(value, str | bool | np.bool_) and value in options):
        raise ValueError(f"{name} must be one of {list(options)}, but is {value!r}.")


def check_missing_values(value: Any) -> None:
    if not isinstance(value, Real):
        check_option("missing_values, if not a number,", value, "auto")


def check_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Refuse at once a job that the system would not give the memory for."""
    try:
        np.empty(int(n_bytes), np.uint8)  # Untouched pages cost nothing.
    except (MemoryError, ValueError, OverflowError):
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, more than is available. {alternative}"
        ) from None
