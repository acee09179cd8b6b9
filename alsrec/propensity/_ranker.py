"""Whether the positions in a log depend on the user.

If they do, an item stands high where it is liked, and comparing its impressions takes good ranking
for position bias.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_TOP, _MOST_LISTS = 12, 100_000  # Each pair of items in this part of the log is looked at.


def choose_comparison(
    users: NDArray, items: NDArray, pairs: NDArray, places: NDArray, clicks: NDArray
) -> str:
    """Return "pair" or "item", whichever the log supports. Ids and places are codes."""
    excess, error = _same_place_excess(places, items, pairs)
    if excess > 3 * error:
        return "pair"
    if error < 0.02:  # Enough repeats to have shown it.
        return "item"
    if doubt := _doubt(_lists(users, places), items, places, clicks):
        raise ValueError(
            f"The log cannot tell position bias from good ranking: {doubt}, and too few users saw "
            "an item twice. Pass planned_position, the column of where the ranker had put each "
            "item, or keep only the shuffled lists. If the order never depended on the user, pass "
            "compare='item'."
        )
    return "item"


def _same_place_excess(places: NDArray, items: NDArray, pairs: NDArray) -> tuple[float, float]:
    """How much more often an item keeps its place for one user than for two, and the error."""
    item_of = np.empty(pairs.max() + 1, np.intp)
    item_of[pairs] = items

    def couples(groups: NDArray) -> tuple[NDArray, NDArray]:
        """Each group's couples of impressions: all, and those that share a position."""
        shown = sparse.csr_array((np.ones(places.size), (groups, places)))
        total = shown.sum(axis=1)
        return total * (total - 1) / 2, (shown.power(2).sum(axis=1) - total) / 2

    (item_all, item_same), (pair_all, pair_same) = couples(items), couples(pairs)
    if (n_couples := pair_all.sum()) < 10:
        return 0, np.inf
    excess = pair_same - pair_all * (item_same / np.maximum(item_all, 1))[item_of]
    # A few couples may all miss by chance, which leaves no spread but proves nothing.
    return excess.sum() / n_couples, np.sqrt(excess @ excess + 1) / n_couples


def _lists(users: NDArray, places: NDArray) -> NDArray:
    """Each row's list, where a user's n-th row at each position belongs to their n-th list."""
    slots = users * (places.max() + 1) + places
    order = np.argsort(slots, kind="stable")
    visits = np.empty_like(order)
    visits[order] = np.arange(order.size) - slots[order].searchsorted(slots[order])
    return _codes(users, visits)


class _Couples:
    """Each two items that were shown in one list, as the rows of the `upper` and `lower` one."""

    def __init__(self, lists: NDArray, items: NDArray, places: NDArray) -> None:
        grid = np.full((lists.max() + 1, places.max() + 1), -1)
        grid[lists, places] = np.arange(lists.size)
        upper, lower = (grid[:, side] for side in np.triu_indices(grid.shape[1], 1))
        shown = (upper >= 0) & (lower >= 0)
        self.upper, self.lower = upper[shown], lower[shown]
        self.lists, self.gaps = lists[self.upper], places[self.lower] - places[self.upper]
        first, second = items[self.upper], items[self.lower]
        #: The same code for the same two items, and which of them is above.
        self.codes = _codes(np.minimum(first, second), np.maximum(first, second))
        self.is_ascending = first < second
        #: From 1 if all other lists have them in this order to -1, or NaN if none has both.
        signs = np.where(self.is_ascending, 1, -1)
        self.agreement = signs * _mean_of_others(self.codes, signs)


