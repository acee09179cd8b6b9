"""Find the one mistyped number that would ruin a model, and let honest heavy tails pass."""

from collections.abc import Callable

import numpy as np

_FEWEST = 20  # Fewer values do not show what is usual.
# A stray lies beyond an empty gap of so many times the range of all the values before it. Heavy
# tails have wide gaps of their own.
_GAP, _HEAVY_TAIL_GAP = 3, 1000


def refuse_stray_ratings(
    ratings: np.ndarray, describe: Callable[[int], str], earlier: np.ndarray | None = None
) -> None:
    """`describe` names the place of one. `earlier` is a sample of ratings that are known good."""
    values = ratings if earlier is None else np.concatenate([ratings, earlier])
    if len(values) < _FEWEST or not np.isfinite(values).all():  # Overflow is reported elsewhere.
        return
    low, high = np.quantile(values[:: len(values) // 10_000 + 1], [0.1, 0.9]).tolist()
    lowest, highest = float(values.min()), float(values.max())
    for sign, near, far, end in ((1, high, low, highest), (-1, low, high, lowest)):
        if sign * (end - near) > _GAP * (high - low):
            limit = _last_usual(sign * values, sign * near, sign * far)
            if (strays := sign * ratings > limit).any():
                first = int(strays.argmax())
                raise ValueError(
                    f"{describe(first)} is {ratings[first]:g}, but all ratings except "
                    f"{strays.sum()} are at {'most' if sign > 0 else 'least'} {sign * limit:g}. "
                    "Correct or drop those. If they mark missing ratings, pass missing_values."
                )
    if np.spacing(values.dtype.type(max(-lowest, highest))) > (highest - lowest) / 256 > 0:
        raise ValueError(
            f"The ratings, from {lowest:.10g} to {highest:.10g}, are too close together for "
            f"{values.dtype}. Subtract a constant from them, or fit in float64."
        )


def _last_usual(values: np.ndarray, near: float, far: float) -> float:
    """The highest value that is no stray, where most lie between `far` and `near`."""
    tail, counts = np.unique(values[values >= near], return_counts=True)
    start = np.quantile(values[:: len(values) // 10_000 + 1], 0.01, method="higher")
    tail = tail.astype(np.float64)
    ranges = tail[:-1] - start
    # On a bounded scale the end is crowded, and in a light tail it is close to the rest.
    is_light = (counts[:-1] > len(values) / 100) | (tail[:-1] - near < 2 * (near - far))
    gaps = (np.diff(tail) > np.where(is_light, _GAP, _HEAVY_TAIL_GAP) * ranges) & (ranges > 0)
    # Counts can be crowded at 1 and 2, and then go on in many steps.
    gaps &= (np.arange(len(gaps))[::-1] < 10) | (np.diff(tail) > 10 * _GAP * ranges)
    return tail[gaps.argmax()] if gaps.any() else np.inf


def refuse_stray_weight(weights: np.ndarray, describe: Callable[[int], str]) -> None:
    """Refuse a weight that dwarfs the next, and outweighs hundreds of others together."""
    if len(weights) > 500 and (top := weights.max()) > weights.sum(dtype=float) / 2:
        first = int(weights.argmax())
        if top > 100 * np.delete(weights, first).max() > 0:
            raise ValueError(
                f"{describe(first)} is {top:g}, which is more than all other weights together. "
                "Correct it, or cap the weights."
            )
