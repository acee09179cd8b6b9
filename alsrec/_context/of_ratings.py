"""The effects of context on ratings, and how far each can be trusted."""

from dataclasses import replace

import numpy as np

from alsrec._context import estimates
from alsrec._context.effect import OF_RATINGS, OFFSET, SHIFT, USER_BIAS, Effect, Pairs
from alsrec._context.log import ContextLog
from alsrec._context.sparse_table import SparseTable, keys_of

_SWEEPS = 2
_SURE = 3  # Standard errors.
_FEWEST_EVENTS = 30
#: A model's own ratings have smaller residuals than later ones, so a weight may well pass 1.
_MOST_WEIGHT = 4.0


def fit_effects(
    log: ContextLog, blanks: list[Effect], factors: np.ndarray, residuals: np.ndarray
) -> list[Effect]:
    """Fit each part that has a weight, in turn, to what the others leave of the residuals."""
    effects, pairs = list(blanks), Pairs(log.users, log.items, log.codes)
    residuals = residuals - np.average(residuals, weights=log.weights)
    for part in OF_RATINGS * _SWEEPS:
        for column, effect in enumerate(effects):
            if effect.weights[part] and (log.codes[:, column] >= 0).any():
                residuals += effect.part(part, pairs, column, factors)
                effects[column] = effect = _fit_part(effect, part, log, column, residuals, factors)
                residuals -= effect.part(part, pairs, column, factors)
    return effects


def _fit_part(
    effect: Effect,
    part: int,
    log: ContextLog,
    column: int,
    residuals: np.ndarray,
    factors: np.ndarray,
) -> Effect:
    kept, n_values, dtype = log.codes[:, column] >= 0, len(effect.known), factors.dtype
    codes, rest = log.codes[kept, column], (residuals[kept], log.weights[kept].astype(float))
    effect = replace(effect, known=np.bincount(codes, minlength=n_values) > 0)
    if part == OFFSET:
        if (offsets := estimates.means(codes, *rest)) is not None:
            offsets = np.pad(offsets, (0, n_values - len(offsets))).astype(dtype)
        return replace(effect, offsets=offsets)
    if part == SHIFT:
        shifts = estimates.shifts(codes, log.items[kept], *rest, factors, n_values)
        return replace(effect, shifts=shifts)
    ids = (log.users if part == USER_BIAS else log.items)[kept]
    keys, groups = np.unique(keys_of(codes + 1, ids), return_inverse=True)
    means = estimates.means(groups, *rest)
    table = None if means is None else SparseTable(keys, means.astype(dtype))
    if part == USER_BIAS:
        return replace(effect, user_biases=table)
    return replace(effect, item_biases=table)


def weigh(
    effects: list[Effect], held: ContextLog, factors: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Regress held-out residuals on the parts, and drop the least sure until all are sure."""
    weights = np.zeros((len(effects), len(effects[0].weights)))
    pairs, roots = Pairs(held.users, held.items, held.codes), np.sqrt(held.weights, dtype=float)
    signals = {
        (column, part): signal * roots
        for column, effect in enumerate(effects)
        for part in OF_RATINGS
        if np.count_nonzero(signal := effect.part(part, pairs, column, factors)) >= _FEWEST_EVENTS
    }
    while signals:
        # The intercept keeps a drift in all ratings from counting for any part.
        design = np.column_stack([*signals.values(), roots])
        solver = np.linalg.pinv(design)
        slopes = solver @ (roots * residuals)
        errors = np.sqrt(solver**2 @ (roots * residuals - design @ slopes) ** 2)
        if (sureness := (slopes / (errors + 1e-30))[:-1]).min() > _SURE:
            for place, slope in zip(signals, slopes, strict=False):
                weights[place] = min(slope, _MOST_WEIGHT)
            break
        del signals[list(signals)[sureness.argmin()]]
    return weights