def _doubt(lists: NDArray, items: NDArray, places: NDArray, clicks: NDArray) -> str | None:
    """Why the lists are not known to be shuffled, or in one order for everyone but for experiments.

    Under one order, other lists agree about two neighbours as often as about two items far apart,
    and in shuffled lists they agree about neither. Under a ranking by taste, they agree least about
    neighbours, whose scores were close, and agree more on how far apart two items are.
    """
    kept = places < _TOP
    kept &= lists < lists[kept].min() + _MOST_LISTS
    lists, items, places, clicks = lists[kept], items[kept], places[kept], clicks[kept]
    couples, length = _Couples(lists, items, places), places.max() + 1
    if _company_confounds(couples, lists, items, places, clicks):
        return "both an item's position and its clicks depend on what else the user was shown"
    if length > 3 and _are_swaps(couples, lists):  # In shorter lists, most orders are a swap apart.
        return None

    def mean(values: NDArray, least_gap: int, most_gap: int) -> tuple[float, NDArray]:
        chosen = (least_gap <= couples.gaps) & (couples.gaps <= most_gap)
        return _mean(values[chosen], couples.lists[chosen], lists.max() + 1)

    near, near_errors = mean(couples.agreement, 1, 1)
    far, far_errors = mean(couples.agreement, max(2, length // 3), length)
    spacing = mean(_likeness(couples.codes, couples.gaps), 1, length)
    for other, errors in ((far, far_errors), spacing):
        if other - near > max(3 * np.linalg.norm(errors - near_errors), near / 20):
            return "the order of the items differs between users, as under a personalised ranker"
    could_show_it = np.linalg.norm(far_errors - near_errors) < 0.15
    if not could_show_it and _is_positive(_likeness(items, places), lists):
        return "the lists are neither all shuffled nor enough to show one order for everyone"
    return None


def _company_confounds(
    couples: _Couples, lists: NDArray, items: NDArray, places: NDArray, clicks: NDArray
) -> bool:
    """Whether the position that an item's company foretells also foretells its clicks."""
    shifts = _centred(items, places)
    rows = np.r_[couples.upper, couples.lower]
    beside = 2 * np.tile(couples.codes, 2) + np.r_[couples.is_ascending, ~couples.is_ascending]
    foretold = np.bincount(rows, np.nan_to_num(_mean_of_others(beside, shifts[rows])), items.size)
    cells = _codes(items, places)
    link = _centred(cells, foretold) * _centred(cells, clicks)
    is_linked = _is_positive(link, lists, 2) or _is_positive(-link, lists, 2)
    return is_linked and _is_positive(foretold * shifts, lists)


def _are_swaps(couples: _Couples, lists: NDArray) -> bool:
    """Whether nearly every list is one swap at most from the order that the other lists give it."""
    if np.isfinite(couples.agreement).sum() <= 0.95 * couples.agreement.size:
        return False
    is_reversed = couples.agreement < 0
    ups, downs = (np.bincount(r, is_reversed, lists.size) for r in (couples.upper, couples.lower))
    return bool(np.mean(np.bincount(lists, ups != downs) <= 2) > 0.95)


def _codes(first: NDArray, second: NDArray) -> NDArray:
    """A code for each combination of two codes."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def _centred(groups: NDArray, values: NDArray) -> NDArray:
    return values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def _mean_of_others(groups: NDArray, values: NDArray) -> NDArray:
    """For each value, the mean of the others in its group, or NaN where it is alone."""
    n_others = np.bincount(groups)[groups] - 1
    return (np.bincount(groups, values)[groups] - values) / np.where(n_others, n_others, np.nan)


def _mean(values: NDArray, lists: NDArray, n_lists: int = 0) -> tuple[float, NDArray]:
    """The mean without NaNs, and each list's part in its standard error, which is their norm."""
    known = ~np.isnan(values)
    if known.sum() < 10:
        return np.nan, np.full(n_lists, np.nan)
    mean = values[known].mean()
    # Each list counts twice: it is compared with the others, and they with it.
    return mean, 2 * np.bincount(lists[known], values[known] - mean, n_lists) / known.sum()


def _is_positive(values: NDArray, lists: NDArray, n_errors: float = 3) -> bool:
    mean, errors = _mean(values, lists)
    return bool(mean > n_errors * np.linalg.norm(errors))


def _likeness(groups: NDArray, values: NDArray) -> NDArray:
    """Each value's term in the correlation between the values of one group."""
    centred = _centred(np.zeros_like(groups), values)
    variance = centred @ centred / max(centred.size, 1)
    return centred * _mean_of_others(groups, centred) / (variance or 1)
